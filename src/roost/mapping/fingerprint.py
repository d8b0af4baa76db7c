"""A digest of a function and of every value that it uses.

A pickle's bytes won't serve: they hold line numbers, a notebook's file names, random names for classes, and sets in
an order that differs from one process to the next. This follows the same objects that a pickle would, without those.
"""

import dis
import enum
import hashlib
import marshal
import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, TypeVar

import cloudpickle

from roost.mapping.modules import Modules, codes_in, imports_in
from roost.mapping.pickling import CACHED_FUNCTION, module_state

_SIMPLE = frozenset([type(None), type(...), bool, int, float, complex, str, bytes])
_MARSHAL_VERSION = 2  # the last whose bytes don't depend on which objects are shared
# What a class gathers by being used or pickled, and what tells only where it was written.
_INCIDENTAL = frozenset(
    "__dict__ __weakref__ __doc__ __slotnames__ __firstlineno__ _abc_impl _value2member_map_".split()  # noqa: SIM905
)


class Unpicklable(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.names: list[str] = []  # of the variables that lead to it, outermost first


class Fingerprint:
    """The digest, and what was met on the way to it."""

    def __init__(self, thing: object, modules: Modules) -> None:
        self.classes: dict[str, type] = {}  # those that travel by value, by digest
        self.codes: list[CodeType] = []
        self.own_modules: set[str] = set()
        self.libraries: set[str] = set()  # top-level names
        self.imported: set[str] = set()  # by statements inside functions
        self._modules = modules
        self._depths: dict[int, int] = {}  # of the objects that are being followed
        self._known: dict[int, tuple[bytes, object]] = {}  # with the object, so that its id isn't used again
        try:
            self.digest = self._of(thing).hex()[:24]
        except RecursionError:
            raise Unpicklable("it is nested too deeply") from None
        self._known.clear()

    def _of(self, thing: Any) -> bytes:
        kind = type(thing)
        if kind in _SIMPLE or (kind in (list, tuple) and _SIMPLE.issuperset(map(type, thing))):
            return hashlib.sha256(marshal.dumps(thing, _MARSHAL_VERSION)).digest()
        if id(thing) in self._known:
            return self._known[id(thing)][0]
        if id(thing) in self._depths:
            return self._of(("a cycle", len(self._depths) - self._depths[id(thing)]))
        self._depths[id(thing)] = len(self._depths)
        hasher = hashlib.sha256()
        for part in self._parts(thing):
            hasher.update(self._of(part))
        del self._depths[id(thing)]
        self._known[id(thing)] = (hasher.digest(), thing)
        if isinstance(thing, type) and not self._is_importable(thing):
            self.classes.setdefault(hasher.hexdigest()[:24], thing)
        return hasher.digest()

    def _parts(self, thing: Any) -> Iterable[object]:
        """A word for its kind, and then all that makes it what it is."""
        kind = type(thing)
        if kind in (list, tuple):
            return [kind.__name__, *thing]
        if kind is dict:
            return ["dict", list(thing), list(thing.values())]
        if isinstance(thing, set | frozenset):
            return ["set", kind, sorted(map(self._of, thing)), getattr(thing, "__dict__", None)]
        if kind in (pickle.PickleBuffer, bytearray):
            return [kind.__name__, hashlib.sha256(pickle.PickleBuffer(thing).raw()).digest()]
        if kind is CodeType:
            return _code_parts(thing)
        if kind is TypeVar:
            return ["type variable", thing.__name__]
        if isinstance(thing, ModuleType):
            own = self._note_module(thing.__name__) or thing.__name__ not in sys.modules
            return ["module", thing.__name__, self._variables(module_state(thing)) if own else None]
        if kind in (FunctionType, CACHED_FUNCTION) or isinstance(thing, type):
            if self._is_importable(thing):
                return ["imported", thing.__module__, thing.__qualname__]
            if kind is CACHED_FUNCTION:
                return ["cached", thing.__wrapped__]
            return self._function_parts(thing) if kind is FunctionType else self._class_parts(thing)
        return self._reduced(thing)

    def _function_parts(self, function: FunctionType) -> list[object]:
        code = function.__code__
        self.codes.append(code)
        self.imported.update(imports_in(code, function.__globals__.get("__package__") or ""))
        used = {name: function.__globals__[name] for name in _globals_in(code) if name in function.__globals__}
        enclosed = dict(_contents(code.co_freevars, function.__closure__ or ()))
        defaults = (function.__defaults__, function.__kwdefaults__)
        return ["function", function.__name__, code, defaults, *map(self._variables, (used, enclosed, vars(function)))]

    def _class_parts(self, kind: type) -> list[object]:
        own = {name: each for name, each in vars(kind).items() if not isinstance(each, MemberDescriptorType)}
        members = [each.value for each in kind.__members__.values()] if issubclass(kind, enum.Enum) else None
        attributes = self._variables({name: own[name] for name in own.keys() - _INCIDENTAL})
        return ["class", kind.__qualname__, type(kind), kind.__bases__, members, attributes]

    def _reduced(self, thing: Any) -> list[object]:
        try:
            reducer = cloudpickle.Pickler.dispatch_table.get(type(thing))
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(5)
        except Exception as error:  # a __reduce__ may raise anything
            raise Unpicklable(str(error)) from None
        if isinstance(reduced, str):  # the name of a global
            module = getattr(thing, "__module__", None) or type(thing).__module__
            if self._note_module(module):
                raise Unpicklable(f"a {type(thing).__name__} is pickled by its name, which no other process has")
            return ["global", module, reduced]
        return ["object", *(list(part) if isinstance(part, Iterator) else part for part in reduced)]

    def _variables(self, variables: Mapping[str, object]) -> list[object]:
        digests: list[object] = []
        for name in sorted(variables):
            try:
                digests += [name, self._of(variables[name])]
            except Unpicklable as error:
                error.names.insert(0, name)
                raise
        return digests

    def _is_importable(self, thing: Any) -> bool:
        """Whether a host finds this function or class by its name."""
        module = thing.__module__ or "__main__"
        if module == "builtins" and isinstance(thing, type):  # some of which have no name there
            return True
        found = reduce(
            lambda outer, name: getattr(outer, name, None), thing.__qualname__.split("."), sys.modules.get(module)
        )
        return not self._note_module(module) and found is thing

    def _note_module(self, name: str) -> bool:
        """Returns whether it is the user's own."""
        if name in self.own_modules or self._modules.is_own(name):
            self.own_modules.add(name)
            return True
        self.libraries.add(name.partition(".")[0])
        return False


def _code_parts(code: CodeType) -> list[object]:
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    return ["code", code.co_code, code.co_exceptiontable, code.co_consts, counts, names]


def _globals_in(code: CodeType) -> set[str]:
    steps = (step for inner in codes_in(code) for step in dis.get_instructions(inner))
    return {step.argval for step in steps if step.opname.endswith("_GLOBAL")}


def _contents(names: Iterable[str], cells: Iterable[CellType]) -> Iterator[tuple[str, object]]:
    for name, cell in zip(names, cells, strict=True):
        with suppress(ValueError):  # it hasn't been assigned yet
            yield name, cell.cell_contents
