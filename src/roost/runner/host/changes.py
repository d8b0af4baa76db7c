"""Asking Linux, through inotify, which files were changed or opened."""

from __future__ import annotations

import os
import struct
from contextlib import suppress

_EVENT = struct.Struct("iIII")  # watch, mask, cookie, length of the name that follows
_MODIFY, _ATTRIB, _CLOSE_WRITE, _OPEN, _ENTRIES, _SELF = 0x2, 0x4, 0x8, 0x20, 0x3C0, 0xC00
_OVERFLOW, _REMOVED, _DONT_FOLLOW = 0x4000, 0x8000, 0x2000000


class _Watcher:
    def __init__(self) -> None:
        import ctypes

        self._library = ctypes.CDLL(None)
        self._descriptor = self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._paths: dict[int, str] = {}

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _add(self, path: str, mask: int) -> None:
        if self._descriptor >= 0:
            watch = self._library.inotify_add_watch(self._descriptor, os.fsencode(path), mask | _DONT_FOLLOW)
            self._paths[watch] = path
            if watch < 0:  # the user's allowance is used up: give it all back
                self.close()

    def _events(self) -> set[tuple[str, str]] | None:
        """Each is a watched path and, for a folder, the name in it. None if some were lost."""
        if self._descriptor < 0:
            return None
        data = b""
        with suppress(BlockingIOError):
            while True:
                data += os.read(self._descriptor, 1 << 20)
        events, position, is_complete = set(), 0, True
        while position < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, position)
            position += _EVENT.size + length
            if mask & _OVERFLOW:
                is_complete = False
            if watch in self._paths:
                events.add((self._paths[watch], os.fsdecode(data[position - length : position].rstrip(b"\0"))))
            if mask & _REMOVED:
                self._paths.pop(watch, None)
        return events if is_complete else None


class Changes(_Watcher):
    """So that a task's cost doesn't grow with inputs that it left alone.

    Each file is watched itself, not through its folder, so that a write through another hard link shows too.
    """

    def watch(self, path: str, is_folder: bool) -> None:
        self._add(path, _ATTRIB | _SELF | (_ENTRIES if is_folder else _MODIFY | _CLOSE_WRITE))

    def take(self) -> dict[str, set[str]] | None:
        """The paths that may have changed since the last call, each with the names in it that may have.

        None if any of them may have.
        """
        events = self._events()
        if events is None:
            return None
        changed: dict[str, set[str]] = {}
        for path, name in events:
            changed.setdefault(path, set()).add(name)
        return changed


class Openings(_Watcher):
    """Which of the files now under a folder get opened, by Python, compiled code or another program."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.files: set[str] = set()
        for parent, _, names in os.walk(folder):
            self._add(parent, _OPEN)
            self.files.update(f"{parent}/{name}" for name in names)

    def __enter__(self) -> Openings:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def take(self) -> set[str] | None:
        """Those opened since the last call. None if Linux can't tell."""
        events = self._events()
        return None if events is None else self.files.intersection(f"{parent}/{name}" for parent, name in events)
