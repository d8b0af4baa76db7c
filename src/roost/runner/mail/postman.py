"""The thread that does all of a runner's talking, so that a stalled link never stalls its tasks."""

from __future__ import annotations

import errno
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from roost.common.manifest import FILE, entries_from
from roost.protocol.mailbox import Mailbox
from roost.protocol.messages import Damaged, Message, Timing
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, Result, Row

_BODY_LIMIT = 2 << 20
_FIRST_POLL, _HUNGRY_POLL, _BUSY_POLL = 0.004, 0.4, 1.0
_GATHER = 0.25  # how long results may wait for company
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EIO)  # Chirp has no code for a quota


class Postman(threading.Thread):
    """`state` gives what every message says; `receive` gets each message, and "gone" if the steward is lost."""

    def __init__(
        self,
        mailbox: Mailbox,
        outbox: str,
        timing: Timing,
        state: Callable[[], Message],
        receive: Callable[[Message], None],
    ) -> None:
        super().__init__(daemon=True)
        self.mailbox = mailbox
        self.outbox = outbox
        self.timing = timing
        self.state = state
        self.receive = receive
        self.hungry = True  # whether an answer is awaited keenly
        self.has_steward = True  # false where messages only come home with the job
        self.progress_at = time.monotonic()
        self._results: deque[Result] = deque()
        self._notes: deque[Message] = deque()
        self._upload: Iterator[tuple[list[int], bytes]] | None = None
        self._wake = threading.Event()
        self._urgent = False
        self._farewell: Message | None = None
        self._posted_at = self._beacon_read_at = self._beacon_changed_at = time.monotonic()
        self._beacon = b""

    def send_results(self, results: list[Result], urgent: bool) -> None:
        first = not self._results
        self._results.extend(results)
        self._urgent |= urgent
        if urgent or first:
            self._wake.set()

    def send(self, note: Message) -> None:
        self._notes.append(note)
        self._wake.set()

    def say_farewell(self, note: Message) -> None:
        """Send all that is left, then this, and end."""
        self._farewell, self.progress_at = note, time.monotonic()
        self._wake.set()

    def unsent(self) -> list[int]:
        return [row[ATTEMPT] for row, _ in self._results.copy()]

    def look(self) -> None:
        self._wake.set()

    def run(self) -> None:
        try:
            self._serve()
        except (OSError, Damaged) as error:
            # Last words go to the same disk, and a job whose output HTCondor can't deliver keeps its slot for minutes.
            has_no_room = getattr(error, "errno", None) in _NO_ROOM
            words = "" if has_no_room else f"its messages can't be exchanged with the submit side: {error}"
            self.receive({"gone": words})

    def _serve(self) -> None:
        pause = _FIRST_POLL
        while True:
            self._wake.clear()
            farewell = self._farewell
            quiet = time.monotonic() - self._posted_at
            if self._notes or (self._results and (self._urgent or farewell or quiet >= _GATHER)):
                self._post(self._notes.popleft() if self._notes else {})
                pause = _FIRST_POLL if self.hungry else _GATHER / 8
            elif farewell:
                return self._post(farewell)
            elif self.has_steward and quiet >= self.timing.heartbeat:
                self._post({})
            for message in self.mailbox.collect():
                self.receive(message)
            self._check_beacon()
            if not (self._notes or farewell or (self._results and self._urgent)):
                self._wake.wait(min(pause, _GATHER / 2) if self._results else pause)
                longest = min(_HUNGRY_POLL, 0.02 + quiet / 25) if self.hungry else _BUSY_POLL
                pause = min(pause * 1.6, longest)

    def _post(self, note: Message) -> None:
        self._urgent = False
        rows: list[Row] = []
        logs: list[bytes] = []
        pieces: list[list[int]] = []
        contents: list[bytes] = []
        size = 0
        while self._results and size < _BODY_LIMIT:
            row, log = self._results[0]
            if row[EXTRA] and "parcel" in row[EXTRA]:
                self._upload = self._upload or self._pieces(row)
                if piece := next(self._upload, None):
                    pieces.append(piece[0])
                    contents.append(piece[1])
                    size += len(piece[1]) + 100
                    continue
                self._upload = None
            self._results.popleft()
            rows.append(row)
            logs.append(log)
            size += len(log) + len(row[COLUMNS]) + 50
        self._urgent |= size >= _BODY_LIMIT
        self._deliver({**self.state(), **note, "rows": rows, "pieces": pieces}, b"".join(contents + logs))

    def _pieces(self, row: Row) -> Iterator[tuple[list[int], bytes]]:
        for number, entry in enumerate(entries_from(row[EXTRA]["parcel"])):
            if entry.kind == FILE:
                path = f"{self.outbox}/{row[ATTEMPT]}.{number}"
                with open(path, "rb") as file:
                    for offset in range(0, entry.size or 1, _BODY_LIMIT):
                        data = file.read(_BODY_LIMIT)
                        yield [row[ATTEMPT], number, offset, len(data)], data
                os.unlink(path)

    def _deliver(self, message: Message, body: bytes) -> None:
        started, refusals = time.monotonic(), 0
        while True:
            try:
                self.mailbox.post(message, body)
                break
            except OSError as error:
                refusals += not isinstance(error, ConnectionError)
                if refusals > 3 or time.monotonic() > started + self.timing.steward_silence:
                    raise
                time.sleep(0.5)
        self._posted_at = self.progress_at = time.monotonic()

    def _check_beacon(self) -> None:
        now = time.monotonic()
        if not self.has_steward or now < self._beacon_read_at + self.timing.heartbeat:
            return
        self._beacon_read_at = now
        try:
            beacon = self.mailbox.beacon()
        except OSError:
            beacon = self._beacon
        if beacon != self._beacon:
            self._beacon, self._beacon_changed_at = beacon, now
        elif now > self._beacon_changed_at + self.timing.steward_silence:
            raise TimeoutError("the steward has been silent for too long")
