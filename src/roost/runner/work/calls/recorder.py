"""Noting what a call imports and compiles, so that its fork server can spare the next call that work."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from roost.runner.work.calls.exchange import Compiled, Variables


class Installed:
    """Tells installed libraries from the user's own code, which includes editable installs and most of PYTHONPATH."""

    def __init__(self, scratch: str, called_package: str) -> None:
        standard = os.path.dirname(os.__file__)
        paths = [path for path in sys.path if os.path.isabs(path) and not f"{path}/".startswith(f"{scratch}/")]
        self._folders = tuple(f"{path}/" for path in paths if path.startswith(standard) or _holds_packages(path))
        self._called_package = called_package

    def has_file(self, path: str) -> bool:
        return path.startswith(self._folders)

    def has_module(self, name: str) -> bool:
        if name.partition(".")[0] == self._called_package:
            return False
        paths = module_paths(name)
        return all(map(self.has_file, paths)) if paths else name in sys.builtin_module_names


def module_paths(name: str) -> list[str]:
    """Its file, or a namespace package's folders. Found without waking a module that loads lazily."""
    try:
        attributes = object.__getattribute__(sys.modules[name], "__dict__")
    except (KeyError, AttributeError):
        return []
    if isinstance(file := attributes.get("__file__"), str):
        return [file]
    return list(getattr(attributes.get("__spec__"), "submodule_search_locations", None) or ())


def _holds_packages(folder: str) -> bool:
    if folder.endswith(("/site-packages", "/dist-packages")):
        return True
    return os.path.isdir(folder) and any(name.endswith(".dist-info") for name in os.listdir(folder))


class Recorder:
    """Installed once in the server. It records only in a fork, between `start` and `stop`."""

    def __init__(self, installed: Installed) -> None:
        self.cache: Compiled = {}
        self.compiled: Compiled = {}
        self._imports: dict[str, Variables | None] = {}  # None: under settings that may differ from task to task
        self.is_steady = False  # what runs now does the same in every task
        self._settings: Variables | None = {}
        self._installed = installed
        self._is_recording = False
        self._putenv, self._unsetenv, self._compile = os.putenv, os.unsetenv, SourceFileLoader.source_to_code
        os.putenv, os.unsetenv = self._set_variable, self._unset_variable  # os.environ calls these
        SourceFileLoader.source_to_code = lambda *given, **options: self._code(*given, **options)  # type: ignore[method-assign]
        sys.meta_path.insert(0, self)

    def start(self, is_steady: bool) -> None:
        self._is_recording, self.is_steady = True, is_steady

    def stop(self) -> None:
        self._is_recording = False

    def sorted_imports(self) -> tuple[dict[str, Variables], list[str], list[str]]:
        """The libraries that can be kept, those that can't, and the user's own modules."""
        libraries, unfit, own = {}, [], []
        for name, settings in self._imports.items():
            if not self._installed.has_module(name):
                own.append(name)
            elif settings is None:
                unfit.append(name)
            else:
                libraries[name] = settings
        return libraries, unfit, own

    def find_spec(self, name: str, *_: object) -> None:
        if self._is_recording:
            self._imports.setdefault(name, self._settings)

    def _set_variable(self, name: Any, value: Any) -> None:
        self._putenv(name, value)
        self._note_setting(os.fsdecode(name), os.fsdecode(value))

    def _unset_variable(self, name: Any) -> None:
        self._unsetenv(name)
        self._note_setting(os.fsdecode(name), None)

    def _note_setting(self, name: str, value: str | None) -> None:
        """A library may read a variable such as OMP_NUM_THREADS only when it is imported."""
        if self._is_recording and self._settings is not None and not self._is_importing_a_library():
            self._settings = {**self._settings, name: value} if self.is_steady else None

    def _is_importing_a_library(self) -> bool:
        frame: FrameType | None = sys._getframe()
        while frame:
            if frame.f_code.co_name == "<module>" and self._installed.has_file(frame.f_code.co_filename):
                return True
            frame = frame.f_back
        return False

    def _code(self, loader: SourceFileLoader, data: Any, path: Any, *more: Any, **options: Any) -> CodeType:
        if not options and path in self.cache and self.cache[path][0] == data:
            return self.cache[path][1]
        code: CodeType = self._compile(loader, data, path, *more, **options)
        if self._is_recording and not options and type(data) is bytes and type(path) is str:
            self.compiled[path] = (data, code)
        return code
