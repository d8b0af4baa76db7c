"""Emptying the job's own /tmp, /var/tmp and stand-in home between tasks, as each plain job would have new ones."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress

from roost.common.folders import remove

_TEMPORARY = ("/tmp", "/var/tmp")


class JobFolders:
    """The supervisor's part: which folders are the job's own, and what in them no task made.

    Workers read the latter from `kept_list`, which is absent while a step may be adding to it.
    """

    def __init__(self, sandbox: str, home: str, kept_list: str) -> None:
        self.kept_list = kept_list
        self.temporary = [folder for folder in _TEMPORARY if _is_mounted_from(sandbox, folder)]
        self._folders = {*self.temporary, home}
        self._preparing: set[str] = set()  # steps
        self._keep_what_is_there()

    def add_home(self, home: str) -> None:
        self._folders.add(home)

    def begin_preparing(self, step: str) -> None:
        self._preparing.add(step)
        remove(self.kept_list)

    def end_preparing(self, step: str) -> None:
        if step in self._preparing:
            self._preparing.remove(step)
            if not self._preparing:
                self._keep_what_is_there()

    def _keep_what_is_there(self) -> None:
        with suppress(OSError):  # without the list, nothing is removed
            with open(f"{self.kept_list}.new", "w") as file:
                json.dump(_paths_in(list(self._folders)), file)
            os.rename(f"{self.kept_list}.new", self.kept_list)


def remove_litter(folders: Sequence[str], kept_list: str) -> None:
    """For a worker, while no task is running in its job."""
    if paths := _paths_in(folders):  # before the list is read, so that what a step adds meanwhile is in neither
        with suppress(OSError), open(kept_list) as file:
            for path in set(paths).difference(json.load(file)):
                with suppress(OSError):
                    remove(path)


def _paths_in(folders: Sequence[str]) -> list[str]:
    paths = []
    for folder in folders:
        try:
            paths += [f"{folder}/{name}" for name in os.listdir(folder)]
        except OSError:  # a task may have removed its home
            with suppress(OSError):
                os.mkdir(folder)
    return paths


def _is_mounted_from(sandbox: str, folder: str) -> bool:
    """Otherwise it may be the whole host's, and what is in it isn't ours to remove."""
    for job_folder in (sandbox, sandbox.removesuffix("/scratch")):  # the second from 25.4
        with suppress(OSError):
            if job_folder.strip("/") and os.path.samefile(folder, job_folder + folder):
                return True
    return False
