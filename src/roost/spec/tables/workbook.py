"""Excel's .xlsx workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from roost.errors import RoostError, suggestion
from roost.spec.limits import MAX_CELLS, MAX_WORKBOOK_BYTES
from roost.spec.literals import float_text, shown
from roost.spec.tables.grid import SAMPLE, Grid, Remark, Row, are_colours, is_boolean, is_number, starts_remark
from roost.spec.tables.model import AS_TEXT, Reading

_EXCEL_ROWS = 1_048_576
_ERROR = "\0!"  # starts a cell that has no value to give, and says why

# By the file's bytes and the sheet. `load`, `check` and `run` each read a file afresh, and a large one takes seconds.
_last_read: dict[tuple[bytes, str | int | None], list[Row]] = {}


def workbook_rows(data: bytes, reading: Reading) -> list[Row]:
    """The rows of the chosen sheet that aren't blank. They are shared, so don't change them."""
    reading.refuse_keys("a workbook", "separator", "decimal", "encoding")
    key = (data, reading.options.sheet)
    if (rows := _last_read.get(key)) is None:
        _last_read.clear()
        rows = _last_read[key] = _unpacked_rows(data, reading)
    return rows


def _unpacked_rows(data: bytes, reading: Reading) -> list[Row]:
    try:
        if _unpacks_too_far(data):
            limit = f"{MAX_WORKBOOK_BYTES >> 20} MiB"
            raise reading.error(0, f"the workbook unpacks to more than the limit of {limit}. Save it as CSV.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which don't matter here
            return _read(data, reading)
    except RoostError:
        raise
    except Exception as error:  # openpyxl raises whatever a damaged file leads to
        raise reading.error(0, f"this can't be read as a workbook ({error}). Save it as .xlsx or CSV.") from None


def workbook_grid(rows: list[Row], reading: Reading) -> Grid:
    options = reading.options
    skipped = set(options.skip)
    rows = [row for row in rows if row.line >= (options.header or 0) and row.line not in skipped]
    has_remarks = options.comment != "" and not are_colours([row.cells[0] for row in rows[1:SAMPLE]])
    kept, remarks = [], []
    for line, cells in rows:
        first = cells[0]
        is_below_header = line != options.header
        if is_below_header and has_remarks and starts_remark(first):
            remarks.append(Remark(Row(line, [first.lstrip("# "), *cells[1:]]), not re.match(r"#[^# ]", first)))
        elif not (is_below_header and options.comment and first.startswith(options.comment)):
            kept.append((line, cells))
    return Grid(iter(kept), remarks, None)


def refuse_errors(name: str, cells: list[str], lines: Sequence[int], reading: Reading) -> None:
    for line, cell in zip(lines, cells, strict=True):
        if cell.startswith(_ERROR):
            mend = f"Or add {reading.skipping(line)}, or leave the column out with use."
            raise reading.error(line, f"{name}: {cell.removeprefix(_ERROR)}", mend)


def _unpacks_too_far(data: bytes) -> bool:
    """Declared sizes may be false, and openpyxl unpacks some members whole, so the bytes are counted first."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
            return True
        size = 0
        for member in members:
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # only these unpack in steps
                raise ValueError("its kind of compression isn't Excel's")
            member.file_size = 2 * MAX_WORKBOOK_BYTES  # or reading would stop at the declared size
            with archive.open(member) as file:
                while chunk := file.read(2**20):
                    size += len(chunk)
                    if size > MAX_WORKBOOK_BYTES:
                        return True
    return False


def _open(data: bytes, values: bool) -> Any:
    import openpyxl

    return closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False))


def _read(data: bytes, reading: Reading) -> list[Row]:
    rows: dict[int, list[str]] = {}
    valueless: dict[int, list[int]] = {}  # by line: the places of cells that are there, with nothing in them
    with _open(data, values=True) as book:
        sheet = _chosen_sheet(book, reading)
        for line, cells in _rows(sheet, reading):
            rows[line] = texts = ["" if cell.value is None else _text(cell) for cell in cells]
            if "" in texts and (places := list(_valueless(cells))):
                valueless[line] = places
        merged, has_formulas = _scan(sheet)
        _fill_merged(merged, rows)
    if valueless and has_formulas:
        for line, place in _formulas(data, sheet.title, valueless, reading):
            problem = "a formula has no saved value. Open the workbook in a spreadsheet program, and save it."
            rows[line][place] = rows[line][place] or _ERROR + problem
    return [Row(line, cells[: Row(line, cells).width]) for line, cells in rows.items() if any(cells)]


