"""Which row of a grid names its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from roost.spec.literals import shown
from roost.spec.tables.grid import BLANKS, Grid, Row, column_of, is_boolean, is_number, words_over_numbers
from roost.spec.tables.model import AS_TEXT, Reading

_USUAL_NAME = re.compile(r"(?i)(sample|file|run)?[ _.-]?(id|name|path)|sample|file|group|label")


class Header(NamedTuple):
    names: list[str]  # "" for a column without one
    line: int  # rows are below this


def find_header(grid: Grid, head: Sequence[Row], reading: Reading) -> Header:
    """`head` has the grid's first rows."""
    options = reading.options
    if options.header:
        if not head or head[0].line != options.header:
            raise reading.error(options.header, f"header names this {reading.unit}, but it is blank or skipped.")
        row = head[0]
    elif options.names:
        return _given_names(grid, head, reading)
    elif not head:
        raise reading.error(1, "the table is empty. Its first line should name the columns.")
    else:
        row = _commented_header(grid, head, reading) or head[_titles(grid, head, reading)]
        _refuse_data(row, [each for each in head if each.line > row.line], reading)
    names = [cell.removeprefix(AS_TEXT).strip() for cell in row.cells[: row.width]]
    if _has_row_names(grid, row, [each for each in head if each.line > row.line]):
        names.insert(0, "")
    if options.names and len(options.names) != len(names):
        raise reading.error(row.line, f"this header has {len(names)} columns, but names has {len(options.names)}.")
    return Header(list(options.names) or names, row.line)


def _given_names(grid: Grid, head: Sequence[Row], reading: Reading) -> Header:
    names = list(reading.options.names)
    if not head:
        return Header(names, 0)
    widest = max(len(row.cells) for row in head)
    if widest < len(names):
        raise reading.error(head[0].line, f"names has {len(names)} columns, but the rows have {widest}.")
    # A # line above the rows is a comment, unless it could be one of them.
    doubtful = [remark.row.line for remark in grid.remarks if _is_as_wide(remark.row, len(names))]
    return Header(names, min([head[0].line, *doubtful]) - 1)


def _is_as_wide(remark: Row, width: int) -> bool:
    if width == 1:
        return remark.width == 1 and len(remark.cells[0].split()) == 1
    return remark.width == width


def _commented_header(grid: Grid, head: Sequence[Row], reading: Reading) -> Row | None:
    first = head[0]
    above = [remark for remark in grid.remarks if remark.row.line < first.line and not remark.row.has_numbers]
    widths = {first.width, len(first.cells), max(row.width for row in head)}
    fitting = [remark for remark in above if any(_is_as_wide(remark.row, width) for width in widths)]
    if not fitting:
        return None
    tight = [remark.row for remark in fitting if not remark.is_spaced]
    if first.has_numbers:
        return tight[0] if tight and grid.separator != BLANKS else fitting[-1].row
    is_settled = reading.options.comment == "#"
    if is_settled and (not tight or words_over_numbers(first, head[1:])):
        return None
    if tight:
        return tight[0]
    line = fitting[-1].row.line
    raise reading.error(
        line,
        f"this is either the header or a comment above the header on {reading.unit} {first.line}.",
        f"Add {reading.key('header', line)} or {reading.key('header', first.line)}.",
    )


def _titles(grid: Grid, head: Sequence[Row], reading: Reading) -> int:
    """How many rows above the header are plainly titles. If in doubt none, and then a row won't fit the header."""
    widths = Counter(row.width for row in reversed(head) if row.width > 1)
    if not widths:
        return _titles_of_one_column(head, reading)
    width = widths.most_common(1)[0][0]

    def could_name(row: Row) -> bool:
        if grid.separator == BLANKS:
            return row.width == width
        return row.width >= width and (len(row.filled) > 1 or width == 2)

    count = next((place for place, row in enumerate(head) if could_name(row)), 0)
    titles, header, below = head[:count], head[count], head[count + 1 :]
    if not titles or not below or header.has_numbers or any(all(map(is_number, row.filled)) for row in titles):
        return 0
    split = [row for row in titles if len(row.filled) > 1]
    if words_over_numbers(header, below):
        return count if len(split) < 2 or grid.separator == BLANKS else 0
    if split or (grid.starts_quoted and _has_row_names(grid, head[0], head[1:])):
        return 0
    is_set_apart = header.line > titles[-1].line + 1 or all(len(row.cells) > 1 for row in titles)
    is_prose = all(" " in row.filled[0] for row in titles)
    # One word above "Smith, J" may be the header of a column whose commas lack their quotes.
    may_be_text = grid.separator == "," and not all(map(str.islower, header.filled))
    return count if is_set_apart or is_prose or (count == 1 and not may_be_text) else 0


