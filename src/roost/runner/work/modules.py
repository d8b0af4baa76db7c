"""The user's Python files, each imported as if it were a script, however many share an interpreter."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from importlib import invalidate_caches
from importlib.machinery import SourceFileLoader
from types import ModuleType


def load_module(path: str, source: bytes | None = None) -> ModuleType:
    """Import a file whose neighbours are importable too, as they are for a script."""
    name = os.path.splitext(os.path.basename(path))[0]
    module = ModuleType(name)
    module.__file__ = path = os.path.abspath(path)
    if os.path.dirname(path) not in sys.path:
        sys.path.insert(0, os.path.dirname(path))
    sys.modules.setdefault(name, module)
    try:
        exec(compile(source or SourceFileLoader(name, path).get_data(path), path, "exec"), module.__dict__)
    except BaseException:
        if sys.modules[name] is module:
            del sys.modules[name]
        raise
    return module


class Modules:
    """Of the files that a step's stages call, which are in the current folder or under it."""

    def __init__(self, files: Iterable[str]) -> None:
        self._root = os.getcwd()
        self._folders = {file: os.path.dirname(os.path.abspath(file)) for file in files}
        names = Counter(name for folder in set(self._folders.values()) for name in _importable(folder))
        self.shared_names = {name for name, count in names.items() if count > 1}  # by modules in different folders
        self._loaded: dict[str, ModuleType] = {}
        self._set_aside: dict[str, dict[str, ModuleType]] = {}  # by folder
        self._current = ""

    def load(self, file: str) -> ModuleType:
        if file not in self._loaded:
            self._loaded[file] = load_module(file)
        return self._loaded[file]

    def turn_to(self, file: str) -> None:
        """Make each shared name stand for this file's neighbour."""
        folder = self._folders[file]
        if folder != self._current:
            names = [name for name in sys.modules if name.partition(".")[0] in self.shared_names]
            self._set_aside[self._current] = {name: sys.modules.pop(name) for name in names}
            sys.modules.update(self._set_aside.pop(folder, {}))
            sys.path[:] = [folder, *(path for path in sys.path if path != folder)]
            self._current = folder

    def forget(self, replaced: Collection[str]) -> bool:
        """If a file that has been replaced was imported, drop all of the user's modules. Returns whether it did."""
        invalidate_caches()
        everything = [*sys.modules.items(), *(each for aside in self._set_aside.values() for each in aside.items())]
        files = [
            (name, vars(module).get("__file__") or "") for name, module in everything if type(module) is ModuleType
        ]
        if {os.path.abspath(path) for path in replaced}.isdisjoint(file for _, file in files):
            return False
        for name in [name for name, file in files if file.startswith(f"{self._root}/")]:
            sys.modules.pop(name, None)
        self._loaded, self._set_aside = {}, {}
        return True


def _importable(folder: str) -> list[str]:
    names = os.listdir(folder)
    packages = [name for name in names if os.path.exists(f"{folder}/{name}/__init__.py")]
    return packages + [name[:-3] for name in names if name.endswith(".py")]
