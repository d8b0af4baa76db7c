"""A runner's unstarted tasks. Workers share one queue, so a long task never holds up those behind it."""

from __future__ import annotations

import marshal
import os
import select
from contextlib import suppress

from roost.protocol.messages import Message
from roost.runner.slot import TOKEN

_ATOMIC_WRITE = select.PIPE_BUF // TOKEN.size * TOKEN.size


class TaskQueue:
    """Tasks are written to a spool file; a FIFO carries a fixed-size token for each."""

    def __init__(self, folder: str) -> None:
        os.mkfifo(f"{folder}/queue", 0o600)
        self._reader = os.open(f"{folder}/queue", os.O_RDONLY | os.O_NONBLOCK)
        self.writer = os.open(f"{folder}/queue", os.O_WRONLY | os.O_NONBLOCK)
        self._spool = open(f"{folder}/spool", "wb")  # noqa: SIM115 (lives as long as the runner)
        self._overflow = bytearray()

    @property
    def overflowing(self) -> bool:
        return bool(self._overflow)

    def add(self, tasks: list[tuple[int, str, Message | None]]) -> None:
        offset = self._spool.tell()
        records = [marshal.dumps(task[1:], 4) for task in tasks]
        self._spool.write(b"".join(records))
        self._spool.flush()
        for task, record in zip(tasks, records):
            self._overflow += TOKEN.pack(task[0], offset, len(record))
            offset += len(record)
        self.feed()

    def feed(self) -> None:
        with suppress(BlockingIOError):
            while self._overflow:
                del self._overflow[: os.write(self.writer, self._overflow[:_ATOMIC_WRITE])]

    def take_back(self, count: int) -> list[int]:
        """Remove up to `count` from the end, and return their attempts."""
        tokens = bytearray()
        with suppress(BlockingIOError):
            while True:
                tokens += os.read(self._reader, _ATOMIC_WRITE)
        tokens += self._overflow
        cut = max(0, len(tokens) - count * TOKEN.size)
        self._overflow = tokens[:cut]
        self.feed()
        return [token[0] for token in TOKEN.iter_unpack(tokens[cut:])]
