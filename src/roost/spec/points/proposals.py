"""The points that a step's proposer asks for, checked as a sweep's are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from roost.common.values import point_of
from roost.errors import RoostError
from roost.spec.limits import MAX_POINTS
from roost.spec.literals import shown, tagged
from roost.spec.model import Spec, Step
from roost.spec.names import parameter_problem
from roost.spec.points.parameters import check_clashes, check_templates
from roost.spec.points.sweep import Points


def proposed_points(spec: Spec, step: Step, rows: Iterable[Mapping[str, Any]]) -> Points:
    """The distinct points among a proposer's dicts. They have yet to pass only_if."""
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


def proposed_csv(spec: Spec, step: Step, output: bytes) -> Points:
    """The same for a table that a proposer printed. Printing nothing proposes nothing."""
    if not output.strip():
        return Points((), [])
    from roost.spec.tables.model import Reading
    from roost.spec.tables.options import TableOptions
    from roost.spec.tables.reader import sheet_of, table_in, unpacked

    reading = Reading("the proposer's output", TableOptions(), "proposals")
    try:
        sheet = sheet_of(unpacked(output, reading), reading)
        table = table_in(sheet, reading)
    except RoostError as error:
        raise spec.error(step, "rounds", str(error)) from None
    if not table.lines:  # a stray message must not pass for a header with nothing to propose
        _check_proposed_names(spec, step, [name for name in sheet.names if name])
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
    for shape in {tuple(values): None for values in proposals}:
        check_templates(spec, step, shape)
    by_text: dict[str, str] = {}
    for values in proposals:
        by_text.setdefault(point_of({name: value[1:] for name, value in values.items()}), point_of(values))
    return Points(names, list(by_text.values()))
