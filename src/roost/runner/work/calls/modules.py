"""Importing what a `call` names: a file, as if it were a script; a file in a package; or a module by its name."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Collection, Iterable
from importlib import import_module, invalidate_caches
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import NamedTuple


class Location(NamedTuple):
    folder: str  # goes first on sys.path
    name: str  # of the module
    script: str = ""  # its file, if it is in no package
    neighbours: str = ""  # for a file in a package, its own folder, which goes last on sys.path


def locate(where: str) -> Location:
    """`where` is the part of a call before the colon. The current folder holds the inputs."""
    root = os.getcwd()
    if not where.endswith(".py"):
        has_source_folder = os.path.isdir(f"src/{where.partition('.')[0]}")
        return Location(f"{root}/src" if has_source_folder else root, where)
    path = os.path.normpath(f"{root}/{where}")
    folder, name = os.path.split(path[: -len(".py")])
    names = [name]
    while folder != root and os.path.exists(f"{folder}/__init__.py"):
        folder, name = os.path.split(folder)
        names.insert(0, name)
    if len(names) == 1 or any("." in name for name in names):
        return Location(os.path.dirname(path), names[-1], script=path)
    return Location(folder, ".".join(names).removesuffix(".__init__"), neighbours=os.path.dirname(path))


def extend_path(location: Location) -> None:
    if location.folder not in sys.path:
        sys.path.insert(0, location.folder)
    if location.neighbours and location.neighbours not in sys.path:
        sys.path.append(location.neighbours)


def load(location: Location) -> ModuleType:
    extend_path(location)
    return load_module(location.script) if location.script else import_module(location.name)


def load_module(path: str, source: bytes | None = None) -> ModuleType:
    """Import a file whose neighbours are importable too, as they are for a script."""
    name = os.path.splitext(os.path.basename(path))[0]
    path = os.path.abspath(path)
    if os.path.dirname(path) not in sys.path:
        sys.path.insert(0, os.path.dirname(path))
    loader = SourceFileLoader(name, path)
    return run_module(name, path, loader.source_to_code(source or loader.get_data(path), path))


def run_module(name: str, path: str, code: CodeType) -> ModuleType:
    module = ModuleType(name)
    module.__file__ = path
    sys.modules.setdefault(name, module)
    try:
        exec(code, module.__dict__)
    except BaseException:
        if sys.modules[name] is module:
            del sys.modules[name]
        raise
    return module


def importable(folder: str) -> list[str]:
    """The names of the modules and packages in a folder."""
    names = os.listdir(folder)
    packages = [name for name in names if "." not in name and os.path.exists(f"{folder}/{name}/__init__.py")]
    return packages + [name[: -len(".py")] for name in names if name.endswith(".py")]


def remove_modules(top_names: Collection[str]) -> dict[str, ModuleType]:
    """Take these, and all that is inside them, out of sys.modules."""
    names = [name for name in sys.modules if name.partition(".")[0] in top_names]
    return {name: sys.modules.pop(name) for name in names}


class SharedModules:
    """The modules of a step's `reuse` stages, which share one interpreter."""

    def __init__(self, wheres: Iterable[str]) -> None:
        self._root = os.getcwd()
        sys.path.insert(0, self._root)
        self._folders = {where: locate(where).folder for where in wheres}
        names = Counter(name for folder in set(self._folders.values()) for name in importable(folder))
        self.shared_names = {name for name, count in names.items() if count > 1}  # by modules in different folders
        self.loaded: dict[str, ModuleType] = {}
        self._set_aside: dict[str, dict[str, ModuleType]] = {}  # by folder
        self._current = ""

    def turn_to(self, where: str) -> None:
        """Make each shared name stand for this file's neighbour."""
        folder = self._folders[where]
        if folder != self._current:
            self._set_aside[self._current] = remove_modules(self.shared_names)
            sys.modules.update(self._set_aside.pop(folder, {}))
            sys.path[:] = [folder, *(path for path in sys.path if path != folder)]
            self._current = folder

    def has_imported(self, paths: Collection[str]) -> bool:
        return not {os.path.abspath(path) for path in paths}.isdisjoint(file for _, file in self._files())

    def forget(self) -> None:
        """Drop all of the user's modules."""
        invalidate_caches()
        for name, file in self._files():
            if file.startswith(f"{self._root}/"):
                sys.modules.pop(name, None)
        remove_modules({where.partition(".")[0] for where in self.loaded if not where.endswith(".py")})
        self.loaded, self._set_aside = {}, {}

    def _files(self) -> list[tuple[str, str]]:
        modules = [*sys.modules.items(), *(each for aside in self._set_aside.values() for each in aside.items())]
        return [(name, vars(module).get("__file__") or "") for name, module in modules if type(module) is ModuleType]
