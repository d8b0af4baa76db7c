"""Pickling with cloudpickle, for a host that has none of the user's own modules."""

import marshal
import operator
import sys
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType, ModuleType
from typing import Any, BinaryIO

import cloudpickle

from roost.mapping.task import Classes, pickler_for

CACHED_FUNCTION = type(lru_cache(print))
_IMPORT_MACHINERY = ("__builtins__", "__cached__", "__doc__", "__file__", "__loader__", "__path__", "__spec__")


def module_state(module: ModuleType) -> dict[str, Any]:
    left_out = (*_IMPORT_MACHINERY, "__warningregistry__")
    return {name: thing for name, thing in vars(module).items() if name not in left_out}


def dump(thing: object, file: BinaryIO, own_modules: Iterable[str], classes: Classes) -> None:
    """What `own_modules` hold goes by value. `classes` are those that the reader has already."""
    added = [sys.modules[name] for name in {*own_modules} - cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler_for(_Pickler, file, classes).dump(thing)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: Any) -> Any:
        by_value = cloudpickle.list_registry_pickle_by_value
        if type(thing) is CodeType:  # cloudpickle drops the file's name, which a traceback needs
            return marshal.loads, (marshal.dumps(thing),)
        if isinstance(thing, ModuleType) and thing.__name__ in by_value():  # as state, modules may import each other
            return ModuleType, (thing.__name__,), module_state(thing)
        if type(thing) is CACHED_FUNCTION and (thing.__module__ in by_value() or "<locals>" in thing.__qualname__):
            return operator.call, (_Cache(**thing.cache_parameters()), thing.__wrapped__)
        return super().reducer_override(thing)


class _Cache:
    """Is unpickled as the decorator that `lru_cache` gives."""

    def __init__(self, maxsize: int | None, typed: bool) -> None:
        self._arguments = (maxsize, typed)

    def __reduce__(self) -> tuple[Any, ...]:
        return lru_cache, self._arguments
