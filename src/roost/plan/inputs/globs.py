"""Matching many globs in the same folders, such as one for each task, without reading the folders for each."""

import glob
import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from roost.store.stamps import is_settled

_PLAIN_START, _PLAIN_END = re.compile(r"[^*?[]*"), re.compile(r"[^*?\]]*$")


class Listing:
    """Paths, found by how their last part starts or ends."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._paths[os.path.basename(path)].append(path)
        self._names = sorted(self._paths)
        self._backwards = sorted(name[::-1] for name in self._paths)

    def matching(self, pattern: str) -> list[str]:
        if not glob.has_magic(pattern):
            return list(self._paths.get(pattern, ()))
        start, end = _PLAIN_START.findall(pattern)[0], _PLAIN_END.findall(pattern)[0]
        ahead, behind = _starting_with(self._names, start), _starting_with(self._backwards, end[::-1])
        if len(ahead) <= len(behind):
            names = [self._names[index] for index in ahead]
        else:
            names = [self._backwards[index][::-1] for index in behind]
        names = [name for name in names if fnmatchcase(name, pattern) and (name[0] != "." or pattern[0] == ".")]
        return [path for name in names for path in self._paths[name]]


class Globs:
    """Folders are taken to stay as they are until `look_again` is called."""

    def __init__(self) -> None:
        self._asked: set[tuple[Path, str]] = set()
        self._listings: dict[tuple[Path, str], Listing | None] = {}
        self._dated: dict[tuple[Path, str], tuple[float, Listing]] = {}  # of single folders, with their times

    def look_again(self) -> None:
        self._listings.clear()

    def matches(self, root: Path, pattern: str) -> list[str]:
        """What `glob.glob` would give, in any order."""
        folders, name = os.path.split(pattern)
        if not glob.has_magic(pattern):
            return glob.glob(pattern, root_dir=root)
        if name not in ("", ".", "..", "**") and (listing := self._listing(root, folders)):
            return listing.matching(name)
        inside = [os.path.join(glob.escape(folder), name) for folder in self._folders(root, folders)]
        return [path for each in inside for path in glob.glob(each, root_dir=root, recursive=True)]

    def _listing(self, root: Path, folders: str) -> Listing | None:
        """None at the first asking, as a listing doesn't pay for a single glob."""
        key = (root, folders)
        if key in self._asked and key not in self._listings:
            self._listings[key] = self._list(root, folders)
        self._asked.add(key)
        return self._listings.get(key)

    def _folders(self, root: Path, pattern: str) -> list[str]:
        if not glob.has_magic(pattern):
            return [pattern]
        above, name = os.path.split(pattern)
        if name != "**":
            return [path for path in self.matches(root, pattern) if os.path.isdir(root / path)]
        found = []
        for folder in self._folders(root, above):
            found += glob.glob(os.path.join(glob.escape(folder), "**/"), root_dir=root, recursive=True)
            if not folder:  # which glob leaves out
                found.append("")
        return found

    def _list(self, root: Path, pattern: str) -> Listing | None:
        """None if a folder can't be read."""
        try:
            if glob.has_magic(pattern):
                return _read(root, self._folders(root, pattern))
            found = (root / pattern).stat()
            if not is_settled(found):
                return _read(root, [pattern])
            if (root, pattern) not in self._dated or self._dated[root, pattern][0] != found.st_ctime:
                self._dated[root, pattern] = found.st_ctime, _read(root, [pattern])
            return self._dated[root, pattern][1]
        except OSError:
            return None


def _read(root: Path, folders: Iterable[str]) -> Listing:
    return Listing(os.path.join(folder, name) for folder in folders for name in os.listdir(root / folder))


def _starting_with(names: list[str], start: str) -> range:
    return range(bisect_left(names, start), bisect_left(names, True, key=lambda name: name[: len(start)] > start))
