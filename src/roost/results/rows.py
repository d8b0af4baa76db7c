"""A step's rows as Python objects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from roost.errors import RoostError

if TYPE_CHECKING:
    import pandas

_EXACT_AS_FLOAT = 2**53


class Rows(list[dict[str, Any]]):
    """A step's rows, each a dict from names to Python values."""

    def __init__(self, names: list[str], rows: Iterable[dict[str, Any]]) -> None:
        super().__init__(rows)
        self.names = names

    def to_pandas(self) -> pandas.DataFrame:
        """Integers and booleans beside a gap get pandas' nullable types, so that they stay what they are."""
        try:
            import pandas
        except ImportError:
            raise RoostError("to_pandas needs pandas. Install it, or roost's `pandas` extra.") from None
        columns = {name: [row.get(name) for row in self] for name in self.names}
        series = {name: pandas.Series(cells, dtype=_dtype(cells)) for name, cells in columns.items()}
        return pandas.DataFrame(series, index=pandas.RangeIndex(len(self)))


def _dtype(cells: list[Any]) -> str | None:
    """None where pandas' own choice loses nothing."""
    kinds = set(map(type, cells))
    if kinds == {bool, type(None)}:
        return "boolean"
    if int not in kinds:
        return None
    integers = [cell for cell in cells if type(cell) is int]
    low, high = min(integers), max(integers)
    if kinds <= {int, type(None)}:
        name = "Int64" if low >= -(2**63) and high < 2**63 else "UInt64" if low >= 0 and high < 2**64 else "object"
        return name.lower() if kinds == {int} else name
    return None if max(-low, high) <= _EXACT_AS_FLOAT else "object"
