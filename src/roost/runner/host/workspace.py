"""A runner's own folders on a host."""

from __future__ import annotations

import fcntl
import os
import sys
import time
from contextlib import suppress
from functools import partial

from roost.common.folders import remove
from roost.runner.background import BackgroundThread
from roost.runner.entry import python_arguments
from roost.runner.host.bash import quote
from roost.runner.host.full_disk import create_mark
from roost.runner.host.private import private_folder

RUNNERS, KEPT, CACHE, SOFTWARE = "runners", "kept", "cache", "software"


def expanded(setting: str) -> str:
    """`scratch_dir` and `cache_dir` may use the host's variables and `~`."""
    return os.path.abspath(os.path.expanduser(os.path.expandvars(setting)))


def user_folder(setting: str, part: str) -> str:
    folder = f"{private_folder(expanded(setting))}/{part}"
    os.makedirs(folder, 0o700, exist_ok=True)
    return folder


class Workspace:
    """A runner's folder in its sandbox or in one `scratch_dir`, locked while it lives.

    Each open step has a folder in it, for its queue, its `setup` and its unsent outputs. Each worker has one for its
    tasks to run in, whose path stays the same from step to step, as the libraries that it keeps may remember it.
    """

    def __init__(self, parent: str, runner: str, kept_folder: str | None = None) -> None:
        self.folder = f"{os.path.realpath(parent)}/{runner}"
        self.kept_folder = kept_folder  # where scratch folders can outlive the runner
        self.programs = f"{self.folder}/bin"
        self.home = f"{self.folder}/home"  # for tasks on a host that gives them none
        self.held = f"{self.folder}/held"  # files for later steps
        self._steps = 0
        os.makedirs(self.folder, 0o700, exist_ok=True)  # an earlier step may have got half way
        self._lock = os.open(f"{self.folder}/lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            os.makedirs(self.home, exist_ok=True)
            os.makedirs(self.held, exist_ok=True)
            create_mark(self.folder)
            install_roost_cp(self.programs, [sys.executable, "-I", "-S"], "/bin/sh")
        except OSError:
            os.close(self._lock)
            raise

    def new_step_folder(self) -> str:
        """A step that is opened again gets another, as its last may not have been removed yet."""
        self._steps += 1
        folder = f"{self.folder}/step-{self._steps}"
        for path in (folder, f"{folder}/outbox", f"{folder}/tmp"):
            os.mkdir(path)
        return folder


def install_roost_cp(folder: str, python: list[str], shell: str) -> None:
    os.makedirs(folder, exist_ok=True)
    command = " ".join(map(quote, [*python, *python_arguments("programs.copy")]))
    with open(os.open(f"{folder}/roost-cp", os.O_WRONLY | os.O_CREAT, 0o700), "w") as script:
        script.write(f'#!{shell}\nexec {command} "$@"\n')


class Workspaces:
    def __init__(self, sandbox: str, runner: str, experiment: str) -> None:
        self.main = Workspace(sandbox, runner)
        self._remover = BackgroundThread()
        self._runner = runner
        self._experiment = experiment
        self._others: dict[str, Workspace] = {}

    def under(self, scratch_dir: str | None) -> Workspace:
        if not scratch_dir:
            return self.main
        parent = os.path.realpath(user_folder(scratch_dir, RUNNERS))
        if parent not in self._others:
            remove_abandoned(parent)
            kept = f"{os.path.dirname(parent)}/{KEPT}/{self._experiment}/{self._runner}"
            self._others[parent] = Workspace(parent, self._runner, kept)
        return self._others[parent]

    def discard(self, folder: str) -> None:
        """Remove a step's or a worker's folder, in the background."""
        self._remover.add(partial(_remove_quietly, folder))

    def remove(self) -> None:
        self._remover.finish()
        for workspace in (self.main, *self._others.values()):
            _remove_quietly(workspace.folder)


def _remove_quietly(folder: str) -> None:
    with suppress(OSError):
        remove(folder)


def remove_abandoned(parent: str) -> None:
    """Clear up after runners that were killed outright."""
    for name in os.listdir(parent):
        with suppress(OSError), open(f"{parent}/{name}/lock", "r+b") as lock:
            if os.fstat(lock.fileno()).st_mtime < time.time() - 1:  # else its owner may be about to lock it
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(f"{parent}/{name}")
