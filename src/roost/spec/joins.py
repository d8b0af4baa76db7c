"""The names in a join of two steps' rows."""

from __future__ import annotations

from collections.abc import Sequence

from roost.spec.model import Spec, Step


def join_names(spec: Spec, step: Step, first: Sequence[str], second: Sequence[str]) -> Sequence[str]:
    """Those that a pair must agree on, given each parent's parameters that didn't come from a column."""
    names = step.join_on or [name for name in first if name in second]
    if not names:
        problem = f"{' and '.join(step.parents)} have no parameter in common to pair their rows by."
        raise spec.error(step, "for_each", f'{problem} Name a parameter or a column of both, as join_on = ["NAME"].')
    return names


def prefixed(parent: str, name: str) -> str:
    return f"{parent.replace('-', '_')}_{name}"


def joined_names(spec: Spec, step: Step, on: Sequence[str], first: Sequence[str], second: Sequence[str]) -> list[str]:
    """The parameters that the join gives, in display order."""
    shared = set(first).intersection(second).difference(on)
    names = [prefixed(step.parents[0], name) if name in shared else name for name in first]
    for name in second:
        if name not in on or name not in first:
            names.append(prefixed(step.parents[1], name) if name in shared else name)
    for index, name in enumerate(names):
        if name in names[:index]:
            raise spec.error(step, "for_each", f"this would give two parameters named {name}. Rename one.")
    return names
