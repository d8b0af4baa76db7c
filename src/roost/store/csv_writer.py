"""Writing rows of values as CSV."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import BinaryIO

from roost.common.values import NULL

Rows = Iterable[Mapping[str, str]]

_NEEDS_QUOTES = re.compile(r'[",\r\n]').search


def batches(rows: Rows) -> Iterator[list[Mapping[str, str]]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, 500)):
        yield batch


def write_rows(names: Sequence[str], rows: Rows, out: BinaryIO) -> None:
    # Not the csv module: with "\n" ending lines, it leaves a lone "\r" unquoted before Python 3.13.
    def line(cells: Sequence[str]) -> str:
        if _NEEDS_QUOTES("".join(cells)):
            cells = ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES(cell) else cell for cell in cells]
        return ",".join(cells) or ('""' if cells else "")  # readers skip blank lines

    out.write(f"{line(names)}\n".encode())
    for batch in batches(rows):
        lines = [line(["" if (value := row.get(name, NULL)) == NULL else value[1:] for name in names]) for row in batch]
        out.write(("\n".join(lines) + "\n").encode(errors="surrogateescape"))  # file names keep their bytes
