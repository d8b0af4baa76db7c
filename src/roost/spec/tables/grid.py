"""Rows of untyped cells, from delimited text or a workbook, before it is known which is the header."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roost.common.values import FLOAT
from roost.spec.tables.model import LEFT_OFF

BLANKS = " "  # as a separator
SAMPLE = 100  # rows from which the separator and the header are judged
GAPS = frozenset(["", LEFT_OFF, "NA", "nan", "NaN", "NAN", "#N/A", "<NA>"])

is_number = re.compile(FLOAT.replace("nan|", "") + "|[+-]?[0-9]+,[0-9]+", re.ASCII).fullmatch


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """Up to its last cell that isn't empty."""
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


class Remark(NamedTuple):
    """A line that starts with #: a comment, a header or a row."""

    row: Row  # without the #
    is_spaced: bool  # whether a blank follows the #


class Grid(NamedTuple):
    rows: Iterator[tuple[int, list[str]]]  # with their lines; without blank and skipped lines, or remarks
    remarks: list[Remark]
    separator: str | None  # None for a workbook
    starts_quoted: bool = False  # whether its first two lines do, as R writes them


def starts_remark(text: str) -> bool:
    return text.startswith("#") and not text.startswith("#N/A")


def are_colours(texts: Sequence[str]) -> bool:
    """Whether rows that start with # do so because their first column holds colours."""
    return bool(texts) and all(re.match(r"#([0-9a-fA-F]{2}){3,4}\b", text) for text in texts)


def is_boolean(cell: str) -> bool:
    return cell.lower() in ("true", "false")


def column_of(rows: Sequence[Row], place: int) -> list[str]:
    """Without its gaps."""
    return [row.cells[place] for row in rows if place < len(row.cells) and row.cells[place] not in GAPS]


def words_over_numbers(row: Row, below: Sequence[Row]) -> list[int]:
    """The places where the row has a word, and the rows below have only numbers or only booleans."""
    places = []
    for place, cell in enumerate(row.cells):
        column = column_of(below, place)
        is_word = cell not in GAPS and not is_number(cell) and not is_boolean(cell)
        if is_word and column and (all(map(is_number, column)) or all(map(is_boolean, column))):
            places.append(place)
    return places
