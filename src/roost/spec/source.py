"""Where an experiment came from, so that a message can point into it."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from roost.errors import RoostError

KeyPath = tuple[str | int, ...]
Key = str | Sequence[str | int]  # dotted, or in parts; a number is a place in a list, from 0


class Invalid(Exception):
    """A fault at a key, found by code that doesn't know the file. Loading turns it into a RoostError."""

    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.path = path
        self.problem = problem


class Source:
    def __init__(self, data: dict[str, Any], label: str, path: Path | None = None, text: str | None = None) -> None:
        self.data = data  # as parsed, before any check
        self.label = label  # the path as the user typed it
        self.path = path  # absolute
        self.text = text

    def error(self, keypath: Key, problem: str) -> RoostError:
        return RoostError(self.message(keypath, problem))

    def step_error(self, step: str, key: Key, problem: str) -> RoostError:
        return RoostError(self.step_message(step, key, problem))

    def message(self, keypath: Key, problem: str, note: str = "") -> str:
        path = _parts(keypath)
        line = next((self._lines[path[:end]] for end in range(len(path), 0, -1) if path[:end] in self._lines), None)
        place = f"{self.label}:{line}" if line else self.label
        return f"{place}: {dotted(path)}{note}: {problem}" if path else f"{place}: {problem}"

    def step_message(self, step: str, key: Key, problem: str) -> str:
        path = self.origin(step, key)
        return self.message(path, problem, f" (for step {step})" if path[0] == "defaults" else "")

    def origin(self, step: str, key: Key) -> KeyPath:
        """Where a step's key was written: in the step, or in [defaults]."""
        path = _parts(key)
        setting = path[:2] if path[:1] in (("env",), ("condor",)) else path[:1]
        if self._written("steps", step, *setting) is None and self._written("defaults", *setting) is not None:
            return ("defaults", *path)
        return ("steps", step, *path)

    def item(self, step: str, key: str, text: str) -> KeyPath:
        """The key for one text in a step's list, or for the list if the text was added or rewritten."""
        items = self._written(*self.origin(step, key))
        return (key, items.index(text)) if isinstance(items, list) and text in items else (key,)

    def stage(self, step: str, index: int, *rest: str) -> KeyPath:
        """The key for one of a step's stages, or for something in it, however `run` was written."""
        run = self._written(*self.origin(step, "run"))
        path, stage = (("run", index), run[index]) if isinstance(run, list) else (("run",), run)
        return (*path, *rest) if isinstance(stage, dict) else path

    def _written(self, *path: str | int) -> Any:
        value: Any = self.data
        for part in path:
            value = value.get(part) if isinstance(value, dict) else None
        return value

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        from roost.spec.lines import key_lines

        return key_lines(self.text or "")


def _parts(key: Key) -> KeyPath:
    return tuple(filter(None, key.split("."))) if isinstance(key, str) else tuple(key)


def dotted(path: KeyPath) -> str:
    """A key as TOML spells it. List items count from 1, as stages do."""
    text = ""
    for part in path:
        if isinstance(part, int):
            text += f"[{part + 1}]"
        else:
            text += "." + (part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else json.dumps(part, ensure_ascii=False))
    return text[1:]
