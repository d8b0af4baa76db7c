"""Importing the user's modules as they were when the run started."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType

Sources = Mapping[str, str]  # by absolute path; each character stands for a byte
ENCODING = "latin-1"
_LARGEST_HASHED = 16 << 20


def path_for_record(folder: str, path: str) -> str:
    """Relative if it is in the experiment's folder, which may be moved."""
    return path.removeprefix(folder.rstrip("/") + "/")


def loaded_digest(folder: str, recorded_path: str, sources: Sources) -> str:
    """Of a file as a proposer would load it now. Empty if it can't be read."""
    import hashlib

    path = os.path.join(folder, recorded_path)
    if path in sources:
        return hashlib.sha256(sources[path].encode(ENCODING)).hexdigest()[:24]
    with suppress(OSError):
        found = os.stat(path)
        if found.st_size > _LARGEST_HASHED:
            return f"{found.st_size} {found.st_mtime_ns}"
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.sha256(file.read()).hexdigest()[:24]
    return ""


class FrozenLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, source: str) -> None:
        super().__init__(name, path)
        self._source = source.encode(ENCODING)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class FrozenFinder:
    """Finds these sources where Python would have, whatever has become of their files."""

    def __init__(self, sources: Sources, on_load: Callable[[str], object] = str) -> None:
        self._sources = sources
        self._on_load = on_load
        self._folders = {os.path.dirname(path) for path in sources}
        self._names = {os.path.basename(path).removesuffix(".py") for path in (*sources, *self._folders)}

    @contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    def has_loaded(self, spec: ModuleSpec | None) -> bool:
        """Whether it is one of these modules, or a package of them."""
        if spec is None:
            return False
        return isinstance(spec.loader, FrozenLoader) or not self._folders.isdisjoint(
            spec.submodule_search_locations or ()
        )

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        last = name.rpartition(".")[2]
        if last not in self._names:
            return None
        plain_folders = []
        for folder in map(os.path.abspath, sys.path if path is None else path):
            for file in (f"{folder}/{last}/__init__.py", f"{folder}/{last}.py"):
                if file in self._sources:
                    self._on_load(file)
                    return spec_from_file_location(name, file, loader=FrozenLoader(name, file, self._sources[file]))
            if (found := PathFinder.find_spec(name, [folder])) and found.loader:
                return None
            if f"{folder}/{last}" in self._folders:
                plain_folders.append(f"{folder}/{last}")
        if not plain_folders or any(map(os.path.isdir, plain_folders)):
            return None
        removed_package = ModuleSpec(name, None, is_package=True)
        removed_package.submodule_search_locations = plain_folders
        return removed_package
