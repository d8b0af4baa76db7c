"""The variables and the Python that a step's tasks start from."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

from roost.common.values import expand, names_used, texts_in
from roost.protocol.config import StepConfig
from roost.runner.entry import python_arguments
from roost.runner.host.allocation import THREAD_VARIABLES, Allocation
from roost.runner.host.bash import find_program
from roost.runner.host.workspace import Workspace
from roost.runner.ipc.commands import EnterContainer
from roost.runner.ipc.slot import Slot
from roost.runner.ipc.tickets import FOLDER_VARIABLE

if TYPE_CHECKING:
    from roost.runner.software.container import Container

_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"
_NOT_INHERITED = ("_", "SHLVL", "PWD", "OLDPWD", "_CONDOR_CHIRP_CONFIG")


class StepFault(Exception):
    """A step can't run on this host."""


def kind_without_calls(workspace: Workspace) -> Hashable:
    """A worker that only starts programs gives each its variables, so it suits any such step on its disk."""
    return workspace


class TaskEnvironment:
    def __init__(self, config: StepConfig, allocation: Allocation, workspace: Workspace, folder: str) -> None:
        self._config = config
        self._folder = folder
        self._workspace = workspace
        self._temporary = f"{folder}/tmp"
        self._allocation = allocation
        self.container: Container | None = None
        self.programs = workspace.programs
        self.start_from({})

    def start_from(self, image: Mapping[str, str]) -> None:
        """Set the step's variables over the runner's, and over those of a container image."""
        config, allocation = self._config, self._allocation
        self.per_task: dict[str, str] = {}  # `env` templates that only a task can fill in
        cpus = str(min(config["cpus"], allocation.cpus))
        self.inherit(
            {
                "PATH": _USUAL_PATH,
                "HOME": self._workspace.home,
                **os.environ,
                **image,
                **dict.fromkeys((*THREAD_VARIABLES, "ROOST_CPUS"), cpus),
                "TMPDIR": self._temporary,
                "ROOST_HOST": allocation.host,
                **config["secrets"],
            }
        )
        known = {name: text for name, text in self.variables.items() if name not in config["parameters"]}
        for name, template in config["env"].items():
            if all(used in known for used in names_used(template)):
                self.variables[name] = expand(template, known)
            else:
                self.per_task[name] = template

    def inherit(self, variables: Mapping[str, str]) -> None:
        """Start from these variables: the runner's, and later those that `setup` leaves."""
        self.variables = {**variables, **texts_in(self._config["vars"])}
        for name in _NOT_INHERITED:
            self.variables.pop(name, None)

    def python(self) -> list[str]:
        """The command that starts a worker in the user's Python. It is empty for a step without calls."""
        if not self._config["has_calls"]:
            return []
        try:
            name = expand(self._config["interpreter"] or "python3", self.variables)
        except KeyError as unset:
            raise StepFault(f"interpreter uses ${unset.args[0]}, which is not set") from None
        if self.container:  # only a process inside can look for it
            path = os.path.join(f"{self._folder}/setup", name) if "/" in name else name
            return [path, *python_arguments("work.service")]
        found = name if "/" in name else find_program(name, self.variables.get("PATH", ""))
        usual = find_program("python3", os.environ.get("PATH", _USUAL_PATH))
        if not self._config["interpreter"] and found in (None, usual):
            found = sys.executable
        if found and not found.startswith("/"):
            found = f"{self._folder}/setup/{found}"
        if not found or not os.access(found, os.X_OK):
            raise StepFault(f"the interpreter {name!r} isn't there")
        return [found, *python_arguments("work.service")]

    def entry(self, log: str) -> EnterContainer | None:
        """What takes a new process into the step's container, if it has one."""
        return EnterContainer(self.container.command, self.container.environment, log) if self.container else None

    def of_slot(self, slot: Slot, gpus: Sequence[str], tickets: str) -> dict[str, str]:
        own = {"PWD": f"{slot.folder}/scratch", FOLDER_VARIABLE: f"{tickets}/{slot.number}"}
        if self.variables.get("TMPDIR") == self._temporary:
            own["TMPDIR"] = f"{slot.folder}/tmp"
        return {**self._of_any_slot(gpus), **own}

    def worker_kind(self, python: Sequence[str], gpus: Sequence[str]) -> Hashable:
        """A worker may go on from one step to another of the same kind.

        For calls it keeps libraries, which read variables on import, and which another `setup` might replace.
        """
        place = (self._workspace, *self.container.command) if self.container else kind_without_calls(self._workspace)
        if not python:
            return place
        variables = frozenset(self._of_any_slot(gpus).items())
        return (place, python[0], self._config["setup"], variables)

    def _of_any_slot(self, gpus: Sequence[str]) -> dict[str, str]:
        variables = {**self.variables, "ROOST_ATTEMPT": "1"}
        variables["PATH"] = f"{self.variables.get('PATH', '')}:{self.programs}"
        if "CUDA_VISIBLE_DEVICES" not in self._config["env"]:
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        if variables.get("TMPDIR") == self._temporary:
            del variables["TMPDIR"]
        return variables
