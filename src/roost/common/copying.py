"""Moving a file's contents in blocks: a few at once, so that memory stays flat, and by cloning where that works."""

from __future__ import annotations

import fcntl
import os
import struct
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FICLONERANGE = 0x4020940D
_FEW = 4  # items, which aren't worth starting threads for


def overlapped(work: Callable[[_Item], _Result], items: Sequence[_Item], threads: int = 2) -> Generator[_Result]:
    """Like `map`, but the next few results are being made while one is used."""
    if len(items) <= _FEW:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        coming = deque(pool.submit(work, item) for item in items[:threads])
        for item in items[threads:]:
            coming.append(pool.submit(work, item))
            yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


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

    if clone(source, offset, length, target, at):
        data = os.pread(target, length, at)
    else:
        data = os.pread(source, length, offset)
        write_at(target, data, at)
    return hashlib.sha256(data).hexdigest()


def write_at(target: int, data: bytes, at: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(target, memoryview(data)[written:], at + written)
