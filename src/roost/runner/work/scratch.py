"""A folder that holds exactly a task's inputs when the task starts.

Tasks get private copies, never links, so none can alter what another sees. To spare a copy for each task, a
worker keeps its folder and puts back only what the last task touched. Inputs keep their modification times, and
any write shows in `lstat`, however coarse the filesystem's clock: see `_seal`.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from roost.common.copying import copy_block, overlapped
from roost.common.folders import COARSEST_TICK, remove, size_of
from roost.common.manifest import BLOB_SIZE, FILE, FOLDER, LINK, SMALL_FILE, URL, Entry, file_digest
from roost.runner.host.changes import Changes
from roost.runner.work.first_copies import take_first_copy
from roost.runner.work.holding import copy_held

if TYPE_CHECKING:
    from roost.runner.work.downloads import Downloads

_MANY = 100  # inputs, beyond which it pays to be told of changes
_HOUR = 3600 * 10**9


class AlteredBlob(OSError):
    """A cached blob no longer has the contents that name it."""

    def __init__(self, folder: str, name: str) -> None:
        super().__init__(f"the stored copy of an input was altered ({folder}/{name})")


def read_blob(folder: str, name: str) -> bytes:
    import hashlib

    with open(f"{folder}/{name}", "rb") as file:
        data = file.read()
    if hashlib.sha256(data).hexdigest() != name:
        raise AlteredBlob(folder, name)
    return data


def _join_blobs(folder: str, entry: Entry, path: str) -> None:
    """For a file that has whole blobs to itself."""

    def copy(number: int) -> None:
        name, _, length = entry.pieces[number]
        with open(f"{folder}/{name}", "rb", buffering=0) as blob:
            if copy_block(blob.fileno(), 0, length, file.fileno(), number * BLOB_SIZE) != name:
                raise AlteredBlob(folder, name)

    with open(path, "x+b", buffering=0) as file:
        list(overlapped(copy, range(len(entry.pieces))))


class _State(NamedTuple):
    modified: int
    changed: int
    mode: int
    inode: int
    size: int


_state_fields = attrgetter("st_mtime_ns", "st_ctime_ns", "st_mode", "st_ino", "st_size")


def _state(path: str) -> _State | None:
    try:
        return tuple.__new__(_State, _state_fields(os.lstat(path)))
    except OSError:
        return None


def _is_replaced_folder(old: _State | None, new: _State | None) -> bool:
    return old is not None and stat.S_ISDIR(old.mode) and (new is None or new.inode != old.inode)


class Scratch:
    def __init__(self, folder: str, blobs: str, common: Sequence[Entry], reused: bool = False) -> None:
        self.folder = folder
        self.ready = False  # whoever uses the folder sets this false again
        self.renewals = 0  # how often the folder itself has been made
        self._blobs = blobs
        self._downloading: tuple[str, Mapping[str, str]] = ("", os.environ)
        self._first_copies = ""
        self._common = self._with_parents([Entry(".", FOLDER, 0o700), *common])
        self._own: Sequence[Entry] | None = None  # None until the folder is first made
        self._own_paths: dict[str, Entry] = {}
        self._placed = dict(self._common)
        self._states: dict[str, _State | None] = {}
        self._past = time.time_ns() - _HOUR  # for what has no date of its own
        self._last_blob = ("", b"")
        self._new_names: dict[str, set[str]] = {}  # all that folders may have gained, where that is known
        self._changes = Changes() if reused and len(common) >= _MANY else None

    def share_downloads(self, step_folder: str, environment: Mapping[str, str]) -> None:
        """URLs are then fetched once for all the folders of a step, and its first copies are used."""
        self._first_copies = step_folder
        self._downloading = (f"{step_folder}/urls", environment)

    @cached_property
    def _downloads(self) -> Downloads:
        from roost.runner.work.downloads import Downloads

        return Downloads(*self._downloading)

    def prepare(self, own: Sequence[Entry] = ()) -> int:
        """Make the folder ready for a task with these inputs besides the common ones. Returns the bytes cleared."""
        self.ready = True
        touched = self._touched()
        if not touched and own == self._own:
            return 0
        stale = set(self._placed if self._own is None else touched)
        if own != self._own:
            stale.update(self._exchange_own(own))
        self._own = None  # should this fail half way, the next call starts afresh
        try:
            cleared = self._restore(sorted(stale), self._placed)
        except OSError:
            self.ready, self._states = False, {}
            with suppress(OSError):
                remove(self.folder)
            raise
        self._own = own
        return cleared

    def is_untouched(self, path: str) -> bool:
        """Whether this is an input, with all that is in it, just as the task was given it."""
        path = os.path.normpath(os.path.join(self.folder, path))
        entry, old = self._placed.get(path), self._states.get(path)
        if not (entry and old and (new := _state(path))) or (old.mode, old.inode) != (new.mode, new.inode):
            return False
        if entry.kind == FOLDER:
            inside = {f"{path}/{name}" for name in os.listdir(path)}
            if not (inside <= self._placed.keys() and all(map(self.is_untouched, inside))):
                return False
            return old == new or len(inside) == sum(os.path.dirname(other) == path for other in self._placed)
        if entry.kind == LINK:
            return old == new and (not os.path.isfile(path) or self.is_untouched(os.path.realpath(path)))
        # A new hard link changes the state too.
        return old == new or (old.modified == new.modified and file_digest(path) == entry.digest)

    def digest(self, path: str) -> str | None:
        """Of a file in the folder, or None if there is none. An input's is known without reading it."""
        state = _state(path)
        if state is None or not os.path.isfile(path):
            return None
        if state == self._states.get(path) and self._placed[path].kind == FILE:
            return self._placed[path].digest
        return file_digest(path)

    def close(self) -> None:
        if self._changes:
            self._changes.close()

    def _exchange_own(self, own: Sequence[Entry]) -> list[str]:
        """Returns the paths that differ, at a cost that doesn't grow with the common inputs."""
        old = self._own_paths
        new = {path: entry for path, entry in self._with_parents(own).items() if path not in self._common}
        for path, entry in old.items():
            del self._placed[path]
            if entry.kind == URL and entry != new.get(path):
                self._downloads.forget(entry)
        self._placed.update(new)
        self._own_paths = new
        return [path for path in {*old, *new} if old.get(path) != new.get(path)]

    def _touched(self) -> list[str]:
        self._new_names = {}
        if self._changes and (suspects := self._changes.take()) is not None:
            states = {path: (self._states[path], _state(path)) for path in suspects if path in self._states}
            # When a folder is moved, nothing tells of what was in it.
            if not any(_is_replaced_folder(old, new) for old, new in states.values()):
                self._new_names = {path: suspects[path] - {""} for path in states}
                return [path for path, (old, new) in states.items() if old != new]
        touched = []
        for path, state in self._states.items():
            try:  # as `_state` would find, but this is most of what a quick task costs
                if _state_fields(os.lstat(path)) != state:
                    touched.append(path)
            except OSError:
                touched.append(path)
        return touched

    def _with_parents(self, entries: Sequence[Entry]) -> dict[str, Entry]:
        by_path = {os.path.normpath(f"{self.folder}/{entry.path}"): entry for entry in entries}
        for path in list(by_path):
            while len(path := path.rpartition("/")[0]) > len(self.folder) and path not in by_path:
                by_path[path] = Entry("", FOLDER, 0o755)
        return by_path

    def _restore(self, stale: list[str], wanted: dict[str, Entry]) -> int:
        """`stale` is sorted, so that a folder is real, not a link that a task left, before anything in it is."""
        cleared = 0
        opened: dict[str, None] = {}
        for path in stale:
            entry = wanted.get(path)
            parent = path.rpartition("/")[0]
            if path != self.folder and parent not in opened and parent in wanted:
                if wanted[parent].mode & 0o700 != 0o700:  # it is as it was sealed, or it would be stale too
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
        if state is None or not stat.S_ISDIR(state.mode) or _is_replaced_folder(self._states.get(path), state):
            remove(path)
            os.mkdir(path, 0o700)
            if path == self.folder:
                self.renewals += 1
            return 0
        if state.mode & 0o700 != 0o700:
            os.chmod(path, 0o700)
        cleared = 0
        names = self._new_names[path] if path in self._new_names else os.listdir(path)
        for name in names:
            if (stranger := f"{path}/{name}") not in wanted:
                with suppress(OSError):
                    cleared += size_of(stranger)
                remove(stranger)
        return cleared

    def _write(self, path: str, entry: Entry) -> None:
        if entry.kind == LINK:
            os.symlink(entry.target, path)
            return
        if entry.kind == URL:
            return self._downloads.copy(entry, path)
        if entry.size > SMALL_FILE and self._first_copies and take_first_copy(self._first_copies, entry, path):
            return
        if entry.target:
            return copy_held(entry, path)
        if entry.size > SMALL_FILE:
            return _join_blobs(self._blobs, entry, path)
        with open(path, "xb") as file:
            for blob, offset, length in entry.pieces:
                file.write(memoryview(self._blob(blob))[offset : offset + length])

    def _blob(self, name: str) -> bytes:
        if self._last_blob[0] != name:
            self._last_blob = (name, read_blob(self._blobs, name))
        return self._last_blob[1]

    def _seal(self, path: str, entry: Entry) -> None:
        if entry.kind != LINK:
            os.utime(path, ns=(entry.modified or self._past,) * 2)
        state = _state(path)
        if entry.kind != LINK and state and stat.S_IMODE(state.mode) != entry.mode:
            os.chmod(path, entry.mode)
            state = _state(path)
        # A write sets both times to the clock's, which could leave both as they are only if they are equal.
        patience = time.monotonic() + COARSEST_TICK
        while entry.kind != LINK and state and state.modified == state.changed and time.monotonic() < patience:
            time.sleep(0.001)
            os.utime(path, ns=(state.modified,) * 2)
            state = _state(path)
        self._states[path] = state
        if self._changes:
            self._changes.watch(path, entry.kind == FOLDER)
