"""One entry of a sweep, and the values it stands for."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from roost.spec.literals import shown, tagged
from roost.spec.source import Invalid, KeyPath
from roost.spec.spans import Span, span_of


class Axis(NamedTuple):
    """Exactly one of the last four fields is set."""

    key: str  # as typed: "seed" or "mode, width"
    names: tuple[str, ...]
    columns: Sequence[Sequence[str]] | None = None  # for each name, its tagged values
    span: Span | None = None
    glob: str | None = None
    python: str | None = None

    @property
    def size(self) -> int:
        """Of a resolved axis."""
        return self.span.size if self.span else len(self.values()[0])

    def values(self) -> Sequence[Sequence[str]]:
        """The columns of a resolved axis."""
        if self.span:
            return [self.span.values()]
        assert self.columns is not None
        return self.columns


def names_in(key: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in key.split(","))


def axis_of(given: list[Any] | dict[str, Any], path: KeyPath) -> Axis:
    """From a list, or from a table whose keys have been checked one by one. Raises ValueError or Invalid."""
    key = str(path[-1])
    names = names_in(key)
    if isinstance(given, list):
        return Axis(key, names, columns=columns_of(names, given, path))
    for form in ("python", "glob"):
        if form in given and len(given) > 1:
            raise ValueError(f"{form} can't go with other keys. Remove them.")
    if "python" in given:
        return Axis(key, names, python=given["python"])
    if len(names) > 1:
        raise ValueError('names that vary together take a list of lists. Write it like [["fast", 4], ["exact", 8]].')
    if "glob" in given:
        return Axis(key, names, glob=given["glob"])
    if "from" not in given or "to" not in given:
        raise ValueError("a range needs both ends. Write it like { from = 1, to = 10 }.")
    return Axis(key, names, span=span_of(given))


def first_repeat(columns: Sequence[Sequence[str]]) -> tuple[int, int] | None:
    """The places of the first two rows that a shell stage couldn't tell apart."""

    def rows() -> Iterator[tuple[str, ...]]:
        return zip(*(map(itemgetter(slice(1, None)), column) for column in columns), strict=True)

    # Hashes take far less memory than rows, and nearly always settle it.
    if len(set(map(hash, rows()))) < len(columns[0]):
        seen: dict[tuple[str, ...], int] = {}
        for index, row in enumerate(rows()):
            if seen.setdefault(row, index) != index:
                return seen[row], index
    return None


def columns_of(names: tuple[str, ...], items: list[Any], path: KeyPath) -> list[list[str]]:
    if not items:
        raise ValueError("there are no values, so the step would have no tasks. Give some, or set skip = true.")
    width = len(names)
    values: list[str] = []
    try:
        for item in items:
            if width == 1:
                values.append(tagged(item))
                continue
            row = item.tolist() if hasattr(item, "tolist") else item
            if not isinstance(row, list | tuple) or len(row) != width:
                raise ValueError(f"{shown(row)} is not a list of {width} values. Give one each for {', '.join(names)}.")
            values += [tagged(value) for value in row]
    except ValueError as error:
        raise Invalid((*path, len(values) // width), str(error)) from None
    columns = [values[start::width] for start in range(width)]
    if repeat := first_repeat(columns):
        first, second = repeat
        raise Invalid((*path, second), f"{shown(items[second])} repeats item {first + 1}. Remove one.")
    return columns
