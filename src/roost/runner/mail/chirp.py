"""A client for Chirp, through which a job reaches the submit side's files.

It never sends ``open``: while the shadow is away, that command makes the starter kill the job.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

TIMEOUT = 60.0  # of silence from the starter
_LONGEST_LINE = 5120
_REFUSED = (-1, -2, -8)
_TOO_BIG = -5
_OFFLINE = -17
_ERRNOS = {
    -3: errno.ENOENT,
    -4: errno.EEXIST,
    _TOO_BIG: errno.EFBIG,
    -6: errno.ENOSPC,
    -7: errno.ENOMEM,
    -9: errno.EMFILE,
    -10: errno.EBUSY,
    -11: errno.EAGAIN,
    -13: errno.EISDIR,
    -14: errno.ENOTDIR,
    -15: errno.ENOTEMPTY,
    -16: errno.EXDEV,
}


class ChirpDisabled(OSError):
    """The site has switched Chirp's file commands off, or denies this path."""


class Chirp:
    """One connection, shared by threads and made on demand.

    A ConnectionError may come after the request took effect. Nothing is retried here.
    """

    def __init__(self, host: str, port: int, cookie: str) -> None:
        self._address = (host, port)
        self._cookie = cookie
        self._lock = threading.Lock()
        self._wire: _Wire | None = None

    @classmethod
    def connect(cls) -> Chirp | None:
        """This job's client, or None if it has no Chirp. Only a real write shows whether Chirp is allowed."""
        scratch = os.environ.get("_CONDOR_SCRATCH_DIR", ".")
        for path in (os.environ.get("_CONDOR_CHIRP_CONFIG", ""), f"{scratch}/.chirp.config", ".chirp.config"):
            try:
                with open(path, encoding="ascii") as config:
                    host, port, cookie = config.read().split()
                return cls(host.strip("[]"), int(port), cookie)
            except (OSError, ValueError):
                continue
        return None

    def get(self, path: str) -> bytes:
        request = _request("getfile", path)
        with self._talk() as wire:
            length = wire.ask(request)
            if length >= 0:
                return wire.read(length)
        if length == _TOO_BIG and self._size(path) == 0:  # what newer shadows say of an empty file
            return b""
        raise _error(length, path)

    def put(self, path: str, data: bytes) -> None:
        """Write a file in place. To publish one, put it under another name and rename it."""
        # Create it empty first. A shadow that can't open a file which has a body replies twice, and since the
        # starter reads one reply, every later request of the job would get its predecessor's answer.
        self._command(_request("putfile", path, 0o600, 0), path)
        if not data:
            return
        request = _request("putfile", path, 0o600, len(data))
        with self._talk() as wire:
            opened = wire.ask(request)
            written = wire.ask(data) if opened >= 0 else opened
        if opened < 0 or written == _OFFLINE:
            raise _error(written, path)
        # The shadow reports a stale errno for a failed write, and ignores errors on closing, as quotas give.
        if written != len(data) or self._size(path) != len(data):
            raise OSError(errno.ENOSPC, "The submit side's disk or quota is full", path)

    def rename(self, old: str, new: str) -> None:
        self._command(_request("rename", old, new), old)

    def unlink(self, path: str) -> None:
        self._command(_request("unlink", path), path)

    def listdir(self, path: str) -> list[str]:
        request = _request("getdir", path)
        with self._talk() as wire:
            length = wire.ask(request)
            if length >= 0:
                return [os.fsdecode(name) for name in wire.read(length).split(b"\n") if name not in (b"", b".", b"..")]
        raise _error(length, path)

    def close(self) -> None:
        with self._lock:
            self._hang_up()

    def _size(self, path: str) -> int:
        request = _request("stat", path)
        with self._talk() as wire:
            code = wire.ask(request)
            if code >= 0:
                return int(wire.line().split()[7])
        raise _error(code, path)

    def _command(self, request: bytes, path: str) -> None:
        with self._talk() as wire:
            code = wire.ask(request)
        if code < 0:
            raise _error(code, path)

    @contextmanager
    def _talk(self) -> Iterator[_Wire]:
        """One exchange. If it is cut short, the connection goes, or its reply would answer the next request."""
        with self._lock:
            try:
                if self._wire is None:
                    self._wire = _Wire(self._address)
                    if self._wire.ask(_request("cookie", self._cookie)) < 0:
                        raise ChirpDisabled("The starter refused the job's Chirp cookie")
                yield self._wire
            except BaseException as error:
                self._hang_up()
                if isinstance(error, (OSError, ValueError, IndexError)) and not isinstance(error, ChirpDisabled):
                    raise ConnectionError(f"Lost the Chirp connection to the starter: {error}") from error
                raise

    def _hang_up(self) -> None:
        if self._wire is not None:
            self._wire.close()
            self._wire = None


class _Wire:
    def __init__(self, address: tuple[str, int]) -> None:
        self._socket = socket.create_connection(address, TIMEOUT)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")

    def ask(self, request: bytes) -> int:
        self._socket.sendall(request)
        return int(self.line())

    def line(self) -> bytes:
        self._acknowledge()
        line = self._replies.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionError("no reply")
        return line

    def read(self, length: int) -> bytes:
        self._acknowledge()
        data = self._replies.read(length)
        if len(data) < length:
            raise ConnectionError("the reply was cut short")
        return data

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def _acknowledge(self) -> None:
        # The starter writes a reply in pieces, and must not wait out a delayed ACK between them.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _request(command: str, *arguments: str | int) -> bytes:
    words = [os.fsencode(str(argument)) for argument in arguments]
    if any(not word or b"\n" in word or b"\0" in word for word in words):
        raise OSError(errno.EINVAL, "Chirp can't name a path that is empty or holds a newline", arguments[0])
    line = b" ".join([command.encode(), *(re.sub(rb"[\s\\]", rb"\\\g<0>", word) for word in words)]) + b"\n"
    if len(line) >= _LONGEST_LINE:
        raise OSError(errno.ENAMETOOLONG, "Too long for Chirp", arguments[0])
    return line


def _error(code: int, path: str) -> OSError:
    if code == _OFFLINE:
        return ConnectionError("The starter has lost touch with the submit side")
    if code in _REFUSED:
        return ChirpDisabled(f"Chirp is switched off, or denies access to {path!r} (error {code})")
    if code in _ERRNOS:
        return OSError(_ERRNOS[code], os.strerror(_ERRNOS[code]), path)
    return OSError(errno.EIO, f"Chirp error {code} on the submit side, perhaps a quota or a failing disk", path)
