"""`only_if`: which points to keep."""

import builtins
import contextlib
import symtable
from collections.abc import Callable, Collection, Iterable
from itertools import repeat
from typing import Any

from roost.common.values import python_of
from roost.spec.literals import shown
from roost.spec.model import Spec, Step
from roost.spec.prelude import described, undefined


def check_condition(spec: Spec, step: Step, names: Collection[str]) -> None:
    """Refuse a name that nothing defines. This doesn't run the prelude, so it can't judge a file that has one."""
    if not spec.prelude:
        for name in _free_names(step):
            if name not in names and name not in spec.vars_of(step) and not hasattr(builtins, name):
                raise spec.error(step, "only_if", undefined(name, dict.fromkeys([*names, *spec.vars_of(step)])))


def verdicts(
    spec: Spec, step: Step, names: Collection[str], objects: Callable[[str], Iterable[Any]], total: int
) -> list[bool]:
    """Whether to keep each of `total` points. `objects` gives a parameter's value at every one."""
    needs_prelude = bool(spec.prelude) and any(
        name not in names and name not in spec.vars_of(step) for name in _free_names(step)
    )
    if not needs_prelude or step.rounds or step.sources or step.each_host:
        return _evaluated(spec, step, names, objects, total, needs_prelude)

    def as_digits() -> str:
        return "".join(["1" if kept else "0" for kept in _evaluated(spec, step, names, objects, total, True)])

    # The prelude may read any file, so points that are known at the start are judged once for the whole run.
    return [digit == "1" for digit in spec.snapshot.remember(f"spec.only_if:{step.name}", as_digits)]


def _evaluated(
    spec: Spec,
    step: Step,
    names: Collection[str],
    objects: Callable[[str], Iterable[Any]],
    total: int,
    needs_prelude: bool,
) -> list[bool]:
    used = [name for name in _free_names(step) if name in names]
    scope = (
        spec.python_names(step)
        if needs_prelude
        else {name: python_of(value) for name, value in spec.vars_of(step).items()}
    )
    keep = eval(f"lambda {', '.join(used)}: True if ({step.only_if}\n) else False", scope)
    kept: list[bool] = []
    values: tuple[Any, ...] = ()
    rows = zip(*map(objects, used), strict=True) if used else repeat((), total)
    try:
        with spec.python.surroundings() if needs_prelude else contextlib.nullcontext():
            for values in rows:
                kept.append(keep(*values))
    except (Exception, SystemExit) as error:
        point = ", ".join(f"{name} = {shown(value)}" for name, value in zip(used, values, strict=False))
        where = f"where {point}: " if point and not isinstance(error, NameError) else ""
        raise spec.error(step, "only_if", where + described(error, scope | dict.fromkeys(names))) from None
    return kept


def _free_names(step: Step) -> list[str]:
    """The names that the expression may take from outside itself."""
    assert step.only_if
    tables, names = [symtable.symtable(step.only_if, "<only_if>", "eval")], set()
    for table in tables:
        tables += table.get_children()
        names |= {
            symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and not symbol.is_assigned()
        }
    return sorted(names)
