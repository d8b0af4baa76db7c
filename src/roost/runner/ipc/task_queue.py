"""A step's unstarted tasks. Its workers share one queue, so a long task never holds up those behind it."""

from __future__ import annotations

import os
import select
from collections.abc import Sequence
from contextlib import suppress

from roost.runner.ipc.commands import QueuedTask, marshalled
from roost.runner.ipc.slot import TOKEN

_ATOMIC_WRITE = select.PIPE_BUF // TOKEN.size * TOKEN.size


class TaskQueue:
    """Tasks are written to a spool file; a FIFO carries a fixed-size token for each."""

    def __init__(self, folder: str) -> None:
        self._spool = f"{folder}/spool"
        self._overflow = bytearray()  # tokens for which the FIFO has no room yet
        os.close(os.open(self._spool, os.O_CREAT, 0o600))
        os.mkfifo(f"{folder}/queue", 0o600)
        self.fifo = os.open(f"{folder}/queue", os.O_RDWR | os.O_NONBLOCK)

    @property
    def overflowing(self) -> bool:
        return bool(self._overflow)

    def spool(self, tasks: Sequence[QueuedTask]) -> bytearray:
        """Put tasks where workers can read them, and return their tokens."""
        records = [marshalled(task[1:]) for task in tasks]
        with open(self._spool, "ab") as spool:
            offset = spool.tell()
            spool.write(b"".join(records))
        tokens = bytearray()
        for task, record in zip(tasks, records):
            tokens += TOKEN.pack(task[0], offset, len(record))
            offset += len(record)
        return tokens

    def add(self, tasks: Sequence[QueuedTask]) -> None:
        self._overflow += self.spool(tasks)
        self.feed()

    def pop(self) -> bytes | None:
        """The next token, unless workers have taken the last."""
        self.feed()
        try:
            return os.read(self.fifo, TOKEN.size)
        except BlockingIOError:
            return None

    def close(self) -> None:
        os.close(self.fifo)

    def feed(self) -> None:
        with suppress(BlockingIOError):
            while self._overflow:
                del self._overflow[: os.write(self.fifo, self._overflow[:_ATOMIC_WRITE])]

    def take_back(self, count: int) -> list[int]:
        """Remove up to `count` from the end, and return their attempts."""
        tokens = bytearray()
        with suppress(BlockingIOError):
            while True:
                tokens += os.read(self.fifo, _ATOMIC_WRITE)
        tokens += self._overflow
        cut = max(0, len(tokens) - count * TOKEN.size)
        self._overflow = tokens[:cut]
        self.feed()
        return [token[0] for token in TOKEN.iter_unpack(tokens[cut:])]
