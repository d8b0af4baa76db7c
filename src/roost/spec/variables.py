"""Vars: overrides, `{ python = ... }`, and the values passed to a nested experiment."""

import json
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from roost.common.values import expand, names_used, printed_number, python_of
from roost.errors import suggestion
from roost.spec.literals import inferred, shown, tagged
from roost.spec.prelude import Prelude, described
from roost.spec.snapshot import Snapshot
from roost.spec.source import Invalid, KeyPath, dotted

Given = str | dict[str, str]  # a tagged value, or {"python": expression}
_BARE_NAME = r"s\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})"


def overridden(given: Mapping[str, Given], overrides: Mapping[str, str]) -> dict[str, Given]:
    """A step's own vars go by STEP.NAME."""
    result = dict(given)
    for name, value in overrides.items():
        if name not in given:
            mend = suggestion(name, given) if given else "Add it under [vars]."
            raise Invalid(("vars",), f"there is no var {shown(name)} to set. {mend}")
        try:
            result[name] = _typed(value[1:], given[name]) if value.startswith("?") else value
        except ValueError as error:
            step, _, own = name.rpartition(".")
            raise Invalid(("steps", step, "vars", own) if step else ("vars", name), str(error)) from None
    return result


def _typed(text: str, original: Given) -> str:
    """A boolean stays one, as any text would be true. A number may give way to a word, but not to a misspelt number."""
    tag = original[0] if isinstance(original, str) else None
    as_text = tagged(text)
    if tag == "b":
        if text.lower() not in ("true", "false"):
            raise ValueError(f"this var is true or false, and {shown(text)} is neither. Set one of those.")
        return "b" + text.lower()
    if tag in ("i", "f") and inferred([text])[0][0] == "s" and not re.match(r"0\d+$", text):
        if number := printed_number(re.sub(r"(?<=\d)_(?=\d)", "", text)):
            return number
        if not re.search(r"[^\W\d_]", text):
            raise ValueError(f"this var is a number, and {shown(text)} is not. Write it like 1000 or 2.5.")
    if tag == "j" and original != "jnull":
        try:
            return tagged(json.loads(text if text.lstrip().startswith("[") else ""))
        except ValueError:
            raise ValueError(f'this var is a list, and {shown(text)} is not. Set it like [1, "two"].') from None
    return as_text if tag == "s" else inferred([text])[0]


class Computer:
    """Evaluates `{ python = ... }`. Each expression sees the vars that `known` has gained by then."""

    def __init__(self, python: Prelude, known: dict[str, str], snapshot: Snapshot) -> None:
        self._python = python
        self._known = known
        self._snapshot = snapshot
        self._scope: dict[str, Any] = {}
        self._converted = 0  # of the known vars

    def value_of(self, expression: str, path: KeyPath) -> str:
        return self._snapshot.remember(f"spec.python:{dotted(path)}", lambda: self._evaluate(expression, path))

    def _evaluate(self, expression: str, path: KeyPath) -> str:
        self._scope = self._scope or dict(self._python.names())
        fresh = list(islice(reversed(self._known), len(self._known) - self._converted))
        self._converted = len(self._known)
        named = self._known.keys() & re.findall(r"\w+", expression)  # an earlier one may have altered a list
        self._scope |= {name: python_of(self._known[name]) for name in (*fresh, *named)}
        try:
            with self._python.surroundings():
                result = eval(expression, self._scope)
        except (Exception, SystemExit) as error:
            raise Invalid(path, described(error, self._scope)) from None
        try:
            return tagged(result)
        except ValueError as error:
            raise Invalid(path, str(error)) from None


def like(value: Given, outer: Mapping[str, Given]) -> Given:
    """What gives a step's var its type: for a text that is just "$name", that var."""
    is_bare = isinstance(value, str) and re.fullmatch(_BARE_NAME, value, re.ASCII)
    return outer.get(names_used(str(value))[0], value) if is_bare else value


def passed_down(value: str, path: KeyPath, outer: Mapping[str, str]) -> str:
    """A text that is just "$name" takes the outer var's type too."""
    if value[0] != "s":
        return value
    used = names_used(value)
    for name in used:
        if name not in outer:
            mend = suggestion(name, outer) if outer else "Add it under [vars]."
            raise Invalid(path, f"${name} is not one of this file's vars. {mend} For a dollar sign, write $$.")
    if used and re.fullmatch(_BARE_NAME, value, re.ASCII):
        return outer[used[0]]
    return expand(value, {name: outer[name][1:] for name in used})
