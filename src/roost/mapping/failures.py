"""Saying why a map has failed, and what would mend it."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from roost.errors import RoostError
from roost.humanize import counted
from roost.mapping.task import CannotLoad, python_version
from roost.view.logs import TaskLog
from roost.view.summary import Status, printable, status_text

if TYPE_CHECKING:
    from roost.api import Experiment
    from roost.results.rows import Rows

_MOST_LINES = 60
_USUAL_GLIBC, _RECENT_GLIBC = 17, 28  # minor versions: what `software` takes hosts to have, and what most wheels need


class MapError(RoostError):
    """`rows` are those of the calls that succeeded, and `experiment.logs("map")` tells of the others."""

    def __init__(self, message: str, rows: Rows, experiment: Experiment) -> None:
        super().__init__(message)
        self.rows = rows
        self.experiment = experiment

    def __reduce__(self) -> tuple[object, ...]:
        """An exception is rebuilt from its message alone, which would break a process pool that this one crosses."""
        return type(self), (str(self), self.rows, self.experiment)


def explanation(name: str, status: Status, first: TaskLog | None, libraries: Iterable[str]) -> str:
    """`first` is the first call that failed."""
    if first is None:
        return f"{name} didn't finish.\n{status_text(status)}"
    step = status.steps[0]
    cause = first.cause.removeprefix("stage 1: ")
    if cause.startswith(f"{CannotLoad.__name__}: "):
        reason = cause.partition(": ")[2]
        return f"The Python on {first.host} can't load {name}: {reason}.\n{_software(libraries)}"
    lines = [
        f"{step.failed:,} of {counted(step.total or 0, 'call')} of {name} failed. "
        f"The first was {first.task}{first.host and f', on {first.host}'}: {cause}"
    ]
    if printed := first.stderr.decode(errors="replace").rstrip():
        lines += ["", *printed.split("\n")[-_MOST_LINES:], ""]
    if missing := re.match(r"ModuleNotFoundError: No module named '(\w+)", cause):
        lines.append(f"The Python there lacks {missing[1]}. {_software([*libraries, missing[1]])}")
    elif cause.startswith("FileNotFoundError"):
        lines.append("Each call runs in a folder of its own, which has only the files that inputs=[...] lists.")
    lines.append("Calls that succeeded are kept, and won't run again unless the function changes.")
    return printable("\n".join(lines))


def _software(libraries: Iterable[str]) -> str:
    """The key that gives tasks the versions which this process has."""
    from importlib.metadata import packages_distributions, version

    providers = packages_distributions()
    wanted = set(libraries) - sys.stdlib_module_names - {"cloudpickle", "roost"}
    packages = sorted({package for library in wanted for package in providers.get(library, ())})
    software: dict[str, object] = {"conda": [f"python={python_version()}"]}
    if packages:
        software["pip"] = [f"{package}=={version(package).partition('+')[0]}" for package in packages]
    if (glibc := max(map(_glibc_for, packages), default=0)) > _USUAL_GLIBC:
        software["glibc"] = f"2.{glibc}"
    return f"To bring this Python's versions along, give roost.map:\n    software={json.dumps(software)}"


def _glibc_for(package: str) -> int:
    """What its wheels need, to judge by the one that is installed. One that was built some other way doesn't say."""
    from importlib.metadata import distribution

    wheel = distribution(package).read_text("WHEEL") or ""
    return max(map(int, re.findall(r"manylinux_2_(\d+)", wheel)), default=_RECENT_GLIBC if "-linux_" in wheel else 0)
