"""Checking the rows of a table of files."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from roost.errors import RoostError
from roost.spec.tables.grid import GAPS
from roost.spec.tables.model import Reading
from roost.store.catalog import Catalog, Replica

_MOST_DIGITS = 18  # SQLite's integers have 64 bits
REQUIRED = ("host", "path")
COLUMNS = (*REQUIRED, "size", "name", "url")


class BadRow(RoostError):
    """Has the row's number, from 1, so that a caller can name its line instead."""

    def __init__(self, number: int, problem: str) -> None:
        super().__init__(f"Row {number}: {problem}")
        self.number = number
        self.problem = problem


def columns_of(header: Sequence[str], reading: Reading) -> list[str]:
    """The header as `replicas_in` spells it. Databases often export theirs in capitals."""
    columns = [name.lower() for name in header]
    for name in COLUMNS:
        if columns.count(name) > 1:
            raise reading.error(0, f"two columns are called {name!r}. Rename one.")
        if name in REQUIRED and name not in columns:
            raise reading.error(
                0,
                f"no column is called {name!r}; the header names {', '.join(header)}.",
                f"Add it, or use {reading.key('rename', {header[0]: name})}, {reading.key('header', 2)} "
                f"or {reading.key('names', REQUIRED)}.",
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
    text = str(cell).strip()
    if text.isdecimal() and len(text) <= _MOST_DIGITS:
        return int(text)
    if text in GAPS:
        return None
    # Programs that hold sizes as floats write 12.0 or 1.200E+03. A bare 1.200 may have a thousands separator.
    if re.fullmatch(r"[0-9]+(\.0{1,2}|\.0{4,}|(\.[0-9]*)?[eE]\+?[0-9]{1,2})", text):
        size = Decimal(text)
        if size == int(size) and size < 10**_MOST_DIGITS:
            return int(size)
    raise BadRow(number, f"the size {cell!r} isn't a number of bytes. Use plain digits, or leave it out.")


def add_rows(catalog: Catalog, name: str, rows: Iterable[Mapping[str, Any]]) -> int:
    """Each row has `host`, `path` and perhaps `size`, `name` and `url`. Returns the change in the file count."""
    return catalog.add(name, replicas_in(rows))
