"""The process of a Python proposer. It reads lines of JSON: a `Setup`, and then each round's new rows.

It answers each round with a line that holds its points, and the files that it has loaded.
"""

from __future__ import annotations

import json
import os
import site
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from roost.common.frozen_code import FrozenFinder, Sources, loaded_digest, path_for_record
from roost.common.values import json_form
from roost.runner.work.calls.modules import load_module


class Setup(NamedTuple):
    path: str  # of the proposer's file
    frozen_path: str  # of its copy
    function: str
    sources: Sources  # of the modules that it may import
    ignored: list[str]  # folders whose files change as the step runs


class Loads:
    """The user's code that this process has loaded, and the files in the experiment's folder that it only reads."""

    def __init__(self, setup: Setup) -> None:
        self.digests: dict[str, str] = {}
        self._sources = setup.sources
        self._folder = os.getcwd()
        roost = __file__.rsplit("/", 3)[0]
        installed = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages(), roost]
        self._ignored = tuple(f"{folder}/" for folder in (*installed, *setup.ignored))
        self._seen = {setup.path}

    def on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if arguments[2] & (os.O_WRONLY | os.O_RDWR):  # its own notes, which would never look the same again
            self._seen.add(path)
            self.digests.pop(path_for_record(self._folder, path), None)
        elif "/__pycache__/" not in path and (path.endswith(".py") or path.startswith(f"{self._folder}/")):
            self.note(path)

    def note(self, path: str, sources: Sources | None = None) -> None:
        if path not in self._seen and not path.startswith(self._ignored):
            self._seen.add(path)
            self.digests[path_for_record(self._folder, path)] = loaded_digest(self._folder, path, sources or {})

    def note_frozen(self, path: str) -> None:
        self.note(path, self._sources)

    def note_modules(self) -> None:
        """Compiled modules are loaded without their source being opened."""
        for module in list(sys.modules.values()):
            if isinstance(path := getattr(module, "__dict__", {}).get("__file__"), str):
                self.note(os.path.abspath(path))


class Row(dict):  # type: ignore[type-arg]
    """A dict that says when any of its kind is changed, so that rows need not be copied for every round."""

    __slots__ = ()
    any_changed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _watched(method: Callable[..., Any]) -> Callable[..., Any]:
    def changing(*arguments: Any, **keywords: Any) -> Any:
        Row.any_changed = True
        return method(*arguments, **keywords)

    return changing


for _name in ("__setitem__", "__delitem__", "__ior__", "clear", "pop", "popitem", "setdefault", "update"):
    setattr(Row, _name, _watched(getattr(dict, _name)))


def main() -> None:
    questions, answers = open(os.dup(0), "rb"), open(os.dup(1), "w")  # noqa: SIM115 (they last as long as we do)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    setup = Setup(*json.loads(questions.readline()))
    with open(setup.frozen_path, "rb") as file:
        source = file.read()
    loads, modules_noted = Loads(setup), 0
    sys.addaudithook(loads.on_audit)
    with FrozenFinder(setup.sources, loads.note_frozen).installed():
        propose = getattr(load_module(setup.path, source), setup.function)
        rows: list[dict[str, Any]] = []
        copies: list[Row] = []
        for line in questions:
            rows += json.loads(line)
            if Row.any_changed:
                copies, Row.any_changed = [], False
            copies += map(Row, rows[len(copies) :])
            points = _as_list(propose(list(copies)))
            if len(sys.modules) != modules_noted:
                loads.note_modules()
                modules_noted = len(sys.modules)
            print(json.dumps([points, loads.digests], default=json_form), file=answers, flush=True)


def _as_list(points: Any) -> list[Any]:
    if points is None:
        return []
    return [points] if isinstance(points, Mapping) else list(points)
