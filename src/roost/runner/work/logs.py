"""A task's output, kept within bounds."""

from __future__ import annotations

HEAD = 256 * 1024
TAIL = 768 * 1024


class Log:
    """The start and the end of a stream."""

    __slots__ = ("data", "dropped")

    def __init__(self, data: bytes = b"") -> None:
        self.data = bytearray(data)
        self.dropped = 0

    def size(self) -> int:
        return len(self.data) + self.dropped

    def add(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > HEAD + 2 * TAIL:
            self._trim()

    def skip(self, count: int) -> None:
        """Note bytes that were never read. The head must be full."""
        self.dropped += count + len(self.data) - HEAD
        del self.data[HEAD:]

    def last_line(self, since: int) -> str:
        """The last non-empty line after `since` bytes."""
        recent = self.data[len(self.data) - min(self.size() - since, TAIL) :].rstrip()
        return recent[max(recent.rfind(b"\n"), recent.rfind(b"\r")) + 1 :].decode(errors="replace")

    def content(self) -> bytes:
        if len(self.data) > HEAD + TAIL:
            self._trim()
        if not self.dropped:
            return bytes(self.data)
        return b"%s\n[roost: %d bytes of output dropped here]\n%s" % (self.data[:HEAD], self.dropped, self.data[HEAD:])

    def _trim(self) -> None:
        self.dropped += len(self.data) - HEAD - TAIL
        del self.data[HEAD:-TAIL]
