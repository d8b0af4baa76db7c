"""How the supervisor and all its workers pass cores on."""

from __future__ import annotations

import mmap
import os
import select
from contextlib import suppress


class Contention:
    """`flag` is a byte of shared memory, set while workers must end their turns so that others can have the cores.

    A worker rings when it has ended one, so the supervisor needn't wake for each result to find that out.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "a+b", buffering=0) as file:
            if not file.tell():
                file.write(b"\0")
                os.mkfifo(f"{path}.bell", 0o600)
            self.flag = mmap.mmap(file.fileno(), 1)
        self._bell = os.open(f"{path}.bell", os.O_RDWR | os.O_NONBLOCK)

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._bell, b"!")

    def wait_for_ring(self, events: select.poll, milliseconds: int) -> None:
        """Or for one of these events."""
        events.register(self._bell, select.POLLIN)
        if (self._bell, select.POLLIN) in events.poll(milliseconds):
            os.read(self._bell, 1 << 16)
        events.unregister(self._bell)
