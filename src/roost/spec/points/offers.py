"""The names that a step's rows will have, as far as the file alone tells, and what `for_each` makes of them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from roost.errors import suggestion
from roost.spec.model import Spec, Step
from roost.spec.points.parameters import fixed_seed_names


class Offer(NamedTuple):
    names: list[str]
    swept: list[str] | None  # those that didn't come from a column; None if only a run can tell
    is_complete: bool


def seeds_offered(spec: Spec, step: Step, offers: Mapping[str, Offer]) -> Offer:
    """The parameters that a step has before its own table and sweep."""
    if not step.for_each:
        return Offer(list(fixed_seed_names(step)), list(fixed_seed_names(step)), True)
    for parent in step.parents:
        _check_offered(spec, step, "join_on", step.join_on, parent, offers[parent])
        _check_offered(spec, step, "group_by", step.group_by, parent, offers[parent])
    first, second = offers[step.parents[0]], offers[step.parents[-1]]
    if step.group_by:
        return Offer(list(step.group_by), first.swept and [name for name in step.group_by if name in first.swept], True)
    if len(step.parents) == 1:
        return first
    if first.swept is None or second.swept is None:
        return Offer([], None, False)
    on = join_names(spec, step, first.swept, second.swept)
    names = joined_names(spec, step, on, first.names, second.names)
    # If one has as a column what the other sweeps, the run settles what it counts as.
    swept = joined_names(spec, step, on, first.swept, second.swept)
    return Offer(names, swept if set(swept) <= set(names) else None, first.is_complete and second.is_complete)


def _check_offered(spec: Spec, step: Step, key: str, names: Sequence[str], parent: str, offer: Offer) -> None:
    for name in names:
        if offer.is_complete and name not in offer.names:
            mend = suggestion(name, offer.names) if offer.names else "Give it a sweep or columns."
            raise spec.error(step, key, f"{parent} has no parameter or column {name}. {mend}")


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
