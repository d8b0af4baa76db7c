"""Matching many globs in one folder, such as one for each task, without reading the folder for each."""

from __future__ import annotations

import glob
import os
import re
import time
from bisect import bisect_left
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

_COARSEST_TICK = 2.1  # seconds, of any filesystem's clock
_PLAIN_START, _PLAIN_END = re.compile(r"[^*?[]*"), re.compile(r"[^*?\]]*$")


class _Listing(NamedTuple):
    changed: float  # the folder's time when it was read
    names: list[str]  # sorted
    backwards: list[str]  # each name reversed, sorted


class Globs:
    def __init__(self) -> None:
        self._listings: dict[Path, _Listing] = {}

    def matches(self, root: Path, pattern: str) -> list[str]:
        """What `glob.glob` would give, in any order."""
        folder, name = os.path.split(pattern)
        if "**" in pattern or not glob.has_magic(name):
            return glob.glob(pattern, root_dir=root, recursive=True)
        folders = glob.glob(folder, root_dir=root) if glob.has_magic(folder) else [folder]
        return [os.path.join(each, found) for each in folders for found in self._names_in(root / each, name)]

    def _names_in(self, folder: Path, pattern: str) -> list[str]:
        listing = self._listing(folder)
        if listing is None:
            return glob.glob(pattern, root_dir=folder)
        start, end = _PLAIN_START.findall(pattern)[0], _PLAIN_END.findall(pattern)[0]
        ahead, behind = _starting_with(listing.names, start), _starting_with(listing.backwards, end[::-1])
        if len(ahead) <= len(behind):
            names = [listing.names[index] for index in ahead]
        else:
            names = [listing.backwards[index][::-1] for index in behind]
        return [name for name in names if fnmatchcase(name, pattern) and (name[0] != "." or pattern[0] == ".")]

    def _listing(self, folder: Path) -> _Listing | None:
        """None if it can't be read, or has changed so lately that a further change might not show in its time."""
        try:
            changed = folder.stat().st_ctime
            if changed > time.time() - _COARSEST_TICK:
                return None
            if folder not in self._listings or self._listings[folder].changed != changed:
                names = sorted(os.listdir(folder))
                self._listings[folder] = _Listing(changed, names, sorted(name[::-1] for name in names))
        except OSError:
            return None
        return self._listings[folder]


def _starting_with(names: list[str], start: str) -> range:
    return range(bisect_left(names, start), bisect_left(names, True, key=lambda name: name[: len(start)] > start))
