"""Turnstiles on a host. Whoever wants a place keeps a ticket file locked; the supervisor writes the answer in it."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

FOLDER_VARIABLE = "ROOST_TICKETS"  # the tickets' folder, a slash, and the slot's number
HELD_VARIABLE = "ROOST_TURNSTILE"  # the one that the stage holds, which it may therefore pass again

_GRANTED = b"granted"
_RENEWALS_IN_A_LEASE = 6


class Refused(Exception):
    pass


@contextmanager
def turnstile(prefix: str, name: str) -> Iterator[None]:
    """Wait for a place, and hold it."""
    path = f"{prefix}.{os.urandom(6).hex()}.{name.encode().hex()}"
    ticket = os.open(f"{path}~", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        fcntl.flock(ticket, fcntl.LOCK_EX)
        os.rename(f"{path}~", path)
        _ring(prefix)
        asked_at = time.monotonic()
        while not (answer := os.pread(ticket, 1000, 0)):
            time.sleep(min(0.0005 + (time.monotonic() - asked_at) / 20, 0.02))
        if answer != _GRANTED:
            raise Refused(answer.decode())
        yield
    finally:
        os.close(ticket)
        _ring(prefix)


def copied_mark(environment: Mapping[str, str]) -> str:
    """A file by which roost-cp tells its worker that it was used. The tilde keeps it from being taken for a ticket."""
    return f"{environment[FOLDER_VARIABLE]}.copied~"


def _ring(prefix: str) -> None:
    """The supervisor would find the change anyway, but a tenth of a second later."""
    with suppress(OSError), open(os.open(f"{os.path.dirname(prefix)}.bell", os.O_RDWR | os.O_NONBLOCK), "wb") as bell:
        bell.write(b"!")


def _slot_of(ticket: str) -> int:
    return int(ticket.partition(".")[0])


class Tickets:
    """The supervisor's view."""

    def __init__(self, folder: str, lease: float) -> None:
        self.folder = folder
        self._lease = lease
        self._asked_at = time.monotonic()
        self.wanted: dict[str, str] = {}  # every live ticket's turnstile
        self._expiry: dict[str, float] = {}  # of those granted
        os.mkdir(folder)
        os.mkfifo(f"{folder}.bell", 0o600)
        self.bell = os.open(f"{folder}.bell", os.O_RDWR | os.O_NONBLOCK)  # readable when a ticket has come or gone

    def scan(self) -> bool:
        """Whether the steward must be asked: tickets have come or gone, or it is time to renew them."""
        live = [name for name in os.listdir(self.folder) if not name.endswith("~") and self._is_held(name)]
        wanted = {name: bytes.fromhex(name.rpartition(".")[2]).decode() for name in live}
        changed, self.wanted = wanted != self.wanted, wanted
        self._expiry = {name: expiry for name, expiry in self._expiry.items() if name in wanted}
        now = time.monotonic()
        if changed or (wanted and now > self._asked_at + self._lease / _RENEWALS_IN_A_LEASE):
            self._asked_at = now
            return True
        return False

    def pass_on(self, granted: Iterable[str], refused: Mapping[str, str], asked_at: float) -> None:
        """The steward's answers. A lease counts from when it was asked for."""
        until = asked_at + self._lease
        for ticket in granted:
            if ticket in self.wanted and until > max(time.monotonic(), self._expiry.get(ticket, 0)):
                self._expiry[ticket] = until
                self._answer(ticket, _GRANTED)
        for ticket, reason in refused.items():
            self._answer(ticket, reason.encode())

    def refuse_waiting(self, reason: str) -> None:
        for ticket in self.wanted.keys() - self._expiry.keys():
            self._answer(ticket, reason.encode())

    def wanted_by(self, slots: Container[int]) -> dict[str, str]:
        return {name: turnstile for name, turnstile in self.wanted.items() if _slot_of(name) in slots}

    def waiting_slots(self) -> set[int]:
        return {_slot_of(name) for name in self.wanted if name not in self._expiry}

    def lapsed_slots(self, now: float) -> set[int]:
        return {_slot_of(name) for name, expiry in self._expiry.items() if expiry < now}

    def _answer(self, ticket: str, answer: bytes) -> None:
        with suppress(FileNotFoundError), open(f"{self.folder}/{ticket}", "r+b") as file:
            file.write(answer)

    def _is_held(self, name: str) -> bool:
        with open(f"{self.folder}/{name}", "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        os.unlink(f"{self.folder}/{name}")
        return False
