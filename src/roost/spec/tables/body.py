"""The rows under a grid's header, fitted to it."""

from array import array
from collections.abc import Iterator
from itertools import chain, islice

from roost.errors import RoostError
from roost.spec.literals import shown
from roost.spec.tables.grid import BLANKS, SAMPLE, Grid, Row
from roost.spec.tables.header import Header, find_header
from roost.spec.tables.model import LEFT_OFF, Body, Reading, Sheet

_BATCH = 2048  # rows


def grid_sheet(grid: Grid, reading: Reading) -> Sheet:
    head = list(map(Row._make, islice(grid.rows, SAMPLE)))
    header = find_header(grid, head, reading)
    if reading.options.comment != "#":
        _refuse_remarks(grid, header, reading)
    first_rows = [row for row in head if row.line > header.line]
    fitter = _Fitter(grid.separator, header, reading)
    for row in first_rows:  # a row that doesn't fit says more about a wrong header than its names would
        fitter.fitted(row)
    return Sheet(header.names, header.line, lambda: fitter.body(chain(first_rows, grid.rows)), False, grid.separator)


def _refuse_remarks(grid: Grid, header: Header, reading: Reading) -> None:
    for remark in grid.remarks:
        if remark.row.line > header.line:
            raise reading.error(
                remark.row.line,
                f"this {reading.unit} starts with #, so it may be a comment or a row.",
                f"Add {reading.key('comment', '#')} to skip such lines, or {reading.key('comment', '')} for rows.",
            )


def _shared(cells: list[str]) -> list[str]:
    """Equal cells become one string, where the column seems to repeat itself."""
    if cells.count(cells[-1]) < 4:
        return cells
    return list(map({cell: cell for cell in cells}.__getitem__, cells))


class _Fitter:
    def __init__(self, separator: str | None, header: Header, reading: Reading) -> None:
        self._separator = separator
        self._header = header
        self._reading = reading
        self._width = len(header.names)

    def body(self, rows: Iterator[tuple[int, list[str]]]) -> Body:
        width = self._width
        columns: list[list[str]] = [[] for _ in range(width)]
        lines = array("I")
        while True:
            cells: list[str] = []  # flat, since many small lists would keep the garbage collector busy
            for line, row in islice(rows, _BATCH):
                cells += row if len(row) == width else self.fitted(Row(line, row))
                lines.append(line)
            if not cells:
                return Body(columns, lines)
            self._reading.check_size(len(lines))
            for place, column in enumerate(columns):
                column += _shared(cells[place::width])

    def fitted(self, row: Row) -> list[str]:
        lacking = self._width - len(row.cells)
        if lacking <= 0:
            if any(row.cells[self._width :]):
                raise self._too_wide(row)
            return row.cells[: self._width]
        if self._separator is None:  # a workbook's rows all reach its edge
            return row.cells + [""] * lacking
        if len(row.cells) == 1 or self._separator == BLANKS:
            raise self._too_short(row)
        return row.cells + [LEFT_OFF] * lacking

    def _too_short(self, row: Row) -> RoostError:
        reading = self._reading
        mend = f"Add the missing cells, or {reading.skipping(row.line)} if it is a note."
        if self._separator == BLANKS:
            mend += f" If blanks don't separate cells, add {reading.key('separator', '')}."
        return reading.error(row.line, f"this row has {len(row.cells)} of its columns, but {self._named()}.", mend)

    def _too_wide(self, row: Row) -> RoostError:
        reading = self._reading
        place = next(place for place, cell in enumerate(row.cells) if cell and place >= self._width)
        mends = ["Name the column"]
        if self._separator:
            mends.append(f"put quotes round a value that holds {shown(self._separator)}")
        mends.append(f"add {reading.skipping(row.line)} if this is a note")
        if not reading.options.names:
            mends.append(f"{reading.key('header', row.line)} if this is the header")
        if self._separator and self._width == 1:
            mends.append(f"{reading.key('separator', '')} if each line is one value")
        problem = f"{shown(row.cells[place])} is in column {place + 1}, which has no name: {self._named()}."
        return reading.error(row.line, problem, f"{', or '.join(mends)}.")

    def _named(self) -> str:
        if self._reading.options.names:
            return f"names has {self._width}"
        return f"the header on {self._reading.unit} {self._header.line} has {self._width}"
