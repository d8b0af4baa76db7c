"""A step's points: its seeds, table and sweep, crossed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from roost.common.values import SEPARATOR, python_of, values_in
from roost.spec.axes import Axis
from roost.spec.axis_sources import resolved
from roost.spec.limits import MAX_POINTS
from roost.spec.model import Spec, Step
from roost.spec.parameters import check_clashes, check_templates, origins, seed_key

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

    def spread(self, convert: Callable[[str], T]) -> Iterator[T]:
        """Its value at every point. Each is converted once, however many points share it."""
        converted = map(convert, self.values)
        cycled = converted if self.times == 1 else chain.from_iterable(repeat(list(converted), self.times))
        return cycled if self.each == 1 else chain.from_iterable(map(repeat, cycled, repeat(self.each)))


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
        from roost.spec.step_table import load_table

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
    rows: Iterable[Iterable[str]] = _fields(columns) if columns else [()]
    total = math.prod(len(factor[0]) for factor in factors)
    seed_of: Iterable[int] = ()
    if seeds and step.for_each:
        seed_of = chain.from_iterable(map(repeat, range(len(seeds.points)), repeat(total // len(seeds.points))))
    if step.only_if:
        from roost.spec.condition import verdicts

        def objects(name: str) -> Iterator[Any]:
            return columns[name].spread(lambda value: python_of(value) if value else None)

        kept = verdicts(spec, step, names, objects, total)
        rows, seed_of = compress(rows, kept), compress(seed_of, kept)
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


def _fields(columns: Mapping[str, _Column]) -> Iterator[tuple[str, ...]]:
    """Each point's fields, sorted by name."""
    return zip(*(columns[name].spread(partial(_field, f"{name}=")) for name in sorted(columns)), strict=True)


def _field(prefix: str, value: str) -> str:
    return value and prefix + value


def check_size(spec: Spec, step: Step, sizes: Sequence[int]) -> None:
    total = math.prod(sizes)
    if total > MAX_POINTS:
        count = f"{total:,}" if total < 10**30 else "too many"
        problem = f"this makes {count} points, and the limit is {MAX_POINTS:,}, counted before only_if."
        key = "sweep" if step.axes else "table" if step.table else seed_key(step)
        raise spec.error(step, key, f"{problem} Use fewer values, or let each task loop over some.")
