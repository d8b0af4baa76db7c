"""`key`: the parameters that name a task's folder."""

from __future__ import annotations

from collections.abc import Iterable

from roost.common.values import texts_in
from roost.errors import suggestion
from roost.humanize import task_name
from roost.spec.model import Spec, Step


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
