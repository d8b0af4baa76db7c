"""Asking Linux which of many files were touched, so that a task's cost doesn't grow with inputs that it left alone."""

from __future__ import annotations

import os
import struct
import sys
from contextlib import suppress

_EVENT = struct.Struct("iIII")  # watch, mask, cookie, length of the name that follows
_MODIFY, _ATTRIB, _CLOSE_WRITE, _ENTRIES, _SELF = 0x2, 0x4, 0x8, 0x3C0, 0xC00
_OVERFLOW, _REMOVED, _DONT_FOLLOW = 0x4000, 0x8000, 0x2000000


class Changes:
    """Each file is watched itself, not through its folder, so that a write through another hard link shows too."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._paths: dict[int, str] = {}
        if sys.platform == "linux":
            import ctypes

            self._library = ctypes.CDLL(None)
            self._descriptor = self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: str, is_folder: bool) -> None:
        if self._descriptor < 0:
            return
        mask = _ATTRIB | _SELF | _DONT_FOLLOW | (_ENTRIES if is_folder else _MODIFY | _CLOSE_WRITE)
        watch = self._library.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
        self._paths[watch] = path
        if watch < 0:  # the user's allowance is used up: give it all back
            os.close(self._descriptor)
            self._descriptor = -1

    def take(self) -> set[str] | None:
        """The paths that may have changed since the last call. None if any of them may have."""
        if self._descriptor < 0:
            return None
        events = b""
        with suppress(BlockingIOError):
            while True:
                events += os.read(self._descriptor, 1 << 20)
        paths, position, is_complete = set(), 0, True
        while position < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, position)
            position += _EVENT.size + length
            is_complete &= not mask & _OVERFLOW
            if watch in self._paths:
                paths.add(self._paths.pop(watch) if mask & _REMOVED else self._paths[watch])
        return paths if is_complete else None
