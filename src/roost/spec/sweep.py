"""A step's points: seeds, table and sweep crossed; or what a proposer asks for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, compress, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from roost.errors import RoostError
from roost.runner.values import SEPARATOR, point_of, python_of, values_in
from roost.spec.axes import Axis, first_repeat, resolved
from roost.spec.limits import MAX_POINTS, MAX_TABLE_BYTES
from roost.spec.literals import inferred, is_dressed_number, shown, tagged
from roost.spec.model import Spec, Step
from roost.spec.names import parameter_problem
from roost.spec.parameters import check_clashes, check_templates, origins, seed_key
from roost.spec.text import read_text

if TYPE_CHECKING:
    from roost.spec.table import Table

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


def sweep_points(spec: Spec, step: Step, results: Path, seeds: Points | None = None) -> Points:
    """Every point of the step. The seeds, which come from for_each, dataset or each_host, vary slowest."""
    if step.rounds and not step.axes and not step.table:
        return Points((), [])
    axes = [resolved(spec, step, axis, results) for axis in step.axes]
    sizes = [len(seeds.points) if seeds else 1, *(axis.size for axis in axes)]
    check_size(spec, step, sizes)
    table = load_table(spec, step, results) if step.table else None
    check_size(spec, step, [*sizes, len(table.lines) if table else 1])
    parameters = origins(step, seeds.names if seeds else (), table.names if table else ())
    names = tuple(name for name, _ in parameters)
    check_clashes(spec, step, parameters)
    if seeds and not seeds.points:
        return Points(names, [])
    check_templates(spec, step, names)
    if seeds and len(set(seeds.points)) < len(seeds.points):
        raise spec.error(step, seed_key(step), "this gives the same point twice. Remove the duplicate at its source.")
    if seeds and not (table or axes or step.only_if):
        return Points(names, list(seeds.points))

    factors = [_seed_columns(seeds)] if seeds and seeds.names else []
    factors += [table.columns] if table else []
    factors += [_axis_columns(spec, step, axis) for axis in axes]
    columns = dict(zip(names, _crossed(factors), strict=True))
    rows: Iterable[Iterable[str]] = _fields(columns) if columns else [()]
    if step.only_if:
        from roost.spec.condition import verdicts

        def objects(name: str) -> Iterator[Any]:
            return columns[name].spread(lambda value: python_of(value) if value else None)

        rows = compress(rows, verdicts(spec, step, names, objects, math.prod(len(factor[0]) for factor in factors)))
    if seeds and not all(all(columns[name].values) for name in seeds.names):
        rows = (filter(None, row) for row in rows)
    return Points(names, list(map(SEPARATOR.join, rows)))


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


def table_text(spec: Spec, step: Step, results: Path) -> str:
    label = step.table
    assert label
    folder, rest = spec.locate(label, results)

    def read() -> str:
        try:
            return read_text(folder / rest, label, MAX_TABLE_BYTES)
        except OSError as error:
            mend = "Check that step's outputs." if label[0] == "@" else "Give a path from the experiment's folder."
            raise spec.error(step, "table", f"can't read {folder / rest}: {error.strerror}. {mend}") from None

    return read() if label[0] == "@" else spec.snapshot.remember(f"spec.table:{label}", read)


def table_names(text: str, label: str) -> list[str]:
    from roost.spec.table import read_header

    names, line = read_header(text, label)
    for name in names:
        if problem := parameter_problem(name):
            note = " The first line must name the columns: add one, or delete any title above it."
            raise RoostError(f"{label}:{line}: {problem}{'' if name.isidentifier() else note}")
    return names


def load_table(spec: Spec, step: Step, results: Path) -> Table:
    from roost.spec.table import read_table

    assert step.table
    text = table_text(spec, step, results)
    table_names(text, step.table)
    table = read_table(text, step.table)
    # A step that generates a table may have found nothing to do; a person has made a slip.
    if not table.lines and step.table[0] != "@":
        raise spec.error(step, "table", f"{step.table} has no rows under its header. Add some, or set skip = true.")
    if (step.only_if or any(stage.call for stage in step.stages)) and not text.lstrip().startswith("{"):
        _refuse_dressed_numbers(step.table, table)
    if pair := first_repeat(table.columns):
        first, second = (table.lines[index] for index in pair)
        raise RoostError(f"{step.table}:{second}: this row repeats line {first}. Remove one, or add a seed column.")
    return table


def _refuse_dressed_numbers(label: str, table: Table) -> None:
    """Python would get the whole column as text, and compute nonsense with it."""
    for name, column in zip(table.names, table.columns, strict=True):
        cells = dict.fromkeys(column) if column and column[0][0] == "s" else {}
        odd = (cell for cell in cells if inferred([cell[1:]])[0][0] not in "if")
        if (
            (first := next(odd, None))
            and is_dressed_number(first[1:])
            and all(is_dressed_number(each[1:]) for each in odd)
        ):
            mend = "Write numbers like -1234.5, or use JSON Lines if it is meant as text."
            raise RoostError(
                f"{label}:{table.lines[column.index(first)]}: {name}: {shown(first[1:])} isn't a plain number. {mend}"
            )


def proposed_points(spec: Spec, step: Step, rows: Iterable[Mapping[str, Any]]) -> Points:
    """The distinct points among a proposer's dicts that only_if keeps."""
    proposals = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or not row or not all(isinstance(name, str) for name in row):
            problem = f'proposal {number} is {shown(row)}. Return a list of dicts, like [{{"rate": 0.1}}].'
            raise spec.error(step, "rounds", problem)
        try:
            proposals.append({name: tagged(value) for name, value in row.items()})
        except ValueError as error:
            raise spec.error(step, "rounds", f"proposal {number}: {error}") from None
    return _proposed(spec, step, proposals)


def proposed_csv(spec: Spec, step: Step, text: str) -> Points:
    """The same for a table that a proposer printed. Printing nothing proposes nothing."""
    from roost.spec.table import read_table

    if not text.strip():
        return Points((), [])
    try:
        table = read_table(text, "the proposer's output")
    except RoostError as error:
        raise spec.error(step, "rounds", str(error)) from None
    if not table.lines:  # a stray message must not pass for a header with nothing to propose
        _check_proposed_names(spec, step, table.names)
    return _proposed(spec, step, [dict(zip(table.names, row, strict=True)) for row in zip(*table.columns, strict=True)])


def _check_proposed_names(spec: Spec, step: Step, names: Sequence[str]) -> None:
    for name in names:
        if problem := parameter_problem(name):
            raise spec.error(step, "rounds", f"among the proposed parameters, {problem}")
    check_clashes(spec, step, [(name, "rounds") for name in names])


def _proposed(spec: Spec, step: Step, proposals: list[dict[str, str]]) -> Points:
    if len(proposals) > MAX_POINTS:
        raise spec.error(step, "rounds", f"more than the limit of {MAX_POINTS:,} points were proposed. Propose fewer.")
    names = tuple({name: None for values in proposals for name in values})
    _check_proposed_names(spec, step, names)
    if step.only_if and proposals:
        from roost.spec.condition import verdicts

        def objects(name: str) -> list[Any]:
            return [python_of(values[name]) if name in values else None for values in proposals]

        proposals = list(compress(proposals, verdicts(spec, step, names, objects, len(proposals))))
    for shape in {tuple(values): None for values in proposals}:
        check_templates(spec, step, shape)
    by_text: dict[str, str] = {}
    for values in proposals:
        by_text.setdefault(point_of({name: value[1:] for name, value in values.items()}), point_of(values))
    return Points(names, list(by_text.values()))
