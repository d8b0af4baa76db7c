"""One entry of a sweep, and the values it stands for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from roost.common.ordering import natural_key
from roost.spec.limits import MAX_POINTS
from roost.spec.literals import shown, tagged
from roost.spec.prelude import described
from roost.spec.source import Invalid, KeyPath, dotted
from roost.spec.spans import Span, span_of

if TYPE_CHECKING:
    from roost.spec.model import Spec, Step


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
        return Axis(key, names, columns=_columns(names, given, path))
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


def resolved(spec: Spec, step: Step, axis: Axis, results: Path) -> Axis:
    """The axis with its glob or its Python replaced by what they gave."""
    path = spec.source.origin(step.name, ("sweep", axis.key))
    try:
        if pattern := axis.glob:
            folder, rest = spec.locate(pattern, results)
            if pattern.startswith("@"):
                found = _matches(folder, rest, in_results=True)
            else:
                found = spec.snapshot.remember(f"spec.glob:{pattern}", lambda: _matches(folder, rest))
            return Axis(axis.key, axis.names, columns=[found])
        if axis.python:
            form = spec.snapshot.remember(f"spec.python:{dotted(path)}", lambda: _evaluated(spec, axis, path))
            if "columns" in form:
                return Axis(axis.key, axis.names, columns=form["columns"])
            return Axis(axis.key, axis.names, span=span_of(form))
    except Invalid as error:
        raise spec.source.error(error.path, error.problem) from None
    except ValueError as error:
        raise spec.source.error(path, str(error)) from None
    return axis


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


def _columns(names: tuple[str, ...], items: list[Any], path: KeyPath) -> list[list[str]]:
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


def _evaluated(spec: Spec, axis: Axis, path: KeyPath) -> dict[str, Any]:
    """A range stays a range, so that a huge one is refused without being built."""
    assert axis.python
    names = spec.python_names()
    try:
        with spec.python.surroundings():
            result = eval(axis.python, names)
            if isinstance(result, range) and result and len(axis.names) == 1:
                return {"from": result[0], "to": result[-1], "step": result.step}
            items = _items(result, path)
    except Invalid:
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(described(error, names)) from None
    return {"columns": _columns(axis.names, items, path)}


def _items(result: Any, path: KeyPath) -> list[Any]:
    if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
        raise Invalid(path, f"the expression gave {shown(result)}, not a list. Put [ ] round a single value.")
    if not isinstance(result, Sized):
        result = list(islice(result, MAX_POINTS + 1))
    if len(result) > MAX_POINTS:
        raise Invalid(path, f"the expression gave more than the limit of {MAX_POINTS:,} values. Shorten it.")
    if isinstance(result, set | frozenset):  # whose order changes from run to run
        try:
            return sorted(result, key=natural_key if all(isinstance(item, str) for item in result) else None)
        except TypeError:
            return sorted(result, key=repr)
    return list(result.tolist() if hasattr(result, "tolist") else result)


def _matches(folder: Path, pattern: str, in_results: bool = False) -> list[str]:
    import glob

    paths = set(islice(glob.iglob(pattern, root_dir=folder, recursive=True), MAX_POINTS + 1))
    if "**" in pattern and not in_results:
        # Otherwise each run's outputs would join the next run's sweep.
        searched = pattern[: pattern.index("**")].count("/") + 1
        parts = {tuple(os.path.dirname(path).split("/")) for path in paths}
        parents = {"/".join(part[:end]) for part in parts for end in range(searched, len(part) + 1)} - {""}
        ours = tuple(f"{parent}/" for parent in parents if os.path.isdir(folder / parent / ".roost"))
        paths = {path for path in paths if not path.startswith(ours)}
    if not paths:
        raise ValueError(f"{shown(pattern)} matches nothing in {folder}. Mend the pattern, or create the files.")
    return ["s" + path for path in sorted(paths, key=natural_key)]
