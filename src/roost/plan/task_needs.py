"""The resources of each task, in a step whose points choose some."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from roost.common.values import names_used, values_in
from roost.humanize import task_name
from roost.spec.amounts import amount
from roost.spec.model import Spec, Step
from roost.spec.source import Invalid


class Needs(NamedTuple):
    cpus: int
    gpus: int
    memory: int | None
    disk: int | None
    timeout: float | None


def needs_of(spec: Spec, step: Step, points: Iterable[str]) -> Iterator[Needs]:
    names = sorted({name for template in step.chosen.values() for name in names_used(template)})
    usual, variables = Needs(step.cpus, step.gpus, step.memory, step.disk, step.timeout), spec.vars_of(step)
    known: dict[tuple[str | None, ...], Needs] = {}
    for point in points:
        values = {**variables, **values_in(point)}
        if (choice := tuple(map(values.get, names))) not in known:
            known[choice] = usual
            for key, template in step.chosen.items():
                try:
                    known[choice] = known[choice]._replace(**{key: amount(key, template, values)})
                except KeyError as unset:
                    raise spec.error(step, key, f"${unset.args[0]} is no parameter or var.") from None
                except Invalid as error:
                    raise spec.error(step, key, f"where {task_name(point, names)}: {error.problem}") from None
        yield known[choice]
