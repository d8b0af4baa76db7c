"""What a step's input folders and globs leave out: its "!patterns", and the experiment's own results."""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from roost.common.values import expand
from roost.spec.model import Spec, Step
from roost.store.layout import KEPT, RETIRED, STATE, Layout
from roost.store.owner import belongs_to, read_owner
from roost.store.retirement import nested_names


class Exclusions:
    """A pattern without a slash matches a name at any depth. Others are paths, like those of inputs."""

    def __init__(self, spec: Spec, step: Step, results: Path) -> None:
        self._names, self._sources, self._targets = _Patterns(), _Patterns(), _Patterns()
        self._is_empty = True
        texts = {name: value[1:] for name, value in spec.vars_of(step).items()}
        for template in step.inputs:
            if not template.startswith("!"):
                continue
            self._is_empty = False
            root, pattern = spec.locate(template[1:], results)
            if not pattern:
                raise _fault(spec, step, template, 'this leaves nothing out. Write it like "!*.log".')
            try:
                pattern = expand(pattern, texts, glob.escape).rstrip("/")
            except KeyError as unset:
                problem = f"what is left out is the same for every task, so it can't use ${unset.args[0]}. Use a var."
                raise _fault(spec, step, template, problem) from None
            if "/" in pattern or template.startswith("!@"):
                self._sources.add(_parts(os.path.join(glob.escape(str(root)), pattern)))
                self._targets.add(_parts(pattern))
            else:
                self._names.add([pattern])

    def covers(self, source: str, target: str) -> bool:
        """For a file by its path here, and its path in a task's folder."""
        if self._is_empty:
            return False
        parts = _parts(target)
        return (
            any(self._names.cover([part]) for part in parts)
            or self._sources.cover(_parts(source))
            or self._targets.cover(parts)
        )


class _Patterns:
    """A tree of patterns, part by part, so that a path meets only those that start as it does."""

    def __init__(self) -> None:
        self._ends_here = False
        self._plain: dict[str, _Patterns] = {}
        self._wild: dict[str, _Patterns] = {}

    def add(self, parts: Sequence[str]) -> None:
        if parts:
            branches = self._wild if glob.has_magic(parts[0]) else self._plain
            branches.setdefault(parts[0], _Patterns()).add(parts[1:])
        else:
            self._ends_here = True

    def cover(self, parts: Sequence[str]) -> bool:
        """Whether one matches the path, or a folder that holds it."""
        if self._ends_here or not parts:
            return self._ends_here
        if parts[0] in self._plain and self._plain[parts[0]].cover(parts[1:]):
            return True
        for pattern, rest in self._wild.items():
            if pattern == "**":
                if any(rest.cover(parts[start:]) for start in range(len(parts))):
                    return True
            elif fnmatchcase(parts[0], pattern) and rest.cover(parts[1:]):
                return True
        return False


class OwnFiles:
    """What roost itself has written among a step's inputs. With it, a step would be its own input."""

    def __init__(self, spec: Spec, results: Path) -> None:
        self._spec = spec
        self._results = results
        self._has_lock = spec.uses.software
        self._layouts = list(_with_enclosing(Layout(results)))

    def among(self, folder: str, names: Sequence[str]) -> set[str]:
        """Those of a folder's entries that are left out. Another experiment's results lose only their state."""
        own = {"__pycache__"}
        if self._has_lock and os.path.realpath(folder) == str(self._spec.lock.parent):
            own.add(self._spec.lock.name)
        if STATE in names:
            layout = Layout(Path(os.path.realpath(folder)))
            own |= {STATE, KEPT, RETIRED}
            if self._is_own(layout):
                own |= self._made_in(layout)
        return own

    def is_results_folder(self, folder: str) -> bool:
        return os.path.exists(f"{folder}/{STATE}") and self._is_own(Layout(Path(os.path.realpath(folder))))

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        """What the absolute paths of this run's results start with."""
        found = [f"{self._results}/"] if not self._spec.folder.is_relative_to(self._results) else []
        for layout in self._layouts:
            if layout.state.exists():
                paths = [f"{layout.results}/{name}/" for name in (STATE, KEPT, RETIRED, *self._made_in(layout))]
                found += [path for path in paths if not f"{self._spec.folder}/".startswith(path)]
        return (*found, f"{self._spec.lock}/") if self._has_lock else tuple(found)

    def _is_own(self, layout: Layout) -> bool:
        """This run's results, those around them, or those that the same file has under another --dir."""
        if any(layout.results == each.results for each in self._layouts):
            return True
        owner = read_owner(layout)
        return bool(owner and owner.file and belongs_to(layout, owner, self._spec.source.path))

    @staticmethod
    def _made_in(layout: Layout) -> set[str]:
        steps = {*nested_names(layout), *(name for name in layout.step_names() if layout.step(name).is_current())}
        return steps | {layout.report.name} if layout.has_report() else steps


def _with_enclosing(layout: Layout) -> Iterator[Layout]:
    """A results folder, and those of the experiments that it is nested in or is a replay for."""
    yield layout
    outer, replayed = Layout(layout.results.parent), Layout(layout.results.parent.parent)
    if layout.results == replayed.replay:
        yield replayed
    elif outer.results != layout.results and outer.state.exists() and not layout.is_outermost():
        yield from _with_enclosing(outer)


def _parts(path: str) -> list[str]:
    return os.path.normpath(path).split("/")


def _fault(spec: Spec, step: Step, template: str, problem: str) -> Exception:
    return spec.error(step, spec.source.item(step.name, "inputs", template), problem)
