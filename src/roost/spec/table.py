"""CSV, TSV and JSON Lines as people and spreadsheets save them. What could be read two ways is an error."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from roost.common.values import Spelt
from roost.errors import RoostError
from roost.spec.limits import MAX_POINTS, MAX_VALUE_BYTES
from roost.spec.literals import inferred, passable, shown, tagged
from roost.spec.text import not_utf8

_DELIMITERS = ",\t;|"
_PADDING = " \t\xa0"


class Table(NamedTuple):
    names: list[str]
    columns: list[list[str]]  # tagged values
    lines: list[int]  # where each row starts


class Rows:
    """A table's rows, each as wide as its header, to be read once. `line` is where the latest one starts."""

    header: list[str]

    def __init__(self, label: str) -> None:
        self.label = label
        self.line = 1

    def __iter__(self) -> Iterator[list[str]]:
        raise NotImplementedError

    def error(self, problem: str) -> RoostError:
        return RoostError(f"{self.label}:{self.line}: {problem}")


def read_rows(text: str, label: str) -> tuple[list[str], Rows]:
    """The header and the rows, as text. Blank rows, empty unnamed columns and unquoted padding are dropped."""
    rows = _open(text, label)
    if isinstance(rows, _JsonLines):
        rows.header = list({name: None for row in rows.objects() for name in row})
    return rows.header, rows


def read_header(text: str, label: str) -> tuple[list[str], int]:
    """The names that `read_table` would find, and their line."""
    rows = _open(text, label)
    return rows.header, rows.line


def read_table(text: str, label: str) -> Table:
    """A table of parameters, with its values typed."""
    rows = _open(text, label)
    cells: list[str] = []  # flat, since a million small lists would keep the garbage collector busy
    lines: list[int] = []
    for row in rows.values() if isinstance(rows, _JsonLines) else rows:
        cells += row
        lines.append(rows.line)
        if len(lines) > MAX_POINTS:
            raise rows.error(f"the table has more than the limit of {MAX_POINTS:,} rows. Split it.")
    width = len(rows.header)
    columns = [cells[start::width] for start in range(width)]
    del cells
    if isinstance(rows, _Delimited):
        if (
            len(lines) > 2
            and re.fullmatch(r"(?i)(grand )?(totals?|sum):?", columns[0][-1])
            and any(map(_adds_up, columns))
        ):
            rows.line = lines[-1]
            raise rows.error("this looks like a row of totals. Delete it; if it is a point, move it up.")
        for index in range(width):  # one at a time, so that each frees its cells
            columns[index] = rows.typed(columns[index], lines)
    return Table(rows.header, columns, lines)


def _adds_up(cells: Sequence[str]) -> bool:
    try:
        *parts, total = map(float, cells)
    except ValueError:
        return False
    return total != 0 and math.isclose(sum(parts), total, rel_tol=1e-4)


def _open(text: str, label: str) -> _Delimited | _JsonLines:
    if "\0" in text:
        raise not_utf8(label, text.count("\n", 0, text.index("\0")) + 1)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    is_json = re.match(r"\s*(\[\s*)?\{", text) or label.lower().endswith((".jsonl", ".ndjson"))
    return _JsonLines(text, label) if is_json else _Delimited(text, label)


