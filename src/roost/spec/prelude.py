"""Running the Python in an experiment file: the prelude, `{ python = ... }` and `only_if`."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from roost.common.values import python_of
from roost.errors import suggestion
from roost.spec.snapshot import Snapshot
from roost.spec.source import Source

if TYPE_CHECKING:
    from roost.common.frozen_code import FrozenFinder

# The working folder and the import path belong to the whole process. Hold this to change them or to rely on them.
PROCESS_LOCK = threading.RLock()


class Prelude:
    """The names that an experiment's expressions see. The code runs once, when they are first needed."""

    def __init__(self, source: Source, folder: Path, code: str | None, variables: Mapping[str, str]) -> None:
        self._source = source
        self._folder = str(folder)
        self._code = code
        self._variables = dict(variables)
        self._names: dict[str, Any] | None = None
        self._modules: dict[str, ModuleType] = {}
        self._finder: FrozenFinder | None = None

    def freeze_imports(self, snapshot: Snapshot, filters: Iterable[str]) -> None:
        """Keep the modules that it may import as they are now, since a filter may be used late in the run."""
        from roost.common.frozen_code import FrozenFinder
        from roost.spec.nearby_code import nearby_code

        text = "\n".join([self._code or "", *filters, *(value[1:] for value in self._variables.values())])
        self._finder = FrozenFinder(snapshot.remember("spec.code", lambda: nearby_code(text, [self._folder])))

    def names(self) -> dict[str, Any]:
        with PROCESS_LOCK:
            if self._names is None:
                names = {"__name__": "prelude"} | {name: python_of(value) for name, value in self._variables.items()}
                if self._code:
                    self._run(self._code, names)
                self._names = names
            return self._names

    def _run(self, code: str, names: dict[str, Any]) -> None:
        import textwrap

        try:
            with self.surroundings():
                exec(compile(textwrap.dedent(code), "<prelude>", "exec", dont_inherit=True), names)
        except (Exception, SystemExit) as error:
            raise self._source.error("prelude", f"{described(error, names)}{_prelude_line(error, code)}") from None

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        """Inside, paths and imports start at the experiment's folder, and prints don't mix with roost's output."""
        with PROCESS_LOCK, contextlib.chdir(self._folder), contextlib.redirect_stdout(sys.stderr):
            before = set(sys.modules)
            sys.modules.update({name: module for name, module in self._modules.items() if name not in before})
            sys.path.insert(0, self._folder)
            sys.path_importer_cache.pop(self._folder, None)
            # A new __pycache__ would change the contents of an input folder.
            bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            try:
                with self._finder.installed() if self._finder else contextlib.nullcontext():
                    yield
            finally:
                sys.dont_write_bytecode = bytecode
                with contextlib.suppress(ValueError):
                    sys.path.remove(self._folder)
                # Another experiment may have its own helpers.py, and the next load should see an edited one.
                for name in [name for name in set(sys.modules) - before if self._is_local(name)]:
                    self._modules[name] = sys.modules.pop(name)

    def _is_local(self, name: str) -> bool:
        top = name.partition(".")[0]
        spec = getattr(sys.modules.get(top), "__spec__", None)
        if self._finder and self._finder.has_loaded(spec):
            return True
        places = [getattr(spec, "origin", None), *(getattr(spec, "submodule_search_locations", None) or ())]
        stem = os.path.join(self._folder, top)
        return stem in places or f"{stem}.py" in places


def described(error: BaseException, names: Mapping[str, Any]) -> str:
    """A Python error as a sentence with a mend."""
    if isinstance(error, NameError) and error.name:
        return undefined(error.name, names)
    detail = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {detail.rstrip('.')}. Mend the Python."


def undefined(name: str, names: Mapping[str, Any]) -> str:
    known = [known for known in names if not known.startswith("_")]
    mend = "Define or import it in the prelude, or put quotes round it if it is text."
    return f"the name {name!r} is not defined. {mend} {suggestion(name, known) if known else ''}".rstrip()


def _prelude_line(error: BaseException, code: str) -> str:
    import traceback

    numbers = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<prelude>"]
    if isinstance(error, SyntaxError) and error.filename == "<prelude>":
        numbers.append(error.lineno)
    lines = code.split("\n")
    number = min(numbers[-1] or 1, len(lines)) if numbers else 1
    return f"\n    line {number} of the prelude: {lines[number - 1].strip()}"
