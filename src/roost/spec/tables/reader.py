"""The one reader of tables, whatever their format and purpose."""

import re
from collections.abc import Callable
from typing import Any

from roost.common.values import is_none
from roost.spec.tables.body import grid_sheet
from roost.spec.tables.cells import Column
from roost.spec.tables.delimited import text_grid
from roost.spec.tables.grid import Row
from roost.spec.tables.model import AS_TEXT, LEFT_OFF, Body, Reading, Sheet, Table
from roost.spec.tables.naming import Choice, choose_columns, index_place, refuse_unnamed_cells
from roost.spec.tables.strays import Strays

Contents = str | dict[str, Any]  # a file's text, or what another format holds; JSON can store either

_OTHER_FORMATS = {b"\xd0\xcf\x11\xe0": "an old .xls or an encrypted workbook", b"\x1f\x8b": "compressed"}


def unpacked(data: bytes, reading: Reading) -> Contents:
    """What a file holds. Its first bytes tell its format, so that this works for a pipe too."""
    if data.startswith(b"PK\x03\x04"):
        from roost.spec.tables.workbook import workbook_rows

        return {"workbook": workbook_rows(data, reading)}
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or reading.label.lower().endswith(".parquet")):
        from roost.spec.tables.parquet import parquet_columns

        return {"parquet": parquet_columns(data, reading)}
    for start, kind in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise reading.error(0, f"this file is {kind}. Save it as plain text, .xlsx or .parquet.")
    return _decoded(data, reading)


def _decoded(data: bytes, reading: Reading) -> str:
    import codecs

    import webencodings

    name = reading.options.encoding or "utf-8"
    try:
        return str(webencodings.decode(data, webencodings.Encoding(name, codecs.lookup(name)), "strict")[0])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _wrong_encoding(line, "cp1252", reading) from None


def _wrong_encoding(line: int, likely: str, reading: Reading) -> Exception:
    problem = f"this is not {(reading.options.encoding or 'utf-8').upper()} text."
    return reading.error(
        line, problem, f"Save it as UTF-8, or name its encoding, like {reading.key('encoding', likely)}."
    )


def sheet_of(contents: Contents, reading: Reading) -> Sheet:
    if isinstance(contents, str):
        return _text_sheet(contents, reading)
    reading.unit = "row"
    if "workbook" in contents:
        from roost.spec.tables.workbook import workbook_grid

        return grid_sheet(workbook_grid(list(map(Row._make, contents["workbook"])), reading), reading)
    from roost.spec.tables.parquet import Columns, parquet_sheet

    return parquet_sheet(Columns(*contents["parquet"]), reading)


def _text_sheet(text: str, reading: Reading) -> Sheet:
    if "\0" in text:
        raise _wrong_encoding(text.count("\n", 0, text.index("\0")) + 1, "utf-16-le", reading)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    is_json = re.match(r"\s*(\[\s*)?\{", text) and not (reading.options.names or reading.options.header)
    if is_json or reading.label.lower().endswith((".jsonl", ".ndjson")):
        from roost.spec.tables.records import json_sheet

        return json_sheet(text, reading)
    reading.refuse_keys("a text file", "sheet")
    return grid_sheet(text_grid(text, reading), reading)


def names_in(sheet: Sheet, reading: Reading) -> list[str]:
    """The names that `table_in` would give, as a rule without reading the rows."""
    body = None if index_place(sheet.names) is None else sheet.body()
    return [choice.name for choice in choose_columns(sheet, body, reading)]


def table_in(sheet: Sheet, reading: Reading, for_python: bool = False, are_inherited: bool = False) -> Table:
    """With its values typed. A table `for_python` may not hold numbers that are dressed up as text."""

    def values(choice: Choice, cells: list[str], column: Column) -> list[str]:
        if sheet.is_typed:
            return column.from_values(cells, choice.kind)
        typed = column.from_cells(cells, choice.kind, sheet.separator)
        if for_python and not choice.kind:
            column.refuse_dressed_numbers(typed)
        return typed

    return _converted(sheet, reading, values, are_inherited)


def texts_in(sheet: Sheet, reading: Reading) -> Table:
    """With plain texts in place of values, and "" for a cell that has none."""

    def texts(choice: Choice, cells: list[str], column: Column) -> list[str]:
        if sheet.is_typed:
            return ["" if is_none(value) else value[1:] for value in cells]
        if sheet.separator is not None and LEFT_OFF not in cells:
            return cells
        return [cell.removeprefix(AS_TEXT).removeprefix(LEFT_OFF) for cell in cells]

    return _converted(sheet, reading, texts, False)


def _converted(
    sheet: Sheet, reading: Reading, convert: Callable[[Choice, list[str], Column], list[str]], are_inherited: bool
) -> Table:
    body = sheet.body()
    choices = choose_columns(sheet, body, reading, are_inherited)
    if not sheet.is_typed:
        _check_rows(sheet, body, choices, reading)
    columns = []
    for choice in choices:
        columns.append(convert(choice, body.columns[choice.place], Column(choice.name, body.lines, reading)))
        body.columns[choice.place] = []  # so that only one column is ever held twice
    return Table([choice.name for choice in choices], columns, body.lines)


def _check_rows(sheet: Sheet, body: Body, choices: list[Choice], reading: Reading) -> None:
    is_workbook = sheet.separator is None
    if is_workbook:
        from roost.spec.tables.workbook import refuse_errors

        for place, name, _ in choices:
            refuse_errors(name, body.columns[place], body.lines, reading)
    places = [place for place, name in enumerate(sheet.names) if name or any(body.columns[place])]
    texts = {places.index(choice.place) for choice in choices if choice.kind == "text" and choice.place in places}
    filled = Body([body.columns[place] for place in places], body.lines)
    Strays([sheet.names[place] for place in places], filled, texts, reading).refuse(is_workbook)
    refuse_unnamed_cells(sheet, body, reading)
