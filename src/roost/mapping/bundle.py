"""A function and its points as a step's inputs and table.

Each pickle is stored under its digest, and never written again. So the inputs of a function that hasn't changed are
the same bytes as before, and the usual rules decide what must run.
"""

import inspect
import json
import linecache
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path
from types import CodeType
from typing import Any, BinaryIO, NamedTuple

import cloudpickle

from roost.errors import RoostError
from roost.files import replacing
from roost.mapping import pickling, task
from roost.mapping.fingerprint import Fingerprint, Unpicklable
from roost.mapping.modules import Modules, codes_in
from roost.spec.names import parameter_problem
from roost.spec.tables.records import cell_value

_FORMAT = 1  # of what `task` reads and writes, since a stored bundle has its own copy of that


class Point(NamedTuple):
    given: Mapping[str, Any]
    cells: dict[str, Any]  # its row of the step's table
    rest: dict[str, Any]  # the values that its cells don't hold
    fingerprint: Fingerprint | None  # of those, if any point has some


class Bundle:
    def __init__(
        self, function: Callable[..., Any], name: str, points: Sequence[Mapping[str, Any]], variables: Container[str]
    ) -> None:
        self._function = function
        self._name = name
        self._modules = Modules()
        self._about = task.About(task.python_version(), _parameters_of(function, name, points, variables))
        self._fingerprint = self._fingerprint_of((_FORMAT, tuple(self._about), function), name)
        self.points = self._split(points)
        prints = [self._fingerprint, *(point.fingerprint for point in self.points if point.fingerprint)]
        imported = {name for each in prints for name in each.imported}
        self.libraries = imported.union(*(each.libraries for each in prints))
        self._own_files = self._modules.own_files(imported)

    def classes_of(self, point: Point) -> task.Classes:
        return {**self._fingerprint.classes, **self._own_classes(point)}

    def store(self, folder: Path) -> list[str]:
        """Returns the step's inputs."""
        folder = folder / self._fingerprint.digest
        if not folder.exists():
            self._store_function(folder)
        os.utime(folder)  # `clean` keeps the one that was used last
        inputs = [_literal(folder / task.PACKAGE), _literal(folder / "cloudpickle"), *map(_literal, self._own_files)]
        for number, point in enumerate(self.points, 1):
            if point.fingerprint and not (path := folder / point.cells[task.POINT]).exists():
                with replacing(path, 0o600) as file:
                    contents = (point.rest, self._own_classes(point))
                    self._dump(contents, file, point.fingerprint, self._fingerprint.classes, f"point {number}")
        if self.points[0].fingerprint:
            inputs.append(f"{_literal(folder)}/${task.POINT}")
        return inputs

    def _own_classes(self, point: Point) -> task.Classes:
        classes = point.fingerprint.classes if point.fingerprint else {}
        return {digest: each for digest, each in classes.items() if each not in self._fingerprint.classes.values()}

    def _split(self, points: Sequence[Mapping[str, Any]]) -> list[Point]:
        """A table needs the same names in each row, and no two rows alike. `task.POINT` makes up for what it lacks."""
        names = [name for name in points[0] if name != task.POINT and not parameter_problem(name)]
        names = [name for name in names if all(name in given for given in points)]
        split = []
        for given in points:
            values = {name: task.without_numpy(thing) for name, thing in given.items()}
            rest = {name: thing for name, thing in values.items() if name not in names or not _is_parameter(thing)}
            cells = {name: f"<{type(rest[name]).__name__}>" if name in rest else values[name] for name in names}
            split.append(Point(given, cells, rest, None))
        if names and not any(point.rest for point in split) and len(set(map(_texts, split))) == len(split):
            return split
        seen: Counter[tuple[str, ...]] = Counter()
        fingerprints: dict[object, Fingerprint] = {}  # many points may have the very same large values
        for index, point in enumerate(split):
            objects = tuple((name, id(thing)) for name, thing in point.rest.items())
            if objects not in fingerprints:
                fingerprints[objects] = self._fingerprint_of(point.rest, f"point {index + 1}")
            fingerprint = fingerprints[objects]
            key = (*_texts(point), fingerprint.digest)
            seen[key] += 1
            point.cells[task.POINT] = f"{fingerprint.digest}-{seen[key]}"
            split[index] = point._replace(fingerprint=fingerprint)
        return split

    def _fingerprint_of(self, thing: object, what: str) -> Fingerprint:
        try:
            return Fingerprint(thing, self._modules)
        except Unpicklable as error:
            culprit = f"{what} uses {', which uses '.join(error.names)}, which" if error.names else what
            raise _unsendable(culprit, error) from None

    def _store_function(self, folder: Path) -> None:
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
            package = Path(temporary, "bundle", task.PACKAGE)
            package.mkdir(parents=True)
            shutil.copyfile(task.__file__, package / "__init__.py")
            (package / task.ABOUT).write_text(json.dumps(self._about))
            (package / task.SOURCES).write_text(json.dumps(_sources(self._fingerprint.codes)))
            with (package / task.FUNCTION).open("wb") as file:
                self._dump((self._function, self._fingerprint.classes), file, self._fingerprint, {}, self._name)
            compiled = shutil.ignore_patterns("__pycache__")
            shutil.copytree(cloudpickle.__path__[0], package.with_name("cloudpickle"), ignore=compiled)
            package.parent.rename(folder)

    def _dump(self, thing: object, file: BinaryIO, seen: Fingerprint, classes: task.Classes, what: str) -> None:
        try:
            pickling.dump(thing, file, seen.own_modules, classes)
        except OSError:
            raise
        except Exception as error:  # a __reduce__ may raise anything
            raise _unsendable(what, error) from None


def _unsendable(what: str, error: Exception) -> RoostError:
    return RoostError(f"{what} can't be sent to another process: {error}. Make such a value inside the function.")


def _is_parameter(thing: Any) -> bool:
    return task.fits_a_cell(thing) and thing == thing  # to a table, NaN is a gap


def _texts(point: Point) -> tuple[str, ...]:
    """By which a table tells its rows apart."""
    return tuple(cell_value(cell)[1:] for cell in point.cells.values())


def _literal(path: Path | str) -> str:
    return str(path).replace("$", "$$")


def _parameters_of(
    function: Callable[..., Any], name: str, points: Sequence[Mapping[str, Any]], variables: Container[str]
) -> list[str] | None:
    """None if it takes any. Refuses points that lack one which it needs."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # some that are written in C don't say
        return None
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    for each in [each for each in named if each.default is each.empty and each.name not in variables]:
        if each.kind == each.POSITIONAL_ONLY:
            raise RoostError(f"{name} takes {each.name} only by position. Wrap it in a function that names it.")
        for number, point in enumerate(points, 1):
            if each.name not in point:
                raise RoostError(
                    f"{name} needs {each.name}, but point {number} has {', '.join(point) or 'nothing'}. "
                    "A point's values are passed by name; write **point to take them all."
                )
    return None if any(each.kind == each.VAR_KEYWORD for each in parameters) else [each.name for each in named]


def _sources(codes: Iterable[CodeType]) -> dict[str, dict[int, str]]:
    """The lines that a traceback could show, by file and number."""
    sources: dict[str, dict[int, str]] = {}
    for code in [inner for outer in codes for inner in codes_in(outer)]:
        linecache.checkcache(code.co_filename)
        for _, _, number in code.co_lines():
            if number and (line := linecache.getline(code.co_filename, number)):
                sources.setdefault(code.co_filename, {})[number] = line
    return sources
