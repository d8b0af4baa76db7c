"""Telling the user's own modules, which must travel with a function, from installed ones, which hosts must have."""

import dis
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import CodeType

import cloudpickle

from roost.runner.work.calls.recorder import Installed, module_paths


class Modules:
    def __init__(self) -> None:
        self._installed = Installed(os.devnull, "")

    def is_own(self, name: str) -> bool:
        """Of a module that has been imported."""
        if name == "__main__" or name in cloudpickle.list_registry_pickle_by_value():
            return True
        return self._are_own(name, module_paths(name))

    def own_files(self, imported: Iterable[str]) -> list[str]:
        """The files and packages that these `import` statements would load, however indirectly, bar installed ones."""
        found: list[str] = []
        names = sorted(imported)
        for name in names:
            paths = _paths_of(name)
            if self._are_own(name, paths):
                found += paths
                names += sorted({each for path in paths for each in _imports_under(Path(path))}.difference(names))
        return found

    def _are_own(self, name: str, paths: list[str]) -> bool:
        if name.partition(".")[0] == "roost" or any(map(self._installed.has_file, paths)):
            return False
        return any(path.endswith(".py") or os.path.isdir(path) for path in paths)


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def imports_in(code: CodeType, package: str) -> Iterator[str]:
    """The top-level names that its `import` statements load. A relative import loads from `package`."""
    for inner in codes_in(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for level, step in zip(steps, steps[2:], strict=False):
            if step.opname == "IMPORT_NAME" and (name := package if level.argval else step.argval):
                yield name.partition(".")[0]


def _imports_under(path: Path) -> Iterator[str]:
    for file in path.rglob("*.py") if path.is_dir() else [path]:
        with suppress(OSError, SyntaxError, ValueError):  # the task that imports it will say so
            yield from imports_in(compile(file.read_bytes(), file, "exec"), "")


def _paths_of(name: str) -> list[str]:
    """A package's folders, or a module's file."""
    if name in sys.stdlib_module_names:
        return []
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    return list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []
