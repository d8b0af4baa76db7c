"""Checking the rows of a table of files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from roost.errors import RoostError
from roost.store.catalog import Replica

REQUIRED = ("host", "path")
COLUMNS = (*REQUIRED, "size", "name", "url")


class BadRow(RoostError):
    """Raised while the row is the latest one read, so that a caller can name its line instead."""

    def __init__(self, number: int, problem: str) -> None:
        super().__init__(f"Row {number}: {problem}")
        self.problem = problem


def columns_of(header: Sequence[str], label: str) -> list[str]:
    """The header as `Catalog.add` spells it. Databases often export theirs in capitals."""
    columns = [name.lower() for name in header]
    for name in COLUMNS:
        if columns.count(name) > 1:
            raise RoostError(f"{label}: two columns are called {name!r}. Rename one.")
        if name in REQUIRED and name not in columns:
            raise RoostError(
                f"{label}: no column is called {name!r}; the first line names {', '.join(header)}. "
                "Add or rename a column, or delete any title above the header."
            )
    return columns


def replicas_in(rows: Iterable[Mapping[str, Any]]) -> Iterator[Replica]:
    for number, row in enumerate(rows, 1):
        host, path, size = str(row.get("host") or "").strip(), str(row.get("path") or ""), row.get("size")
        if not host or not path:
            raise BadRow(number, f"the {'path' if host else 'host'} is empty. Every row needs a host and a path.")
        if path[0] != "/" or "\0" in path:
            raise BadRow(number, f"{path!r} isn't an absolute path. Give the whole path on {host}.")
        name = str(row.get("name") or path)
        if "\0" in name:
            raise BadRow(number, f"the name {name!r} holds a NUL character. Remove it.")
        yield Replica(name, host, path, _size(size, number), None, row.get("url") or None)


def _size(cell: object, number: int) -> int | None:
    if cell is None or cell == "":
        return None
    # Tables that went through pandas with a size missing have "12.0".
    digits = str(cell).strip().removesuffix(".0")
    if not digits.isdecimal() or len(digits) > 18:
        raise BadRow(number, f"the size {cell!r} isn't a number of bytes. Use plain digits, or leave it out.")
    return int(digits)
