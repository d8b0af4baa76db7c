"""Values that keep their spelling, and records of them.

A value is a one-letter tag and then the text as typed: ``i4``, ``f1.10``, ``btrue``, ``s007``, ``nNA`` for a
missing value, or ``j`` and JSON for anything else. A record is ``name=value`` fields joined by NUL, which no name or
text can hold. A point is a record sorted by name, so one string identifies it; a task's columns are a record too.
Strings keep a million tasks small, and pass through messages and the journal untouched.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

SEPARATOR = "\0"
MISSING = "n"  # the tag, and so also the value of a gap in which nothing was typed
NULL = "jnull"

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


_READERS: dict[str, Callable[[str], Any]] = {
    "i": int,
    "f": float,
    "s": str,
    "b": is_true,
    "j": json.loads,
    MISSING: lambda text: None,
}
_JSON_SCALARS = frozenset([type(None), bool, int, float, str, Spelt])


def is_none(value: str) -> bool:
    """Whether Python sees None."""
    return value[0] == MISSING or value == NULL


def value_of(thing: Any) -> str:
    """The value for a Python object. Raises TypeError if it can't be stored without loss."""
    if type(thing) is int:
        return f"i{thing}"
    if isinstance(thing, bool):
        return "btrue" if thing else "bfalse"
    if isinstance(thing, int):
        return f"i{int(thing)}"
    if isinstance(thing, float):
        return f"f{float(thing)!r}"
    if isinstance(thing, str) and SEPARATOR not in thing:
        return "s" + thing
    plain = json_form(thing)
    if plain is thing or isinstance(plain, (list, dict)):
        return "j" + json.dumps(plain)
    return value_of(plain)


def json_form(thing: Any) -> Any:
    """The object as JSON's types, with its names and dates kept. Raises TypeError if it has no such form."""
    if thing is None or isinstance(thing, (str, int, float)):
        return thing
    items = named_items(thing)
    if items is not None:
        return _json_object(items)
    if isinstance(thing, (list, tuple)):
        return list(thing) if _JSON_SCALARS.issuperset(map(type, thing)) else [json_form(item) for item in thing]
    if type(thing).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    dtype = getattr(thing, "dtype", None)
    kind = getattr(dtype, "kind", "")
    # NumPy's tolist() would turn a time into a bare count, and drop the names of a record's fields.
    if kind == "m" or type(thing).__name__ in ("timedelta", "Timedelta"):
        raise TypeError("a timedelta can't be stored with its unit; use a number of seconds")
    if kind == "M" or getattr(dtype, "names", None):
        if thing.ndim:
            return [json_form(item) for item in thing]
        if kind == "M":
            return None if str(thing) == "NaT" else str(thing)
        return _json_object([(name, thing[name]) for name in thing.dtype.names])
    if hasattr(thing, "isoformat"):
        return thing.isoformat()
    if hasattr(thing, "tolist") and type(listed := thing.tolist()) is not type(thing):
        return json_form(listed)
    raise TypeError(f"a value of type {type(thing).__name__} can't be stored; use numbers, text, lists or dicts")


def named_items(thing: Any) -> list[tuple[Any, Any]] | None:
    """The names and values of a mapping, a named tuple, or a Series whose index does more than count."""
    if isinstance(thing, (dict, Mapping)):
        return list(thing.items())
    if isinstance(thing, tuple) and hasattr(thing, "_fields"):
        return list(zip(thing._fields, thing))
    is_series = hasattr(thing, "tolist") and hasattr(thing, "items") and hasattr(thing, "index")
    if is_series and list(thing.index) != list(range(len(thing))):
        return list(thing.items())
    return None


def _json_object(items: list[tuple[Any, Any]]) -> dict[str, Any]:
    found = {}
    for key, item in items:
        name = json_form(key)
        if isinstance(name, (list, dict)):
            raise TypeError(f"a key of type {type(key).__name__} can't be stored; use text")
        name = name if isinstance(name, str) else json.dumps(name)
        if name in found:
            raise TypeError(f"two of its keys are spelt {name!r}")
        found[name] = json_form(item)
    return found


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
    objects = {}
    if record:
        for field in record.split(SEPARATOR):
            name, _, value = field.partition("=")
            objects[name] = _READERS[value[0]](value[1:])
    return objects


def names_used(template: str) -> list[str]:
    """The ``$name`` and ``${name}`` references in a path, a host or an ``env`` value."""
    return [bare or braced for dollar, bare, braced in _VARIABLE.findall(template) if not dollar]


def expand(template: str, texts: Mapping[str, str], quote: Callable[[str], str] = str) -> str:
    """Replace each ``$name`` by its quoted text, and ``$$`` by a dollar. Raises KeyError for an unknown name."""
    if "$" not in template:
        return template
    return _VARIABLE.sub(lambda found: found[1] or quote(texts[found[2] or found[3]]), template)