def _valueless(cells: Sequence[Any]) -> Iterator[int]:
    from openpyxl.cell.read_only import EMPTY_CELL

    for place, cell in enumerate(cells):
        if cell.value is None and cell is not EMPTY_CELL and cell.data_type != "str":
            yield place


def _scan(sheet: Any) -> tuple[set[bytes], bool]:
    """The merged ranges, which openpyxl doesn't list in read-only mode, and whether there may be formulas."""
    ranges, text, has_formulas = set(), b"", False
    with sheet._get_source() as source:
        while chunk := source.read(2**20):
            text = text[-100:] + chunk
            ranges.update(re.findall(rb'mergeCell ref="([A-Z]+[0-9]+:[A-Z]+[0-9]+)"', text))
            has_formulas = has_formulas or bool(re.search(rb"f(?<=[<:\0]f)[\s/>\0]", text))  # NULs are UTF-16's
    return ranges, has_formulas


def _fill_merged(ranges: set[bytes], rows: dict[int, list[str]]) -> None:
    """A cell that is merged down several rows belongs to each."""
    from openpyxl.utils.cell import range_boundaries

    last = max(rows, default=0)
    for each in ranges:
        column, top, _, bottom = range_boundaries(each.decode())
        merged = rows.get(top, [])[column - 1 : column]
        for line in range(top + 1, min(bottom, last) + 1):
            if merged and any(rows.get(line, ())):
                rows[line] += [""] * (column - len(rows[line]))
                rows[line][column - 1] = merged[0]


def _formulas(data: bytes, title: str, among: Mapping[int, list[int]], reading: Reading) -> Iterator[tuple[int, int]]:
    """A library that writes a formula doesn't work it out, and its cell then looks just like an empty one."""
    with _open(data, values=False) as book:
        for line, cells in _rows(book[title], reading):
            yield from ((line, place) for place in among.get(line, ()) if cells[place].data_type == "f")


def _rows(sheet: Any, reading: Reading) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs declare too few cells, and some far too many
    count = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        count += len(cells)
        if count > MAX_CELLS or line > _EXCEL_ROWS:
            raise reading.error(0, f"the sheet spans more than the limit of {MAX_CELLS:,} cells. Save it as CSV.")
        if cells:
            yield line, cells


def _chosen_sheet(book: Any, reading: Reading) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    wanted = reading.options.sheet
    if wanted is not None:
        if str(wanted) in sheets and (isinstance(wanted, str) or wanted > len(sheets)):
            return sheets[str(wanted)]
        if isinstance(wanted, int) and wanted <= len(sheets):
            return book.worksheets[wanted - 1]
        raise reading.error(0, f"there is no sheet {shown(wanted)}. {suggestion(str(wanted), sheets)}")
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    filled = visible if len(visible) == 1 else [sheet for sheet in visible if _has_cells(sheet, reading)]
    if len(filled) > 1:
        titles = ", ".join(shown(sheet.title) for sheet in filled)
        raise reading.error(0, f"it has the sheets {titles}.", f"Choose one: {reading.key('sheet', filled[0].title)}.")
    return (filled or book.worksheets)[0]


def _has_cells(sheet: Any, reading: Reading) -> bool:
    return any(cell.value is not None for _, cells in _rows(sheet, reading) for cell in cells)


def _text(cell: Any) -> str:
    """As the cell would be typed."""
    value = cell.value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{'0' if seconds < 10 else ''}{seconds:g}"
    if cell.data_type == "e" and value != "#N/A":
        return f"{_ERROR}the cell holds the error {value}. Correct it."
    text = str(value).replace("_x000D_", "").strip(" \t\xa0")  # a carriage return, which openpyxl leaves escaped
    return AS_TEXT + text if is_number(text) or is_boolean(text) else text


def _number(number: float, number_format: str) -> str:
    if not (isinstance(number, int) or (number.is_integer() and abs(number) < 1e15)):
        return float_text(float(f"{number:.15g}"))  # the digits that Excel shows, so that =0.1+0.2 is 0.3
    if len(number_format) > 1 and not number_format.strip("0"):  # an ID that is shown with zeros in front
        return f"{AS_TEXT}{int(number):0{len(number_format)}d}"
    return str(int(number))
