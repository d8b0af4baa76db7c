"""What a step's points choose, task by task: the `key` that names a folder, and resources."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from roost.common.values import names_used, texts_in, values_in
from roost.errors import suggestion
from roost.humanize import task_name
from roost.spec.keys.amounts import amount
from roost.spec.model import Spec, Step
from roost.spec.source import Invalid


def check_keys(spec: Spec, step: Step, points: Iterable[str], named: dict[tuple[str, ...], str]) -> None:
    """Refuse points that the key doesn't tell from each other, or from those `named` so far, which they join."""
    for point in points:
        texts = texts_in(point)
        for name in step.key:
            if name not in texts:
                raise spec.error(step, "key", f"{name} is not a parameter of every task. {suggestion(name, texts)}")
        if (other := named.setdefault(tuple([texts[name] for name in step.key]), point)) != point:
            others = texts_in(other)
            differing = [name for name in {**texts, **others} if texts.get(name) != others.get(name)]
            mend = f"They differ in {differing[0]}: add it." if differing else "Remove key."
            raise spec.error(step, "key", f"two tasks have {task_name(point, step.key)}. {mend}")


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
