"""Moving a file's contents in blocks: a few at once, so that memory stays flat, and by cloning where that works."""

from __future__ import annotations

import _thread
import fcntl
import os
import signal
import struct
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FICLONERANGE = 0x4020940D
_WORTH_CLONING = 1 << 16  # bytes
_FEW = 4  # items, which aren't worth starting threads for


def reuse_freed_blocks() -> None:
    """glibc gives freed memory back once there is twice as much as the largest block that it has freed so far.

    Every block of a file would then have its pages faulted in afresh, which costs more than hashing it.
    """
    bytes(16 << 20)


class _Coming(Generic[_Result]):
    """A result that a thread is making.

    `concurrent.futures` would import `queue` and `logging`, and a worker may have a user's modules of those names.
    """

    def __init__(self, work: Callable[[], _Result]) -> None:
        self._error: BaseException | None = None
        self._working = _thread.allocate_lock()
        self._working.acquire()
        try:
            _thread.start_new_thread(self._make, (work,))
        except RuntimeError:  # a limit on processes or memory
            self._make(work)

    def wait(self) -> None:
        with self._working:
            pass

    def result(self) -> _Result:
        self.wait()
        if self._error:
            raise self._error
        return self._result

    def _make(self, work: Callable[[], _Result]) -> None:
        try:
            self._result = work()
        except BaseException as error:
            self._error = error
        self._working.release()


def overlapped(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int = 2) -> Generator[_Result]:
    """Like `map`, but the next few results are being made while one is used. No thread outlasts its end or closing."""
    if len(items) <= _FEW:
        yield from map(work, items)
        return
    reuse_freed_blocks()
    jobs = (_Coming(partial(work, item)) for item in items)
    coming = deque(islice(jobs, threads))
    try:
        while coming:
            result = coming.popleft().result()
            coming.extend(islice(jobs, 1))
            yield result
    finally:
        for job in coming:
            job.wait()


def clone(source: int, offset: int, length: int, target: int, at: int) -> bool:
    """Let two files share a stretch of the disk until either is written to, as XFS, Btrfs and ZFS can."""
    try:
        fcntl.ioctl(target, _FICLONERANGE, struct.pack("qQQQ", source, offset, length, at))
    except OSError:
        return False
    return True


def copy_block(source: int, offset: int, length: int, target: int, at: int) -> str:
    """Returns the SHA-256 of what the target was given, so that one pass both copies and verifies."""
    import hashlib

    if length > _WORTH_CLONING and clone(source, offset, length, target, at):
        data = os.pread(target, length, at)
    else:
        data = os.pread(source, length, offset)
        write_at(target, data, at)
    return hashlib.sha256(data).hexdigest()


def copy_unread(source: int, target: int, size: int) -> None:
    """A clone, or else a copy that the kernel makes. It stops early if the source is shorter."""
    if not clone(source, 0, size, target, 0):
        while size and (sent := os.sendfile(target, source, None, size)):
            size -= sent


def write_at(target: int, data: bytes, at: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(target, memoryview(data)[written:], at + written)


def may_have_writers(file: int) -> bool:
    """The kernel grants a lease only on a file that nobody has open for writing."""
    try:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored; a broken lease's usual signal would kill
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:
        return True
    return False
