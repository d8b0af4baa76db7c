"""Turning what a stage prints or returns into columns."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from roost.common.failure import COLUMNS, Failure
from roost.common.values import SEPARATOR, Spelt, printed_number, value_of


def printed_columns(names: Sequence[str] | str, line: str) -> dict[str, str]:
    if names == "json":
        try:
            found = json.loads(line, parse_float=Spelt)
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            raise _misfit("a JSON object", line)
        return returned_columns(found)
    fields = [field for part in line.split(",") for field in part.split() or [""]]
    values = [value for field in fields if (value := printed_number(field))]
    if not len(values) == len(fields) == len(names):
        raise _misfit(f"{len(names)} number{'s' * (len(names) > 1)} ({', '.join(names)})", line)
    return dict(zip(names, values))


def _misfit(wanted: str, line: str) -> Failure:
    found = f"is {line[:200]!r}" if line else "is missing: it printed nothing"
    return Failure(COLUMNS, f"its last line should be {wanted}, but {found}")


def returned_columns(result: Any) -> dict[str, str]:
    if result is None:
        return {}
    items = result.items() if isinstance(result, (dict, Mapping)) else (("value", result),)
    columns = {}
    for name, thing in items:
        if not isinstance(name, str) or not name or name[0] == "_" or "=" in name or SEPARATOR in name:
            raise Failure(COLUMNS, f"{name!r} can't name a column: use text without '=' or a leading underscore")
        try:
            columns[name] = "f" + thing.text if type(thing) is Spelt else value_of(thing)
            (name + columns[name]).encode(errors="surrogateescape")  # no table can hold half of a surrogate pair
        except (TypeError, ValueError, RecursionError) as error:
            raise Failure(COLUMNS, f"column {name!r}: {error}") from None
    return columns
