"""Writing rows of values as CSV, JSON, Parquet or a spreadsheet."""

import io
import json
import math
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, BinaryIO

from roost.common.values import NULL, is_none, is_true
from roost.errors import RoostError, suggestion
from roost.store.tables import Rows, batches, write_rows

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_TEXT = 1_048_576, 16_384, 32_767
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?").fullmatch
_TEXT_OR_CONSTANT = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?Infinity|NaN')
_json_text = json.JSONEncoder(ensure_ascii=False).encode


def export(names: Sequence[str], rows: Rows, format: str, out: BinaryIO) -> None:
    """Write the named values of each row. A row may lack a name. `out` needn't be seekable, and stays open."""
    if format not in FORMATS:
        raise RoostError(f"There is no format {format!r}. {suggestion(format, FORMATS)}")
    FORMATS[format](names, rows, out)


def _json(names: Sequence[str], rows: Rows, out: BinaryIO) -> None:
    keys = [(name, f"{_json_text(name)}: ") for name in names]
    before = "[\n"
    for batch in batches(rows):
        objects = [", ".join([key + _json_value(row.get(name, NULL)) for name, key in keys]) for row in batch]
        # A lone surrogate becomes \udcXX, which is JSON's escape too.
        out.write((before + "{" + "},\n{".join(objects) + "}").encode(errors="backslashreplace"))
        before = ",\n"
    out.write(b"[]\n" if before == "[\n" else b"\n]\n")


def _json_value(value: str) -> str:
    tag, text = value[0], value[1:]
    if tag == "s":
        return _json_text(text)
    if tag == "i":
        return text if _JSON_NUMBER(text) else str(int(text))
    if tag == "f":
        if "." in text and len(text) < 300 and _JSON_NUMBER(text):
            return text
        return _json_float(float(text))
    if tag == "j":
        return _json_nested(json.loads(text))
    return "null" if is_none(value) else text.lower()


def _json_float(number: float) -> str:
    """JSON has no infinity, but readers take 1e999 for it. NaN is a missing value."""
    if math.isinf(number):
        return "1e999" if number > 0 else "-1e999"
    return "null" if math.isnan(number) else repr(number)


def _json_nested(thing: Any) -> str:
    return _TEXT_OR_CONSTANT.sub(_strict_constant, _json_text(thing))


def _strict_constant(match: re.Match[str]) -> str:
    return match[0] if match[0][0] == '"' else _json_float(float(match[0]))


def _unicode(text: str) -> str:
    """For formats that can't hold the undecodable bytes of a file name."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _parquet(names: Sequence[str], rows: Rows, out: BinaryIO) -> None:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError as error:
        raise RoostError("Parquet needs pyarrow: pip install pyarrow") from error

    columns: list[list[str]] = [[] for _ in names]
    for batch in batches(rows):
        for name, column in zip(names, columns, strict=True):
            column.extend([row.get(name, NULL) for row in batch])
    arrays = []
    for column in columns:
        kind, cells = _typed(column)
        arrays.append(pyarrow.array(cells, pyarrow.type_for_alias(kind)))
        column.clear()
    buffer = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(arrays, names=list(names)), buffer)
    out.write(buffer.getvalue())


def _typed(column: list[str]) -> tuple[str, list[Any]]:
    """The narrowest Arrow type that loses nothing of a column, and its cells."""

    def cells(read: Callable[[str], Any]) -> list[Any]:
        return [None if is_none(value) else read(value[1:]) for value in column]

    tags = {value[0] for value in column if not is_none(value)}
    if tags == {"b"}:
        return "bool", cells(is_true)
    if tags == {"i"}:
        integers = cells(int)
        low, high = min(filter(None, integers), default=0), max(filter(None, integers), default=0)
        if low >= -(2**63) and high < 2**63:
            return "int64", integers
        if low >= 0 and high < 2**64:
            return "uint64", integers
    elif tags == {"f"} or (tags == {"i", "f"} and all(abs(int(v[1:])) <= 2**53 for v in column if v[0] == "i")):
        return "float64", cells(float)
    return "string", cells(_unicode)


def _xlsx(names: Sequence[str], rows: Rows, out: BinaryIO) -> None:
    try:
        import xlsxwriter
    except ImportError as error:
        raise RoostError("Spreadsheets need XlsxWriter: pip install xlsxwriter") from error
    import tempfile

    if len(names) > EXCEL_COLUMNS:
        raise _too_much(f"{EXCEL_COLUMNS:,} columns")
    # Writing a cell is slow, so too many rows are refused before any is written.
    table = [tuple([row.get(name, NULL) for name in names]) for row in islice(rows, EXCEL_ROWS)]
    if len(table) == EXCEL_ROWS:
        raise _too_much(f"{EXCEL_ROWS - 1:,} rows")
    for number, values in enumerate(table, 1):
        if values and len(longest := max(values, key=len)) - 1 > EXCEL_TEXT:
            raise _too_much(f"{EXCEL_TEXT:,} characters in a cell ({names[values.index(longest)]!r}, row {number})")
    buffer = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        xlsxwriter.Workbook(buffer, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
    ):
        sheet = book.add_worksheet("results")
        sheet.freeze_panes(1, 0)
        bold = book.add_format({"bold": True})
        for place, name in enumerate(names):
            _excel_text(sheet, 0, place, name, bold)
        for number, values in enumerate(table, 1):
            for place, value in enumerate(values):
                tag, text = value[0], value[1:]
                # Excel keeps 15 digits, and has no NaN or infinity; such numbers stay as text.
                if tag in "if" and abs(real := float(text)) < (1e15 if tag == "i" else math.inf):
                    sheet.write_number(number, place, real)
                elif tag == "b":
                    sheet.write_boolean(number, place, is_true(text))
                elif not is_none(value):
                    _excel_text(sheet, number, place, text)
    out.write(buffer.getbuffer())


def _excel_text(sheet: Any, row: int, place: int, text: str, *style: Any) -> None:
    text = _unicode(text)
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this into the sheet as markup
        sheet.write_rich_string(row, place, text[0], text[1], text[2:], *style)
    else:
        sheet.write_string(row, place, text, *style)


def _too_much(limit: str) -> RoostError:
    return RoostError(f"Excel holds at most {limit}. Use --format csv or parquet.")


FORMATS: dict[str, Callable[[Sequence[str], Rows, BinaryIO], None]] = {
    "csv": write_rows,
    "json": _json,
    "parquet": _parquet,
    "xlsx": _xlsx,
}