def _titles_of_one_column(head: Sequence[Row], reading: Reading) -> int:
    if len(head) < 3 or " " not in head[0].cells[0] or head[1].has_numbers:
        return 0
    if words_over_numbers(head[1], head[2:]) and head[1].cells[0].isidentifier():
        return 1
    if head[1].line > head[0].line + 1 and head[2].line == head[1].line + 1:
        raise reading.error(
            head[0].line,
            f"{shown(head[0].cells[0])} is either a title or the name of the only column.",
            f"Add {reading.key('header', head[1].line)} or {reading.key('header', head[0].line)}.",
        )
    return 0


def _has_row_names(grid: Grid, header: Row, below: Sequence[Row]) -> bool:
    """R's write.table gives its row names no cell in the header. A stray separator would look much the same."""
    if grid.separator is None or not below or any(len(row.cells) != len(header.cells) + 1 for row in below):
        return False
    firsts = [row.cells[0] for row in below]
    if not any(row.cells[-1] for row in below) or not all(firsts) or len(set(firsts)) < len(firsts):
        return False
    if grid.starts_quoted or (grid.separator == "\t" and len(header.cells) > 1):
        return True
    is_counted = all(map(str.isdecimal, firsts)) and all(int(a) + 1 == int(b) for a, b in pairwise(firsts))
    return grid.separator in ("\t", BLANKS) and is_counted and firsts[0] in ("0", "1")


def _refuse_data(header: Row, below: Sequence[Row], reading: Reading) -> None:
    """A file with no header would lose its first row."""
    below = [row for row in below if row.cells != header.cells]  # a repeated header has a message of its own
    is_named = bool(words_over_numbers(header, below)) or any(map(_USUAL_NAME.fullmatch, header.cells))
    for place, cell in enumerate(header.cells):
        if is_number(cell) or (cell and not is_named and is_like(cell, column_of(below, place), header.width > 1)):
            width = max(row.width for row in (header, *below))
            names = ["id"] if width == 1 else [f"name{number}" for number in range(1, min(width, 12) + 1)]
            line = next((row.line for row in below[:1] if row.width != header.width), header.line)
            raise reading.error(
                header.line,
                f"{shown(cell.removeprefix(AS_TEXT))} looks like a value, but this row must name the columns.",
                f"If the table has no header, add {reading.key('names', names)}. "
                f"If it has, say where, as in {reading.key('header', line)}.",
            )


def is_like(cell: str, column: Sequence[str], has_neighbours: bool) -> bool:
    """Whether a cell is of a kind with those below it: an ID of the same pattern, a path, a date or a repeat."""
    if re.match(r"\.{0,2}/|~/|--?[a-zA-Z]|\w+://|[0-9]{4}-[0-9]{2}-[0-9]{2}", cell):
        return True
    if not column:
        return False
    if is_boolean(cell) or (has_neighbours and len(cell) > 1 and cell in column):
        return True
    extension = re.search(r"\.[a-zA-Z]\w*$", cell)
    if extension and any(each.endswith(extension[0]) for each in column):
        return True
    if "/" in cell and all("/" in each for each in column):
        return True
    digits = len(re.findall(r"[0-9]", cell))
    if not digits:
        is_lettered = re.fullmatch(r".+[-_.].", cell)  # like plot-a
        return bool(is_lettered) and all(each[:-1] == cell[:-1] for each in column)
    if any(_without_digits(each) == _without_digits(cell) for each in column):
        return True
    if not all(re.search(r"[0-9]", each) for each in column):
        return False
    is_hash = len(cell) > 6 and all(len(each) == len(cell) for each in column)
    return digits > 3 or is_hash or all(_outline(each) == _outline(cell) for each in column)


def _outline(text: str) -> str:
    return re.sub(r"[a-z]", "a", re.sub(r"[A-Z]", "A", _without_digits(text)))


def _without_digits(text: str) -> str:
    return re.sub(r"[0-9]+", "0", text)
