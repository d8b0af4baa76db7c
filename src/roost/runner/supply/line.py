"""A runner's end of a line: a connection that the submit side makes to its relay, to carry large files past Chirp.

Chirp passes each file whole through two daemons, and the link stands idle while either has it. A line only saves
time: whatever it can't do is done through Chirp, which also gives the right error.
"""

from __future__ import annotations

import json
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from roost.common.manifest import LARGE_FILE, SMALL_FILE
from roost.protocol.mailbox import Files, Mailbox
from roost.protocol.orders import Address

if TYPE_CHECKING:
    import ssl

_ASK_EVERY = 10.0  # seconds
_TURN = 1.0  # how long a file waits for the line, so that a heartbeat never waits long behind a large input


class Line:
    def __init__(self, mailbox: Mailbox) -> None:
        self.address: Address | None = None  # the relay's, if there is one
        self._mailbox = mailbox
        self._link: ssl.SSLSocket | None = None
        self._in_use = threading.Lock()
        self._dropped = threading.Event()
        self._through_chirp = 0  # bytes, since it last asked for a line
        self._next_asking = 0.0

    def serve(self, link: ssl.SSLSocket) -> None:
        """Returns when the link is no longer used."""
        with self._in_use:
            self._dropped.set()
            self._link, self._dropped = link, threading.Event()
            dropped = self._dropped
        dropped.wait()

    def exchange(self, path: str, data: bytes | None = None) -> bytes | None:
        """Get a file, or with `data` put one. None if that wasn't done."""
        if not (self._link and self._in_use.acquire(timeout=_TURN)):
            return None
        try:
            return _exchange(self._link, path, data) if self._link else None
        except OSError:
            self._link = None
            self._dropped.set()
            return None
        finally:
            self._in_use.release()

    def count(self, size: int) -> None:
        """Of a file that went through Chirp. Once there is much of that, it asks for a line."""
        if self.address and size > SMALL_FILE and not self._link:
            self._through_chirp += size
            if self._through_chirp >= LARGE_FILE and time.monotonic() > self._next_asking:
                self._through_chirp, self._next_asking = 0, time.monotonic() + _ASK_EVERY
                with suppress(OSError):
                    self._mailbox.ask_for_line(json.dumps(self.address).encode())


def _exchange(link: ssl.SSLSocket, path: str, data: bytes | None) -> bytes | None:
    from roost.runner.supply import wire

    wire.send(link, wire.GET if data is None else wire.PUT, os.fsencode(path))
    if data is not None:
        wire.send(link, wire.BLOB, data)
    kind, reply = wire.receive_frame(link)
    return reply if kind == wire.BLOB else None


class FilesByLine:
    """Chirp's files, of which the large ones go by the line while there is one. Orders never do."""

    def __init__(self, chirp: Files, line: Line, gets: bool) -> None:
        self._chirp = chirp
        self._line = line
        self._gets = gets

    def get(self, path: str) -> bytes:
        if not self._gets:
            return self._chirp.get(path)
        if (data := self._line.exchange(path)) is None:
            data = self._chirp.get(path)
            self._line.count(len(data))
        return data

    def put(self, path: str, data: bytes) -> None:
        if len(data) <= SMALL_FILE or self._line.exchange(path, data) is None:
            self._chirp.put(path, data)
            self._line.count(len(data))

    def rename(self, source: str, target: str) -> None:
        self._chirp.rename(source, target)

    def unlink(self, path: str) -> None:
        self._chirp.unlink(path)

    def listdir(self, path: str) -> list[str]:
        return self._chirp.listdir(path)
