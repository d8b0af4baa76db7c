"""Posting and collecting messages, as files in the run's mail folder."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from roost.protocol.config import RunnerConfig, Timing
from roost.protocol.envelope import seal, unseal
from roost.protocol.orders import Order, decode_orders
from roost.protocol.reports import Report

CANCELLED = "cancelled"  # a file that tells runners that their SIGTERM is no eviction
LINE_WANTED = ".line"  # ends the name of a file among the reports, which holds the address to call


class Files(Protocol):
    """The mail folder on the submit side: Chirp on a pool, a plain folder otherwise."""

    def get(self, path: str) -> bytes: ...
    def put(self, path: str, data: bytes) -> None: ...
    def rename(self, source: str, target: str, /) -> None: ...
    def unlink(self, path: str) -> None: ...
    def listdir(self, path: str) -> list[str]: ...


class Heartbeat(NamedTuple):
    token: bytes = b""  # changes as long as the steward lives
    runners: int = 0  # that it has lately heard from

    def encoded(self) -> bytes:
        return b"%s %d" % self


class LocalFiles:
    def get(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def put(self, path: str, data: bytes) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(data)

    def rename(self, source: str, target: str) -> None:
        os.rename(source, target)

    def unlink(self, path: str) -> None:
        os.unlink(path)

    def listdir(self, path: str) -> list[str]:
        return os.listdir(path)


def deliver(files: Files, folder: str, name: str, data: bytes) -> None:
    """Readers skip names that start with a dot, so they never see half a message. Safe to repeat."""
    files.put(f"{folder}/.{name}", data)
    files.rename(f"{folder}/.{name}", f"{folder}/{name}")


class Mailbox:
    """A runner's end."""

    def __init__(self, files: Files, folder: str, runner: str) -> None:
        self.files = files
        self.folder = folder
        self.runner = runner
        self.posted = 0
        self.seen: set[str] = set()

    def config(self) -> RunnerConfig:
        fields: Any = unseal(self.files.get(f"{self.folder}/config"))[0]
        config = RunnerConfig(*fields)
        return config._replace(timing=Timing(*config.timing))

    def heartbeat(self) -> Heartbeat:
        token, _, runners = self.files.get(f"{self.folder}/heartbeat").partition(b" ")
        return Heartbeat(token, int(runners) if runners.isdigit() else 0)

    def is_cancelled(self) -> bool:
        with suppress(OSError):
            return bool(self.files.get(f"{self.folder}/{CANCELLED}"))
        return False

    def post(self, report: Report, body: bytes) -> None:
        """After an OSError, post the same message again: it keeps its number."""
        deliver(self.files, f"{self.folder}/up", f"{self.runner}.{self.posted:09}", seal(report, body))
        self.posted += 1

    def ask_for_line(self, address: bytes) -> None:
        deliver(self.files, f"{self.folder}/up", self.runner + LINE_WANTED, address)

    def collect(self) -> list[Order]:
        folder = f"{self.folder}/down/{self.runner}"
        orders = []
        # What was read before the link broke must still be returned; the rest waits for the next call.
        with suppress(OSError):
            for name in sorted(self.files.listdir(folder)):
                if name.startswith("."):
                    continue
                if name not in self.seen:
                    orders += decode_orders(unseal(self.files.get(f"{folder}/{name}"))[0])
                    self.seen.add(name)
                self.files.unlink(f"{folder}/{name}")
        return orders
