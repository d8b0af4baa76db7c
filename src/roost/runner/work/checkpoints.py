"""Saving a task's checkpoint, and putting it back. The current folder is the task's."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Callable, Iterable, Mapping

from roost.common.failure import EXIT, Failure
from roost.common.folders import remove
from roost.protocol.config import CheckpointConfig
from roost.runner.checkpoints import FOLDER
from roost.runner.host import processes
from roost.runner.host.descriptors import files_being_written
from roost.runner.host.full_disk import was_full_since
from roost.runner.ipc.slot import Slot
from roost.runner.work import archive
from roost.runner.work.outputs import is_output, matches
from roost.runner.work.task import Stopped, Task

_MOST_IDLE_RESTARTS = 3


class Checkpointer:
    """For one task at a time, from `restore` to `discard`. `texts` gives the variables that its patterns may use."""

    def __init__(
        self, config: CheckpointConfig, step_folder: str, slot: Slot, texts: Callable[[Task], Mapping[str, str]]
    ) -> None:
        self.exit_code = config["exit_code"]
        self.every = config["every"]
        self._patterns = config["files"]
        self._folder = f"{step_folder}/{FOLDER}"
        self._workspace = os.path.dirname(step_folder)
        self._slot = slot
        self._texts = texts
        self._digest = ""  # of the last checkpoint
        self._saved_at = time.monotonic()
        self._idle_restarts = 0

    def restore(self, task: Task) -> None:
        self._digest, self._idle_restarts = "", 0
        if "checkpoint" in task.details:
            path = self._await_archive(task)
            label = archive.unpack(path, self._patterns) if os.path.getsize(path) else None
            os.unlink(path)
            self._digest = label.digest if label else ""
            afresh = "its checkpoint is damaged, or is of other files, so it starts afresh"
            task.logs[1].note("it goes on from its checkpoint" if label else afresh)
        self._saved_at = time.monotonic()

    def save(self, task: Task) -> bool:
        """No process may be writing. Returns whether there was anything new."""
        self._saved_at = time.monotonic()
        try:
            if was_full_since(self._workspace, task.started):  # the program may have ignored a failed write
                raise OSError(errno.ENOSPC, "its disk has been full")
            found = {path for pattern in self._patterns for path in matches(pattern, self._texts(task))}
            paths = sorted(path for path in found if not os.path.isabs(path) and path.split("/")[0] != "..")
            digest = archive.contents_digest(paths)
            if not paths or digest == self._digest:
                return False
            archive.pack(f"{self._folder}/{task.attempt}.out", archive.Label(list(self._patterns), paths, digest))
        except (OSError, KeyError) as error:
            task.logs[1].note(f"its checkpoint can't be saved: {error!r}")
            return False
        self._digest = digest
        return True

    def save_if_due(self, task: Task) -> None:
        """One that has yet to be sent holds back the next."""
        is_due = self.every and time.monotonic() > self._saved_at + self.every
        if is_due and not os.path.exists(f"{self._folder}/{task.attempt}.out"):
            self.save_while_paused(task)

    def save_while_paused(self, task: Task) -> None:
        """Unless one of the files is open for writing."""
        if self.being_written(task, self._slot.task_processes()):
            return
        with processes.paused(self._slot.task_processes) as pids:
            if pids is not None and not self.being_written(task, pids):
                self.save(task)

    def before_restart(self, task: Task) -> None:
        """A stage has exited with `exit_code`."""
        self._idle_restarts = 0 if self.save(task) else self._idle_restarts + 1
        if self._idle_restarts >= _MOST_IDLE_RESTARTS:
            code, times = self.exit_code or 1, self._idle_restarts
            raise Failure(EXIT, f"exit code {code}, {times} times in a row with no new checkpoint to save", code)

    def being_written(self, task: Task, pids: Iterable[int]) -> set[str]:
        paths = {path for pid in pids for path in files_being_written(pid)}
        return {path for path in paths if is_output(path, self._patterns, self._texts(task))}

    def discard(self, task: Task) -> None:
        remove(f"{self._folder}/{task.attempt}.out")

    def _await_archive(self, task: Task) -> str:
        path = f"{self._folder}/{task.attempt}"
        while not os.path.exists(f"{path}.in"):
            if os.path.islink(f"{path}.error"):
                raise OSError(f"its checkpoint can't be fetched: {os.readlink(f'{path}.error')}")
            if self._slot.is_stopping():
                raise Stopped
            time.sleep(0.01)
        return f"{path}.in"
