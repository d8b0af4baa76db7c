"""A folder of unpacked environments and images, each made once however many processes ask.

    DIGEST/         the files, made in place since an environment can't be moved
    DIGEST.listing  what is in it; written last, so a folder without one is half made. Its date is the last use
    DIGEST.making   locked by the process that makes or checks it
    DIGEST.used     has a shared lock from each process that uses it

The kernel drops a dead process's locks, and the next to ask clears away what that left.
"""

from __future__ import annotations

import fcntl
import glob
import json
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Union

from roost.common.folders import remove

Listing = dict[str, Union[int, str, None]]  # by path: a file's size, a link's target, or None for a folder
Fill = Callable[[str, bool], None]  # makes the folder; if told so, only what can't be linked from another copy


def use(path: str) -> int:
    """Keep it from being evicted, until the descriptor that this returns is closed."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(f"{path}.used", os.O_RDWR | os.O_CREAT, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def install(path: str, fill: Fill, others: str = "") -> None:
    """`others` is a glob for this user's other copies on the host, whose files are shared by hard links."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with _locked(f"{path}.making", os.O_CREAT):
        if is_whole(path):
            return os.utime(f"{path}.listing")
        try:
            if not any(_share(other, path, fill) for other in _begun_earlier(others, path)):
                _discard(path)
                fill(path, False)
            with open(f"{path}.listing", "w") as file:
                file.write(json.dumps(dict(_list(path, ""))))
        except BaseException:
            _discard(path)
            raise


def is_whole(path: str) -> bool:
    """A task, or whatever tidies the disk, may have changed it. Python may replace its own bytecode."""
    try:
        sizes = [(name, size) for name, size in _listing(path).items() if isinstance(size, int)]
        return all(name.endswith(".pyc") or os.lstat(f"{path}/{name}").st_size == size for name, size in sizes)
    except (OSError, ValueError):
        return False


def evict(folder: str, limit: int) -> int:
    """Remove those that nobody uses, the longest unused first, until the rest fit. Returns the bytes freed."""
    found = []
    for lock in glob.glob(f"{glob.escape(folder)}/*.used"):
        path = lock.removesuffix(".used")
        try:
            size = sum(size for size in _listing(path).values() if isinstance(size, int))
            found.append((os.stat(f"{path}.listing").st_mtime, size, path))
        except (OSError, ValueError):
            found.append((0, 0, path))
    excess, freed = sum(size for _, size, _ in found) - limit, 0
    for used_at, size, path in sorted(found):
        if freed < excess or not used_at:
            with suppress(BlockingIOError), _locked(f"{path}.used", 0, fcntl.LOCK_NB):
                _discard(path)
                freed += size
    return freed


@contextmanager
def _locked(path: str, opening: int, locking: int = 0) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDWR | opening, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | locking)
        yield
    finally:
        os.close(descriptor)


def _discard(path: str) -> None:
    remove(f"{path}.listing")
    remove(path)


def _listing(path: str) -> Listing:
    with open(f"{path}.listing") as file:
        listing: Listing = json.load(file)
    return listing


def _list(top: str, inside: str) -> Iterator[tuple[str, int | str | None]]:
    for name in os.listdir(f"{top}/{inside}"):
        found = os.lstat(f"{top}/{inside}{name}")
        if stat.S_ISDIR(found.st_mode):
            yield inside + name, None
            yield from _list(top, f"{inside}{name}/")
        else:
            yield inside + name, os.readlink(f"{top}/{inside}{name}") if stat.S_ISLNK(found.st_mode) else found.st_size


def _begun_earlier(others: str, path: str) -> list[str]:
    """A process only waits for those that began before it, so none wait for each other."""
    own = os.stat(f"{path}.making")
    earlier = []
    for lock in glob.glob(f"{others}.making") if others else []:
        with suppress(OSError):
            found = os.stat(lock)
            is_linkable = (found.st_uid, found.st_dev) == (own.st_uid, own.st_dev)
            if is_linkable and (found.st_mtime_ns, found.st_ino) < (own.st_mtime_ns, own.st_ino):
                earlier.append((found.st_mtime_ns, lock.removesuffix(".making")))
    return [other for _, other in sorted(earlier)]


def _share(other: str, path: str, fill: Fill) -> bool:
    """False if the other copy isn't whole, or goes meanwhile."""
    try:
        with _locked(f"{other}.making", 0):
            listing = _listing(other)
        if not is_whole(other):
            return False
        _discard(path)
        fill(path, True)
        for name, what in listing.items():
            with suppress(FileExistsError):
                if what is None:
                    os.mkdir(f"{path}/{name}")
                elif isinstance(what, str):
                    os.symlink(what, f"{path}/{name}")
                else:
                    os.link(f"{other}/{name}", f"{path}/{name}")
    except (OSError, ValueError):
        return False
    return True
