"""From a column's cells to values. A column is typed as a whole."""

import re
from collections.abc import Sequence

from roost.common.values import MISSING, is_none, printed_number
from roost.errors import RoostError
from roost.spec.limits import MAX_VALUE_BYTES
from roost.spec.literals import inferred, is_dressed_number, passable, shown
from roost.spec.tables.grid import GAPS, is_boolean
from roost.spec.tables.model import AS_TEXT, LEFT_OFF, Reading
from roost.spec.tables.options import Kind

_INFINITIES = frozenset(sign + word for sign in ("", "+", "-") for word in ("inf", "Inf", "INF", "Infinity"))
_SPECIAL = GAPS | _INFINITIES
# Wells, antibodies and short hashes. People write 1e6 or 1E-3 for a number, and programs sign their exponents.
_ID_OR_FLOAT = r"(?m)^(?:[0-9]+E[0-9]+|[0-9]{2,}e[0-9]{2,}|[0-9]{4,}e[0-9]+|[0-9]+e[0-9]{3})$"
_DECIMAL_COMMA = r"[+-]?[0-9]*,[0-9]+(?:[eE][+-]?[0-9]+)?"


class Column:
    def __init__(self, name: str, lines: Sequence[int], reading: Reading) -> None:
        self._name = name
        self._lines = lines
        self._reading = reading

    def from_cells(self, cells: list[str], kind: Kind | None, separator: str | None) -> list[str]:
        if separator is None:
            cells, is_text = _unmarked(cells)
            kind = kind or ("text" if is_text else None)
        if kind == "text":
            return self._texts(cells)
        numbers = _with_points(cells) if self._reading.options.decimal == "," else cells
        if kind:
            return [self._converted(row, cell, kind) for row, cell in enumerate(numbers)]
        values = _inferred_with_gaps(numbers)
        if not values:
            if separator not in (",", None):
                self._refuse_commas(cells)
            return self._texts(cells)
        self._refuse_lookalikes(cells)
        return values

    def from_values(self, values: list[str], kind: Kind | None) -> list[str]:
        if kind is None:
            return values
        return [
            value if not value or is_none(value) else self._converted(row, value[1:], kind)
            for row, value in enumerate(values)
        ]

    def refuse_dressed_numbers(self, values: list[str]) -> None:
        """Python would get the whole column as text, and compute nonsense with it."""
        if not values or values[0][:1] not in ("s", MISSING):
            return
        texts = (value[1:] for value in values if value[0] == "s" and value[1:] not in GAPS)
        odd = (text for text in texts if inferred([text])[0][0] not in "if")
        first = next(odd, None)
        if first and _is_spoilt_number(first) and all(map(_is_spoilt_number, odd)):
            mend = f"Write numbers like -1234.5, or add {self._typed('text')}."
            raise self._error(values.index("s" + first), f"{shown(first)} isn't a plain number.", mend)

    def _texts(self, cells: list[str]) -> list[str]:
        if max(map(len, cells), default=0) * 4 > MAX_VALUE_BYTES:
            for row, cell in enumerate(cells):
                try:
                    passable(cell.removeprefix(LEFT_OFF))
                except ValueError as error:
                    raise self._error(row, str(error)) from None
        return [MISSING if cell == LEFT_OFF else "s" + cell for cell in cells]

    def _converted(self, row: int, cell: str, kind: Kind) -> str:
        if kind == "text":
            return "s" + cell
        if cell in GAPS:
            return _missing(cell)
        if kind == "number" and (number := printed_number(cell)):
            return number
        if kind == "boolean" and is_boolean(cell):
            return "b" + cell
        if kind == "boolean" and cell.lower() in ("1", "yes", "y", "t", "0", "no", "n", "f"):
            return "btrue" if cell.lower() in ("1", "yes", "y", "t") else "bfalse"
        raise self._error(row, f"{shown(cell)} isn't a {kind}, as types says. Correct one of them.")

    def _refuse_commas(self, cells: list[str]) -> None:
        """Where a comma needs no quotes, nothing says whether 0,5 is a number or text."""
        numeric = re.compile(r"[+-]?[0-9][0-9.]*(,[0-9]+)?([eE][+-]?[0-9]+)?").fullmatch
        if all(cell in GAPS or numeric(cell) for cell in cells):
            for row, cell in enumerate(cells):
                if "," in cell:
                    problem = "could be a number with a decimal comma, one with a thousands separator, or text."
                    mend = f"Add {self._reading.key('decimal', ',')} or {self._typed('text')}, or write it like 1234.5."
                    raise self._error(row, f"{shown(cell)} {problem}", mend)

    def _refuse_lookalikes(self, cells: list[str]) -> None:
        if self._reading.options.decimal == "." and "." in cells[0]:
            return
        text = "\n".join(cells)
        if self._reading.options.decimal == "," and "." in text:
            row = text.count("\n", 0, text.index("."))
            raise self._error(row, f"{shown(cells[row])} has a point, but decimal is a comma. Remove the point.")
        if "." not in text and ("e" in text or "E" in text) and (found := re.search(_ID_OR_FLOAT, text)):
            mend = f"Add {self._typed('text')} or {self._typed('number')}."
            raise self._error(cells.index(found[0]), f"{shown(found[0])} could be an ID or a number.", mend)

    def _typed(self, kind: Kind) -> str:
        return self._reading.key("types", {self._name: kind})

    def _error(self, row: int, problem: str, mend: str = "") -> RoostError:
        return self._reading.error(self._lines[row], f"{self._name}: {problem}", mend)


def _is_spoilt_number(text: str) -> bool:
    return is_dressed_number(text) or text in ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?")


def _missing(cell: str) -> str:
    return MISSING + cell.removeprefix(LEFT_OFF)


def _inferred_with_gaps(cells: list[str]) -> list[str]:
    """Empty if the column is text."""
    plain = cells if _SPECIAL.isdisjoint(cells) else [cell for cell in cells if cell not in _SPECIAL]
    if not plain or inferred(plain[:1])[0][0] == "s":
        return []
    values = inferred(plain)
    if values[0][0] == "s" or (values[0][0] == "b" and not _INFINITIES.isdisjoint(cells)):
        return []
    if plain is cells:
        return values
    remaining = iter(values)
    special = {cell: _missing(cell) if cell in GAPS else "f" + cell for cell in _SPECIAL}
    return [special.get(cell) or next(remaining) for cell in cells]


def _with_points(cells: list[str]) -> list[str]:
    is_number = re.compile(_DECIMAL_COMMA).fullmatch
    return [cell.replace(",", ".") if is_number(cell) else cell for cell in cells]


def _unmarked(cells: list[str]) -> tuple[list[str], bool]:
    """A workbook's cells, and whether it stores them all as text. One number typed as text doesn't decide that."""
    filled = [cell for cell in cells if cell not in GAPS]
    is_text = bool(filled) and all(cell.startswith(AS_TEXT) for cell in filled)
    return [cell.removeprefix(AS_TEXT) for cell in cells], is_text
