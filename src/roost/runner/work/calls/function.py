"""Calling the user's function with the parameters that it names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, TextIO

from roost.common.failure import EXCEPTION, Failure

_TAKES_ANY_KEYWORD = 0x08  # inspect.CO_VARKEYWORDS


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._names = _parameters_named(function)

    def call(self, parameters: Mapping[str, Any]) -> Any:
        if self._names is None or self._names.issuperset(parameters):
            return self._function(**parameters)
        return self._function(**{name: parameters[name] for name in self._names.intersection(parameters)})


def _parameters_named(function: Callable[..., Any]) -> frozenset[str] | None:
    """None if it takes any."""
    if type(function) is FunctionType and not vars(function):  # `inspect` costs more than many a call
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return None if code.co_flags & _TAKES_ANY_KEYWORD else frozenset(names)
    import inspect

    parameters = inspect.signature(function).parameters
    return None if any(each.kind == each.VAR_KEYWORD for each in parameters.values()) else frozenset(parameters)


def failure_for(error: BaseException, log: TextIO) -> Failure:
    """Print the traceback, from the user's first frame on. The message is left whole, to be masked before it is cut."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("roost.runner."):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames, file=log)
    code = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
    message = f"{type(error).__name__}: {error}".encode(errors="backslashreplace").decode()
    return Failure(EXCEPTION, message, code)
