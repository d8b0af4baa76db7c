"""A host's store of blobs, shared by one user's processes and outliving them.

    blobs/DIGEST        what is cached; its modification time is its last use
    held/HOLDER/DIGEST  a hard link for each blob that a process holds, which is what eviction looks for
    held/HOLDER.lock    locked while that process lives
    filling/DIGEST      a blob being written, locked by its writer

The kernel drops a dead process's locks, so nothing needs repair after a crash. Nothing is synced: blobs are
verified when they are taken.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress

FILL_PATIENCE = 30.0  # how long to wait for another process's fetch; it may be suspended

_DIGEST = re.compile("[0-9a-f]{64}")


class Corrupt(OSError):
    """What was fetched doesn't match its digest."""


class Cache:
    def __init__(self, folder: str, limit: int | None) -> None:
        self._folder = folder = os.path.abspath(folder)
        self.limit = limit
        for path in (folder, f"{folder}/blobs", f"{folder}/held", f"{folder}/filling"):
            os.makedirs(path, 0o700, exist_ok=True)
        _reclaim(folder)
        lock = None
        while lock is None:  # another process may reclaim a lock file in the instant before it is locked
            self.held_folder = f"{folder}/held/{os.urandom(8).hex()}"
            lock = _try_lock(f"{self.held_folder}.lock")
        self._alive: int | None = lock
        os.mkdir(self.held_folder, 0o700)

        self._changed = threading.Condition()
        self._holds: dict[str, int] = {}
        self._linked: dict[str, tuple[int, int]] = {}  # what is in held_folder: its size and date when it was verified
        self._taking: set[str] = set()

        self._trimming = threading.Lock()
        self._room = -1  # bytes that may come before the folder is measured again
        self._overfull = False  # whether holds kept it above the limit when it last was

    def hold(self, digest: str, fetch: Callable[[], bytes]) -> bytes | None:
        """Keep a blob readable in `held_folder` until as many releases as holds. A hold that raises isn't counted.

        Returns its verified contents, unless it was held already.
        """
        _check(digest)
        with self._changed:
            self._changed.wait_for(lambda: digest not in self._taking)
            if digest in self._linked:
                self._holds[digest] += 1
                return None
            self._taking.add(digest)
        stamp = None
        try:
            data = self._take(digest, fetch)
            stamp = _stamp(self._held(digest))
            return data
        finally:
            with self._changed:
                if stamp is not None:
                    self._linked[digest] = stamp
                    self._holds[digest] = self._holds.get(digest, 0) + 1
                self._taking.remove(digest)
                self._changed.notify_all()

    def adopt(self, digest: str, path: str) -> bool:
        """Share the file of a blob in another cache on this host, if the site allows that. `hold` verifies it."""
        try:
            if digest not in self:
                self._make_room(os.lstat(path).st_size, arriving=True)
                os.link(path, self._blob(digest))
        except OSError:
            return digest in self
        return True

    def release(self, digest: str) -> None:
        with self._changed:
            count = self._holds.pop(digest, 0)
            if count > 1:
                self._holds[digest] = count - 1
                return
            size = self._let_go(digest)
        if self._overfull:
            self._make_room(size, arriving=False)

    def read(self, digest: str) -> bytes | None:
        """A blob, held or not, for a peer that will verify it. None if it is absent, or can be seen to be altered."""
        _check(digest)
        with suppress(OSError), open(self._held(digest), "rb", buffering=0) as file:
            if _stamp(file.fileno()) == self._linked.get(digest):
                return file.read()
        data = _verified(self._held(digest), digest)
        return _verified(self._blob(digest), digest) if data is None else data

    def path_of(self, digest: str) -> str | None:
        return next(filter(os.path.exists, (self._held(digest), self._blob(digest))), None)

    def digests(self) -> list[str]:
        with self._changed:
            held = set(self._linked)
        return sorted(held.union(filter(_DIGEST.fullmatch, _names(f"{self._folder}/blobs"))))

    def __contains__(self, digest: str) -> bool:
        """Whether the blob is here, without verifying it."""
        return digest in self._linked or os.path.exists(self._blob(digest))

    def close(self) -> None:
        """Release everything, and leave the cache within its limit."""
        with self._changed:
            alive, self._alive = self._alive, None
            if alive is None:
                return
            for digest in list(self._linked):
                self._let_go(digest)
            self._holds.clear()
        _unlock(alive)
        _reclaim(self._folder)
        if self.limit is not None:
            _evict(self._folder, self.limit, self.limit)

    def _blob(self, digest: str) -> str:
        return f"{self._folder}/blobs/{digest}"

    def _held(self, digest: str) -> str:
        return f"{self.held_folder}/{digest}"

    def _let_go(self, digest: str) -> int:
        if digest not in self._linked:
            return 0
        with suppress(FileNotFoundError):
            now = time.time_ns()  # finer than the kernel's own stamps
            os.utime(self._blob(digest), ns=(now, now))
        _remove(self._held(digest))
        return self._linked.pop(digest)[0]

    def _take(self, digest: str, fetch: Callable[[], bytes]) -> bytes:
        """Link a blob into `held_folder`, fetching it unless another process does."""
        filling = f"{self._folder}/filling/{digest}"
        started = time.monotonic()
        while (data := self._take_cached(digest)) is None:
            lock = _try_lock(filling)
            if lock is None:
                waited = time.monotonic() - started
                if waited > FILL_PATIENCE:
                    filling = f"{self._folder}/filling/{os.urandom(8).hex()}"
                time.sleep(min(0.001 + waited / 10, 0.05))
                continue
            try:
                data = self._take_cached(digest)
                if data is None:
                    return self._fill(digest, fetch(), filling, lock)
                _remove(filling)
                return data
            except BaseException:
                _remove(filling)
                raise
            finally:
                _unlock(lock)
        return data

    def _take_cached(self, digest: str) -> bytes | None:
        try:
            _link(self._blob(digest), self._held(digest))
        except FileNotFoundError:
            return None
        data = _verified(self._held(digest), digest)
        if data is None:
            _remove(self._held(digest))
            _remove(self._blob(digest))
        return data

    def _fill(self, digest: str, data: bytes, filling: str, descriptor: int) -> bytes:
        if hashlib.sha256(data).hexdigest() != digest:
            raise Corrupt(f"The {len(data)} bytes fetched for {digest} have another checksum")
        self._make_room(len(data), arriving=True)
        os.ftruncate(descriptor, 0)  # a killed writer may have left some
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        _link(filling, self._held(digest))
        os.rename(filling, self._blob(digest))
        return data

    def _make_room(self, size: int, arriving: bool) -> None:
        """Account for bytes that arrive or become evictable. The folder is measured about once per tenth of it."""
        if self.limit is None:
            return
        with self._trimming:
            self._room -= size
            if self._room >= 0:
                return
            coming = size if arriving else 0
            _reclaim(self._folder)
            total = coming + _evict(self._folder, self.limit - coming, self.limit * 9 // 10 - coming)[0]
            self._overfull = total > self.limit
            # Other processes add to it unseen, so even a roomy cache is measured now and then.
            self._room = total // 10 if self._overfull else min(self.limit - total, self.limit // 10)


def empty_cache(folder: str) -> int:
    """Remove all that no live process holds. Returns the bytes freed."""
    return _reclaim(folder) + _evict(folder, -1, -1)[1]


def _evict(folder: str, limit: int, target: int) -> tuple[int, int]:
    """If the blobs exceed `limit`, remove the least recently used down to `target`. Returns bytes kept and freed."""
    total = freed = 0
    idle = []
    holders = [name for name in _names(f"{folder}/held") if not name.endswith(".lock")]
    held = {name for holder in holders for name in _names(f"{folder}/held/{holder}")}
    for name in _names(f"{folder}/blobs"):
        with suppress(FileNotFoundError):
            status = os.lstat(f"{folder}/blobs/{name}")
            total += status.st_size
            if name not in held:
                idle.append((status.st_mtime_ns, name, status.st_size))
    if total > limit:
        for _, name, size in sorted(idle):
            if total - freed <= target:
                break
            _remove(f"{folder}/blobs/{name}")  # a hold that has come since keeps its own link
            freed += size
    return total - freed, freed


def _reclaim(folder: str) -> int:
    """Clear away dead processes' holds and half-written blobs. Returns the bytes freed."""
    freed = 0
    holders = [f"{folder}/held/{name}" for name in _names(f"{folder}/held") if name.endswith(".lock")]
    for path in holders + [f"{folder}/filling/{name}" for name in _names(f"{folder}/filling")]:
        lock = _try_lock(path)
        if lock is None:
            continue
        try:
            if path.endswith(".lock"):
                held = path.removesuffix(".lock")
                freed += sum(_free(f"{held}/{name}") for name in _names(held))
                with suppress(OSError):
                    os.rmdir(held)
            freed += _free(path)
        finally:
            _unlock(lock)
    return freed


def _try_lock(path: str) -> int | None:
    """A locked descriptor of the file at `path`, which is made if need be; None if someone else has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):  # its last owner may have renamed or removed it
            return descriptor
    except (BlockingIOError, FileNotFoundError):
        pass
    except BaseException:
        os.close(descriptor)
        raise
    _unlock(descriptor)
    return None


def _unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing isn't enough if a forked child shares the descriptor
    os.close(descriptor)


def _link(source: str, link: str) -> None:
    try:
        os.link(source, link)
    except FileNotFoundError:
        raise
    except OSError:  # a filesystem without hard links, or a leftover in the way
        import shutil

        _remove(link)
        shutil.copyfile(source, link)


def _stamp(file: str | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


def _verified(path: str, digest: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest() == digest else None


def _check(digest: str) -> None:
    if not _DIGEST.fullmatch(digest):
        raise ValueError(f"{digest!r} is not a SHA-256 digest")


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


def _free(path: str) -> int:
    status = os.lstat(path)
    os.unlink(path)
    return status.st_size if status.st_nlink == 1 else 0


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
