"""A step's points: its seeds, table and sweep, crossed. A sweep's globs and Python are resolved here."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from itertools import chain, compress, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from roost.common.ordering import natural_key
from roost.common.values import SEPARATOR, python_of, values_in
from roost.spec.axes import Axis, columns_of
from roost.spec.limits import MAX_POINTS
from roost.spec.literals import shown
from roost.spec.model import Spec, Step
from roost.spec.points.parameters import check_clashes, check_templates, origins, seed_key
from roost.spec.prelude import described
from roost.spec.provenance_files import without_provenance
from roost.spec.source import Invalid, KeyPath, dotted
from roost.spec.spans import span_of

if TYPE_CHECKING:
    from roost.spec.tables.model import Sheet

T = TypeVar("T")


class Points(NamedTuple):
    names: tuple[str, ...]  # in display order
    points: list[str]  # in sweep order


class _Column(NamedTuple):
    """A parameter's values, and how they repeat through the crossing. An empty value is an absent one."""

    values: Sequence[str]
    each: int
    times: int

    def spread(self, convert: Callable[[str], T], kept: Sequence[bool] | None = None) -> Iterator[T]:
        """Its value at every point that is kept. Each is converted once, however many points share it."""
        if kept is not None and self.each == self.times == 1:
            return map(convert, compress(self.values, kept))
        converted = map(convert, self.values)
        cycled = converted if self.times == 1 else chain.from_iterable(repeat(list(converted), self.times))
        spread = cycled if self.each == 1 else chain.from_iterable(map(repeat, cycled, repeat(self.each)))
        return spread if kept is None else compress(spread, kept)


def sweep_points(
    spec: Spec, step: Step, results: Path, seeds: Points | None = None, rows_of_step: "Sheet | None" = None
) -> Points:
    """Every point of the step. The seeds, which come from for_each, dataset or each_host, vary slowest.

    `rows_of_step` stands in for a table that is an earlier step's results.
    """
    return seeded_points(spec, step, results, seeds, rows_of_step)[0]


def seeded_points(
    spec: Spec, step: Step, results: Path, seeds: Points | None, rows_of_step: "Sheet | None"
) -> tuple[Points, Sequence[int]]:
    """The same, and for a `for_each` step which seed each point came from."""
    if step.rounds and not step.axes and not step.table:
        return Points((), []), ()
    axes = [resolved(spec, step, axis, results) for axis in step.axes]
    sizes = [len(seeds.points) if seeds else 1, *(axis.size for axis in axes)]
    check_size(spec, step, sizes)
    table = None
    if step.table:
        from roost.spec.points.table import load_table

        table = load_table(spec, step, results, rows_of_step)
    check_size(spec, step, [*sizes, len(table.lines) if table else 1])
    parameters = origins(step, seeds.names if seeds else (), table.names if table else ())
    names = tuple(name for name, _ in parameters)
    check_clashes(spec, step, parameters)
    if seeds and not seeds.points:
        return Points(names, []), ()
    check_templates(spec, step, names)
    if seeds and len(set(seeds.points)) < len(seeds.points):
        raise spec.error(step, seed_key(step), "this gives the same point twice. Remove the duplicate at its source.")
    if seeds and not (table or axes or step.only_if):
        return Points(names, list(seeds.points)), range(len(seeds.points))

    factors = [_seed_columns(seeds)] if seeds and seeds.names else []
    factors += [table.columns] if table else []
    factors += [_axis_columns(spec, step, axis) for axis in axes]
    columns = dict(zip(names, _crossed(factors), strict=True))
    total = math.prod(len(factor[0]) for factor in factors)
    seed_of: Iterable[int] = ()
    if seeds and step.for_each:
        seed_of = chain.from_iterable(map(repeat, range(len(seeds.points)), repeat(total // len(seeds.points))))
    kept = None
    if step.only_if:
        from roost.spec.points.condition import verdicts

        def objects(name: str) -> Iterator[Any]:
            return columns[name].spread(_object)

        kept = verdicts(spec, step, names, objects, total)
        seed_of = compress(seed_of, kept)
    rows: Iterable[Iterable[str]] = _fields(columns, kept) if columns else compress([()], kept or [True])
    inherited = [*(seeds.names if seeds else ()), *(table.names if table and rows_of_step else ())]
    if not all(all(columns[name].values) for name in inherited):
        rows = (filter(None, row) for row in rows)
    return Points(names, list(map(SEPARATOR.join, rows))), list(seed_of)


def _seed_columns(seeds: Points) -> Sequence[Sequence[str]]:
    columns: dict[str, list[str]] = {name: [""] * len(seeds.points) for name in seeds.names}
    for index, point in enumerate(seeds.points):
        for name, value in values_in(point).items():
            columns[name][index] = value
    return list(columns.values())


def _axis_columns(spec: Spec, step: Step, axis: Axis) -> Sequence[Sequence[str]]:
    columns = axis.values()
    # Lists were checked as they were read, and steps can't repeat; a count between close ends can.
    span = axis.span
    if span and not span.step and len({python_of(value) for value in columns[0]}) < span.size:
        raise spec.error(step, ("sweep", axis.key), "the ends are so close that values repeat. Lower count.")
    return columns


def _crossed(factors: Sequence[Sequence[Sequence[str]]]) -> Iterator[_Column]:
    sizes = [len(factor[0]) for factor in factors]
    for index, factor in enumerate(factors):
        for values in factor:
            yield _Column(values, math.prod(sizes[index + 1 :]), math.prod(sizes[:index]))


def _fields(columns: Mapping[str, _Column], kept: Sequence[bool] | None) -> Iterator[tuple[str, ...]]:
    """Each point's fields, sorted by name."""
    return zip(*(columns[name].spread(partial(_field, f"{name}="), kept) for name in sorted(columns)), strict=True)


def _object(value: str) -> Any:
    return python_of(value) if value else None


def _field(prefix: str, value: str) -> str:
    return value and prefix + value


def check_size(spec: Spec, step: Step, sizes: Sequence[int]) -> None:
    total = math.prod(sizes)
    if total > MAX_POINTS:
        count = f"{total:,}" if total < 10**30 else "too many"
        problem = f"this makes {count} points, and the limit is {MAX_POINTS:,}, counted before only_if."
        key = "sweep" if step.axes else "table" if step.table else seed_key(step)
        raise spec.error(step, key, f"{problem} Use fewer values, or let each task loop over some.")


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
            read = f"spec.python:{dotted(path)}" + (f" {step.name}" if step.vars else "")  # a default may use them
            form = spec.snapshot.remember(read, lambda: _evaluated(spec, step, axis, path))
            if "columns" in form:
                return Axis(axis.key, axis.names, columns=form["columns"])
            return Axis(axis.key, axis.names, span=span_of(form))
    except Invalid as error:
        raise spec.source.error(error.path, error.problem) from None
    except ValueError as error:
        raise spec.source.error(path, str(error)) from None
    return axis


def _evaluated(spec: Spec, step: Step, axis: Axis, path: KeyPath) -> dict[str, Any]:
    """A range stays a range, so that a huge one is refused without being built."""
    assert axis.python
    names = spec.python_names(step)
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
    return {"columns": columns_of(axis.names, items, path)}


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

    found = without_provenance(glob.iglob(pattern, root_dir=folder, recursive=True), folder, pattern)
    paths = set(islice(found, MAX_POINTS + 1))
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
