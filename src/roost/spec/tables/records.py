"""Tables whose values have types of their own: JSON Lines, and rows from Python."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from roost.common.values import MISSING, Spelt
from roost.spec.literals import shown, tagged
from roost.spec.tables.delimited import without_comments, without_skipped
from roost.spec.tables.model import Body, Reading, Sheet
from roost.spec.tables.options import Record

TEXT_KEYS = ("header", "names", "separator", "decimal")


def json_sheet(text: str, reading: Reading) -> Sheet:
    reading.refuse_keys("JSON Lines", *TEXT_KEYS, "sheet")
    text = without_skipped(text, reading)
    if reading.options.comment:
        text, _ = without_comments(text, reading)
    line, first = next(_objects(text, reading), (1, {}))
    if not first:
        raise reading.error(line, 'the table is empty. Give it one object a line, like {"seed": 1}.')
    names = list(first)
    if reading.purpose == "files":  # whose optional columns a row may leave out
        names = list({name: None for _, row in _objects(text, reading) for name in row})
    return Sheet(names, line, lambda: _body(names, _objects(text, reading), reading, gaps=False), True)


def python_sheet(records: Sequence[Record], reading: Reading) -> Sheet:
    reading.unit = "row"
    reading.refuse_keys("rows from Python", *TEXT_KEYS, "comment", "encoding", "sheet")
    if not records or not records[0]:
        raise reading.error(0, "there are no rows, or no columns. Add some, or set skip = true.")
    names, skipped = list(records[0]), set(reading.options.skip)
    rows = ((number, row) for number, row in enumerate(records, 1) if number not in skipped)
    return Sheet(names, 0, lambda: _body(names, rows, reading, gaps=True), True)


def cell_value(thing: Any) -> str:
    """None and NaN are gaps, as they are to pandas. Raises ValueError."""
    return MISSING if thing is None or (isinstance(thing, float) and thing != thing) else tagged(thing)


def _objects(text: str, reading: Reading) -> Iterator[tuple[int, Record]]:
    parse = json.JSONDecoder(parse_float=Spelt).decode
    for line, each in enumerate(text.split("\n"), 1):
        if not each.strip():
            continue
        if each.lstrip().startswith("["):
            raise reading.error(line, "this is a JSON list. Write one object a line, with no [ ] or commas round them.")
        try:
            row = parse(each)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise reading.error(line, 'this is not a JSON object. Write one whole object a line, like {"seed": 1}.')
        yield line, row


def _body(names: list[str], rows: Iterable[tuple[int, Record]], reading: Reading, gaps: bool) -> Body:
    value = cell_value if gaps else tagged
    keys = set(names)
    cells: list[str] = []
    lines: list[int] = []
    for line, row in rows:
        if row.keys() != keys and reading.purpose != "files":
            odd = shown(min(row.keys() ^ keys))
            raise reading.error(line, f"{odd} is in only one of this row and the first. Give each row the same keys.")
        try:
            cells += [value(row.get(name)) for name in names]
        except ValueError as error:
            raise reading.error(line, str(error)) from None
        lines.append(line)
        reading.check_size(len(lines))
    return Body([cells[start :: len(names)] for start in range(len(names))], lines)
