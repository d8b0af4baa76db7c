"""A task's output, kept within bounds."""

from __future__ import annotations

import os
from collections.abc import Callable

from roost.common.redaction import Redactor

HEAD = 256 * 1024
TAIL = 768 * 1024


class Log:
    """The start and the end of a stream."""

    __slots__ = ("data", "dropped", "listener")

    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self.dropped = 0
        self.listener: Callable[[bytes], None] | None = None  # is given every chunk, even one that will be dropped

    def size(self) -> int:
        return len(self.data) + self.dropped

    def add(self, chunk: bytes) -> None:
        if self.listener:
            self.listener(chunk)
        self.data += chunk
        if len(self.data) > HEAD + 2 * TAIL:
            self._trim()

    def add_file(self, descriptor: int, size: int) -> None:
        """Add the first `size` bytes of a file, reading only those that will be kept."""
        self.add(os.pread(descriptor, min(size, HEAD), 0))
        rest = max(HEAD, size - TAIL)
        if rest > HEAD:
            self.dropped += rest - HEAD + len(self.data) - HEAD
            del self.data[HEAD:]
        if size > HEAD:
            self.add(os.pread(descriptor, size - rest, rest))

    def note(self, remark: str) -> None:
        """Add a line of roost's own."""
        if self.data and not self.data.endswith(b"\n"):
            self.add(b"\n")
        self.add(os.fsencode(f"[roost: {remark}]\n"))

    def content(self, redactor: Redactor, may_be_cut: bool = False) -> bytes:
        """With secrets masked. `may_be_cut` says that the program may have been in the middle of printing one."""
        if len(self.data) > HEAD + TAIL:
            self._trim()
        if not self.dropped:
            return redactor.data(bytes(self.data), cut_after=may_be_cut)
        head = redactor.data(bytes(self.data[:HEAD]), cut_after=True)
        tail = redactor.data(bytes(self.data[HEAD:]), cut_before=True, cut_after=may_be_cut)
        return b"%s\n[roost: %d bytes of output dropped here]\n%s" % (head, self.dropped, tail)

    def _trim(self) -> None:
        self.dropped += len(self.data) - HEAD - TAIL
        del self.data[HEAD:-TAIL]
