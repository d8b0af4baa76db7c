"""`only_if`: which points to keep."""

from __future__ import annotations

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
            if name not in names and name not in spec.vars and not hasattr(builtins, name):
                raise spec.error(step, "only_if", undefined(name, dict.fromkeys([*names, *spec.vars])))


def verdicts(
    spec: Spec, step: Step, names: Collection[str], objects: Callable[[str], Iterable[Any]], total: int
) -> list[bool]:
    """Whether to keep each of `total` points. `objects` gives a parameter's value at every one."""
    free = _free_names(step)
    used = [name for name in free if name in names]
    needs_prelude = bool(spec.prelude) and any(name not in names and name not in spec.vars for name in free)
    scope = spec.python_names() if needs_prelude else {name: python_of(value) for name, value in spec.vars.items()}
    keep = eval(f"lambda {', '.join(used)}: True if ({step.only_if}\n) else False", scope)
    kept: list[bool] = []
    values: tuple[Any, ...] = ()
    try:
        with spec.python.surroundings() if needs_prelude else contextlib.nullcontext():
            for values in zip(*map(objects, used), strict=True) if used else repeat((), total):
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
