"""The first task's copies of a step's large inputs. They are written while the blobs arrive, from the very bytes that
have just been verified, so that the task can start as soon as the last has come. Likewise, the held files that
a task already has are copied while it waits for the others."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress

from roost.common.copying import clone, write_at
from roost.common.manifest import LARGE_FILE, Entry, block_starts
from roost.runner.work.holding import copy_held


class FirstCopies:
    """A copy gets its name when it is whole. One that can't be written is left to the worker, which says why."""

    def __init__(self, step_folder: str, entries: Iterable[Entry], blobs: str) -> None:
        self._blobs = blobs
        self._places: dict[str, list[tuple[str, int]]] = {}  # by blob: the copies that have it, and where
        self._lacking: dict[str, int] = {}  # how many blocks, by copy
        large = {_path(step_folder, entry): entry for entry in entries if entry.size >= LARGE_FILE and entry.pieces}
        for path, entry in large.items():
            self._lacking[path] = len(entry.pieces)
            for piece, start in zip(entry.pieces, block_starts(entry.size)):
                self._places.setdefault(piece.blob, []).append((path, start))

    def add(self, blob: str, data: bytes) -> None:
        """The blob must be held."""
        for path, start in self._places.pop(blob, ()):
            try:
                if path in self._lacking:
                    self._write(blob, data, path, start)
            except OSError:
                del self._lacking[path]
                _discard(path)

    def discard_partial(self) -> None:
        """Blobs that another step was holding already aren't read again, so their files are left to the worker."""
        for path in self._lacking:
            _discard(path)

    def _write(self, blob: str, data: bytes, path: str, start: int) -> None:
        descriptor = os.open(f"{path}~", os.O_RDWR | os.O_CREAT, 0o600)
        with open(descriptor, "r+b", buffering=0) as copy, open(f"{self._blobs}/{blob}", "rb", buffering=0) as source:
            is_cloned = clone(source.fileno(), 0, len(data), copy.fileno(), start)
            if not (is_cloned and os.pread(copy.fileno(), len(data), start) == data):
                write_at(copy.fileno(), data, start)
        if self._lacking[path] > 1:
            self._lacking[path] -= 1
        else:
            os.rename(f"{path}~", path)
            del self._lacking[path]


def make_first_copy(step_folder: str, entry: Entry, source: str) -> None:
    """Of a held file. If that fails or is spoilt, the worker finds so for itself."""
    path = _path(step_folder, entry)
    with suppress(OSError):
        if not os.path.exists(path):
            copy_held(entry._replace(target=source), f"{path}~")
            os.rename(f"{path}~", path)
    _discard(path)


def drop_first_copy(step_folder: str, entry: Entry) -> None:
    with suppress(OSError):
        os.unlink(_path(step_folder, entry))


def take_first_copy(step_folder: str, entry: Entry, path: str) -> bool:
    """Only one taker gets it."""
    try:
        os.rename(_path(step_folder, entry), path)
    except OSError:
        return False
    return True


def _discard(path: str) -> None:
    with suppress(OSError):
        os.unlink(f"{path}~")


def _path(step_folder: str, entry: Entry) -> str:
    return f"{step_folder}/input{entry.digest}"
