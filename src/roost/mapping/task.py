"""What each task of a map calls. It travels as a package of its own, beside the pickled function.

Any host's Python must get far enough to say why it can't go on, so this keeps to Python 3.9 and imports no roost.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any, BinaryIO, NamedTuple

PACKAGE = "_roost_map"
ABOUT, FUNCTION, SOURCES = "about.json", "function.pickle", "sources.json"  # in the package
POINT = "map_point"  # the parameter that names the pickle of those values which no table can hold
RETURNED = "returned.pickle"  # an output, when columns can't hold all that was returned

_LONGEST_TEXT = 10_000
_NUMPY_NUMBERS = ("float64", "int64", "bool", "bool_", "str_")

Classes = Mapping[str, type]  # those that travel by value, by their digests


class About(NamedTuple):
    python: str  # the version whose bytecode the pickles hold
    takes: list[str] | None  # the function's parameters; None if it takes any


class CannotLoad(Exception):
    """This Python can't stand in for the one that made the pickles."""


def python_version() -> str:
    return f"{sys.version_info[0]}.{sys.version_info[1]}"


def without_numpy(thing: Any) -> Any:
    """NumPy's usual numbers as Python's, which hold the same."""
    kind = type(thing)
    return thing.item() if kind.__module__ == "numpy" and kind.__name__ in _NUMPY_NUMBERS else thing


def fits_a_cell(thing: Any) -> bool:
    """Whether a table gives back exactly this."""
    if type(thing) is str:
        return len(thing) <= _LONGEST_TEXT and thing.isprintable()
    if type(thing) is int:
        return thing.bit_length() <= _LONGEST_TEXT
    return thing is None or type(thing) in (bool, float)


def load(file: BinaryIO, classes: Classes) -> Any:
    """A class that both sides have is sent by its digest, so that an instance is of the very class that each knows."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, digest: str) -> type:
            return classes[digest]

    return Unpickler(file).load()


def pickler_for(base: type[pickle.Pickler], file: BinaryIO, classes: Classes) -> pickle.Pickler:
    digests = {id(each): digest for digest, each in classes.items()}

    class Pickler(base):  # type: ignore[valid-type,misc]
        def persistent_id(self, thing: object) -> str | None:
            return digests.get(id(thing))

    return Pickler(file) if classes else base(file)


def call(**parameters: Any) -> dict[str, Any]:
    about, function, classes = _loaded()
    arguments = dict(parameters)
    if name := arguments.pop(POINT, None):
        values, own_classes = _unpickled(name, classes)
        arguments.update(values)
        classes = {**classes, **own_classes}
    if about.takes is not None:
        arguments = {name: arguments[name] for name in about.takes if name in arguments}
    try:
        returned = function(**arguments)
    except BaseException as error:
        _offer_sources()
        error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # from the user's own frame on
        raise
    return _columns(returned, parameters, classes)


@cache
def _loaded() -> tuple[About, Any, Classes]:
    with open(_in_scratch(f"{PACKAGE}/{ABOUT}")) as file:
        about = About(*json.load(file))
    if about.python != python_version():  # another version's bytecode may crash, or compute something else
        raise CannotLoad(f"it has Python {python_version()}, and the function is from Python {about.python}")
    function, classes = _unpickled(f"{PACKAGE}/{FUNCTION}", {})
    return about, function, classes


def _unpickled(name: str, classes: Classes) -> Any:
    with open(_in_scratch(name), "rb") as file:
        try:
            return load(file, classes)
        except Exception as error:
            raise CannotLoad(f"{type(error).__name__}: {error}") from error


def _offer_sources() -> None:
    """For tracebacks: no host has a notebook's cells."""
    import linecache

    with open(_in_scratch(f"{PACKAGE}/{SOURCES}")) as file:
        for path, numbered in json.load(file).items():
            lines = [numbered.get(str(number), "\n") for number in range(1, max(map(int, numbered)) + 1)]
            linecache.cache[path] = (0, None, lines, path)


def _columns(returned: Any, parameters: Mapping[str, Any], classes: Classes) -> dict[str, Any]:
    is_row = type(returned) is dict and all(type(name) is str for name in returned)
    row = {name: without_numpy(thing) for name, thing in (returned if is_row else {"value": returned}).items()}
    columns = {}
    is_whole = True
    for name, thing in row.items():
        if name in parameters:
            is_whole = is_whole and fits_a_cell(thing) and repr(thing) == repr(parameters[name])
        elif fits_a_cell(thing) and name.isprintable() and name[:1] not in ("", "_") and "=" not in name:
            columns[name] = thing
        else:
            is_whole = False
    if not is_whole:
        import cloudpickle

        with open(_in_scratch(RETURNED), "wb") as file:
            try:
                pickler_for(cloudpickle.Pickler, file, classes).dump(row)
            except Exception as error:
                raise pickle.PicklingError(f"what the function returned can't be sent back: {error}") from None
    return columns


def _in_scratch(name: str) -> str:
    """Wherever the function has since changed folder to."""
    return os.path.join(os.path.dirname(os.path.dirname(__file__)), name)