class _Delimited(Rows):
    def __init__(self, text: str, label: str) -> None:
        super().__init__(label)
        if hint := re.match(r'"?sep=(.)"?\n', text):  # Excel's way to name the delimiter
            text = text[hint.end() - 1 :]
        filled = (line[0] for line in re.finditer(r".+", text) if re.search(r'[^\s",;|]', line[0]))
        first, second = (re.sub(r'"[^"]*"', "", next(filled, "")) for _ in range(2))
        self.delimiter = hint[1] if hint else max(_DELIMITERS, key=first.count)
        if label.lower().endswith(".tsv") and self.delimiter not in first and not hint:
            self.delimiter = "\t"
        self._records = self._read(_unpadded(text, self.delimiter))
        self._names = [name.strip() for name in next(self._records, [])]
        self._header_line = self.line
        self.header = [name for name in self._names if name]
        if not self.header:
            raise self.error("the table is empty. Its first line should name the columns.")
        if len(set(self.header)) < len(self.header):
            twice = next(name for name in self.header if self.header.count(name) > 1)
            raise self.error(f"two columns are named {shown(twice)}. Rename one.")
        if len(self._names) == 1 and ("\t" in second.strip() or re.fullmatch(r"[\w ]+(;[\w ]*)+", second)):
            raise self.error(
                f"{shown(self.header[0])} is either a title or the name of the only column. Delete a title; "
                "otherwise put quotes round the values that hold tabs or semicolons."
            )

    def _read(self, text: str) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(text), delimiter=self.delimiter, strict=True)
        try:
            for cells in reader:
                if any(cells):
                    yield cells
                self.line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(
                f"a quote isn't closed at the end of its cell, or a cell is too long ({error}). "
                'Inside quotes, double each quote: "5"" nail".'
            ) from None

    def __iter__(self) -> Iterator[list[str]]:
        header = self.header
        width = len(header) if header == self._names else -1
        for cells in self._records:
            if len(cells) != width:
                cells = self._fitted(cells)
            if cells[-1] == header[-1] and width != 1 and [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
                raise self.error("the header is repeated here. Delete this line.")
            yield cells

    def _fitted(self, cells: list[str]) -> list[str]:
        """The named cells of a row, if it has them all and nothing else."""
        kept = [cell for name, cell in zip(self._names, cells, strict=False) if name]
        header = f"the header on line {self._header_line} names {len(self.header)}"
        if len(kept) < len(self.header):
            raise self.error(
                f"this row has {len(kept)} of its columns, but {header}. "
                "Add the missing cells, or delete the line if it is a note."
            )
        for index, cell in enumerate(cells):
            if cell and not (index < len(self._names) and self._names[index]):
                raise self.error(
                    f"{shown(cell)} is in column {index + 1}, which has no name: {header}. "
                    f"If line {self._header_line} is a title, delete it. Otherwise name the column, "
                    f"or put quotes round a value that holds {shown(self.delimiter)}."
                )
        return kept

    def typed(self, cells: Sequence[str], lines: Sequence[int]) -> list[str]:
        values = inferred(cells)
        if not values or values[0][0] != "s":
            return values
        longest = max(cells, key=len)
        if len(longest) * 4 > MAX_VALUE_BYTES:
            for self.line, cell in zip(lines, cells, strict=True):
                try:
                    passable(cell)
                except ValueError as error:
                    raise self.error(str(error)) from None
        # Where a comma needs no quotes, nothing says whether 0,5 is a number or text.
        numeric = re.compile(r"[+-]?[0-9][0-9.]*(,[0-9]+)?([eE][+-]?[0-9]+)?|").fullmatch
        if self.delimiter != "," and all(map(numeric, cells)):
            for line, cell in zip(lines, cells, strict=True):
                if "," in cell:
                    self.line = line
                    raise self.error(
                        f"{shown(cell)} could be a number with a decimal comma, one with a thousands separator, or "
                        "text. Write numbers like 1234.5; for text, use a comma-separated file and quote the cell."
                    )
        return values


def _unpadded(text: str, delimiter: str) -> str:
    """The text without the blanks round its cells. The csv module can't tell those from blanks inside quotes."""
    blanks = _PADDING.replace(delimiter, "")
    edges = delimiter + "\n"
    padded = any(blank + edge in text or edge + blank in text for blank in blanks if blank in text for edge in edges)
    if not padded and text[:1] not in blanks and text[-1:] not in blanks:
        return text
    blank, inside = f"[{blanks}]", f"[^{re.escape(edges)}]"
    quoted = r'"(?:[^"]++|"")*+"'
    return re.sub(rf"(?<!{inside})(?:{blank}*+({quoted})|{blank}++)|(?<!{blank}){blank}++(?!{inside})", r"\1", text)


class _JsonLines(Rows):
    def __init__(self, text: str, label: str) -> None:
        super().__init__(label)
        self._text = text
        self.header = list(next(self.objects(), {}))
        if not self.header:
            raise self.error('the table is empty. Give it one object a line, like {"seed": 1}.')

    def objects(self) -> Iterator[dict[str, Any]]:
        parse = json.JSONDecoder(parse_float=Spelt).decode
        for self.line, text in enumerate(self._text.split("\n"), 1):  # noqa: B020
            if text.strip():
                try:
                    row = parse(text)
                except (ValueError, RecursionError):
                    row = None
                if text.lstrip().startswith("["):
                    raise self.error("this is a JSON list. Write one object a line, with no [ ] or commas round them.")
                if not isinstance(row, dict):
                    raise self.error('this is not a JSON object. Write one whole object a line, like {"seed": 1}.')
                yield row

    def values(self) -> Iterator[list[str]]:
        names = set(self.header)
        for row in self.objects():
            if row.keys() != names:
                odd = min(row.keys() ^ names)
                raise self.error(f"{shown(odd)} is in only one of this row and the first. Give each row the same keys.")
            yield [self._value(row[name]) for name in self.header]

    def __iter__(self) -> Iterator[list[str]]:
        for row in self.objects():
            yield ["" if row.get(name) is None else self._value(row[name])[1:] for name in self.header]

    def _value(self, thing: Any) -> str:
        try:
            return tagged(thing)
        except ValueError as error:
            raise self.error(str(error)) from None
