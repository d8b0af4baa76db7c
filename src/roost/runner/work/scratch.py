"""A folder that holds exactly a task's inputs when the task starts.

Tasks get private copies, never links, so none can alter what another sees. To spare a copy for each task, a
worker keeps its folder and puts back only what the last task touched. Everything placed is dated in the past,
so that any write shows in `lstat`, however coarse the filesystem's clock.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress

from roost.common.folders import remove, size_of
from roost.common.manifest import FOLDER, LINK, Entry
from roost.runner.work.changes import Changes

_MANY = 100  # inputs, beyond which it pays to be told of changes


class AlteredBlob(OSError):
    """A cached blob no longer has the contents that name it."""


def _state(path: str) -> tuple[int, ...] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return (found.st_mtime_ns, found.st_ctime_ns, found.st_mode, found.st_ino, found.st_size)


class Scratch:
    def __init__(self, folder: str, blobs: str, common: Sequence[Entry], reused: bool = False) -> None:
        self.folder = folder
        self.ready = False  # whoever uses the folder sets this false again
        self.renewals = 0  # how often the folder itself has been made
        self._blobs = blobs
        self._common = self._with_parents([Entry(".", FOLDER, 0o700), *common])
        self._own: Sequence[Entry] | None = None
        self._placed: dict[str, Entry] = {}
        self._states: dict[str, tuple[int, ...] | None] = {}
        self._past = time.time() - 3600
        self._last_blob = ("", b"")
        self._changes = Changes() if reused and len(common) >= _MANY else None

    def prepare(self, own: Sequence[Entry] = ()) -> int:
        """Make the folder ready for a task with these inputs besides the common ones. Returns the bytes cleared."""
        self.ready = True
        touched = self._touched()
        if not touched and own == self._own:
            return 0
        wanted = self._placed if own == self._own else {**self._with_parents(own), **self._common}
        stale = set(touched)
        if wanted is not self._placed:
            stale.update(path for path in {*wanted, *self._placed} if wanted.get(path) != self._placed.get(path))
        self._own = None  # should this fail half way, the next call starts afresh
        try:
            cleared = self._restore(sorted(stale), wanted)
        except OSError:
            self.ready, self._placed, self._states = False, {}, {}
            with suppress(OSError):
                remove(self.folder)
            raise
        self._own, self._placed = own, wanted
        return cleared

    def _touched(self) -> list[str]:
        if self._changes and (suspects := self._changes.take()) is not None:
            states = {path: (self._states[path], _state(path)) for path in suspects if path in self._states}
            # When a folder is moved, nothing tells of what was in it.
            if not any(old and stat.S_ISDIR(old[2]) and (not new or new[3] != old[3]) for old, new in states.values()):
                return [path for path, (old, new) in states.items() if old != new]
        return [path for path, state in self._states.items() if _state(path) != state]

    def _with_parents(self, entries: Sequence[Entry]) -> dict[str, Entry]:
        by_path = {os.path.normpath(f"{self.folder}/{entry.path}"): entry for entry in entries}
        for path in list(by_path):
            while len(path := os.path.dirname(path)) > len(self.folder) and path not in by_path:
                by_path[path] = Entry("", FOLDER, 0o755)
        return by_path

    def _restore(self, stale: list[str], wanted: dict[str, Entry]) -> int:
        """`stale` is sorted, so that a folder is real, not a link that a task left, before anything in it is."""
        cleared = 0
        opened: dict[str, None] = {}
        for path in stale:
            entry = wanted.get(path)
            parent = os.path.dirname(path)
            if path != self.folder and parent not in opened and parent in wanted:
                os.chmod(parent, 0o700)
                opened[parent] = None
            if entry is None:
                self._states.pop(path, None)
                if parent in opened:
                    remove(path)
            elif entry.kind == FOLDER:
                cleared += self._restore_folder(path, wanted)
                opened[path] = None
            else:
                remove(path)
                self._write(path, entry)
                self._seal(path, entry)
        for path in reversed(opened):
            self._seal(path, wanted[path])
        self._last_blob = ("", b"")
        return cleared

    def _restore_folder(self, path: str, wanted: dict[str, Entry]) -> int:
        state = _state(path)
        if state is None or not stat.S_ISDIR(state[2]) or state[3] != (self._states.get(path) or state)[3]:
            remove(path)
            os.mkdir(path, 0o700)
            self.renewals += path == self.folder
            return 0
        if state[2] & 0o700 != 0o700:
            os.chmod(path, 0o700)
        cleared = 0
        for name in os.listdir(path):
            if (stranger := f"{path}/{name}") not in wanted:
                with suppress(OSError):
                    cleared += size_of(stranger)
                remove(stranger)
        return cleared

    def _write(self, path: str, entry: Entry) -> None:
        if entry.kind == LINK:
            os.symlink(entry.target, path)
            return
        with open(path, "xb") as file:
            for blob, offset, length in entry.pieces:
                file.write(memoryview(self._blob(blob))[offset : offset + length])

    def _blob(self, name: str) -> bytes:
        if self._last_blob[0] != name:
            import hashlib

            with open(f"{self._blobs}/{name}", "rb") as file:
                data = file.read()
            if hashlib.sha256(data).hexdigest() != name:
                raise AlteredBlob(f"the stored copy of an input was altered ({self._blobs}/{name})")
            self._last_blob = (name, data)
        return self._last_blob[1]

    def _seal(self, path: str, entry: Entry) -> None:
        if entry.kind != LINK:
            os.chmod(path, entry.mode)
            os.utime(path, (self._past, self._past))
        self._states[path] = _state(path)
        if self._changes:
            self._changes.watch(path, entry.kind == FOLDER)
