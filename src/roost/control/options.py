"""A run's options and a choice of tasks, as a caller gives them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypedDict

from roost.errors import RoostError

if TYPE_CHECKING:
    from roost.plan.run import Options


class RunOptions(TypedDict, total=False):
    """The command line's flags of the same names."""

    set: Mapping[str, Any]
    only: str | Iterable[str]
    rerun: str | Iterable[str]
    accept: str | Iterable[str]
    limit: int | None
    keep_scratch: bool


class Untyped(str):
    """A value for `set` as typed on a command line: it is a number if it looks like one, and the var isn't text."""


def checked(given: RunOptions) -> "Options":
    from roost.plan.run import Options

    if unknown := given.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    limit = given.get("limit")
    if limit is not None and limit < 1:
        raise RoostError("--limit must be at least 1.")
    overrides = {name: _value(name, thing) for name, thing in given.get("set", {}).items()}
    only, rerun, accept = (_names(given.get(key, ())) for key in ("only", "rerun", "accept"))
    return Options(overrides, only, rerun, accept, limit, given.get("keep_scratch", False))


def _names(given: Any) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _value(name: str, thing: Any) -> str:
    from roost.spec.literals import tagged

    try:
        return f"?{thing}" if isinstance(thing, Untyped) else tagged(thing)
    except ValueError as error:
        raise RoostError(f"{name}: {error}") from None


def texts_of(where: Mapping[str, Any] | None) -> dict[str, str] | None:
    return None if where is None else {name: _value(name, thing)[1:] for name, thing in where.items()}
