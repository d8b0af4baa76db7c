"""Values that keep their spelling, and records of them.

A value is a one-letter tag and then the text as typed: ``i4``, ``f1.10``, ``btrue``, ``s007``, or ``j`` and JSON
for anything else. A record is ``name=value`` fields joined by NUL, which no name or text can hold. A point is a
record sorted by name, so one string identifies it; a task's columns are a record too. Strings keep a million
tasks small, and pass through messages and the journal untouched.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

SEPARATOR = "\0"

INTEGER = r"[+-]?[0-9]{1,4000}"  # Python refuses to read much longer ones
FLOAT = r"[+-]?(?i:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)"

_INTEGER = re.compile(INTEGER)
_FLOAT = re.compile(FLOAT, re.ASCII)
_VARIABLE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)


class Spelt(float):
    """A float that remembers how it was typed or printed."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text.replace("_", "")


def is_true(text: str) -> bool:
    """Spreadsheets and pandas spell it with capitals."""
    return text.lower() == "true"


_READERS: dict[str, Callable[[str], Any]] = {"i": int, "f": float, "s": str, "b": is_true, "j": json.loads}


def value_of(thing: Any) -> str:
    """The value for a Python object. Raises TypeError if JSON can't hold it."""
    if isinstance(thing, bool):
        return "btrue" if thing else "bfalse"
    if isinstance(thing, int):
        return f"i{int(thing)}"
    if isinstance(thing, float):
        return f"f{float(thing)!r}"
    if isinstance(thing, str) and SEPARATOR not in thing:
        return "s" + thing
    if hasattr(thing, "tolist"):  # NumPy's scalars and arrays
        return value_of(thing.tolist())
    return "j" + json.dumps(thing, default=json_form)


def json_form(thing: Any) -> Any:
    """For the `default` of `json.dumps`."""
    if not hasattr(thing, "tolist"):
        raise TypeError(f"a value of type {type(thing).__name__} can't be stored; use numbers, text, lists or dicts")
    return thing.tolist()


def printed_number(text: str) -> str | None:
    """The value for a number as a program prints it, or None if it isn't one."""
    if _INTEGER.fullmatch(text):
        return "i" + text
    return "f" + text if _FLOAT.fullmatch(text) else None


def python_of(value: str) -> Any:
    return _READERS[value[0]](value[1:])


def record_of(values: Mapping[str, str]) -> str:
    return SEPARATOR.join([f"{name}={value}" for name, value in values.items()])


def point_of(values: Mapping[str, str]) -> str:
    return SEPARATOR.join([f"{name}={values[name]}" for name in sorted(values)])


def values_in(record: str) -> dict[str, str]:
    values = {}
    if record:
        for field in record.split(SEPARATOR):
            name, _, values[name] = field.partition("=")
    return values


def texts_in(record: str) -> dict[str, str]:
    """What a shell stage sees."""
    return {name: value[1:] for name, value in values_in(record).items()}


def objects_in(record: str) -> dict[str, Any]:
    """What a Python function sees."""
    return {name: _READERS[value[0]](value[1:]) for name, value in values_in(record).items()}


def names_used(template: str) -> list[str]:
    """The ``$name`` and ``${name}`` references in a path, a host or an ``env`` value."""
    return [bare or braced for dollar, bare, braced in _VARIABLE.findall(template) if not dollar]


def expand(template: str, texts: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Replace each ``$name`` by its quoted text, and ``$$`` by a dollar. Raises KeyError for an unknown name."""
    return _VARIABLE.sub(lambda found: found[1] or quote(texts[found[2] or found[3]]), template)
