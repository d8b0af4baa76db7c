"""Passing SIGTERM on to a task, and judging whether the files that it then leaves are a whole checkpoint."""

from __future__ import annotations

import os
import signal
import time
from typing import TYPE_CHECKING, NoReturn

from roost.runner.host import processes
from roost.runner.ipc.slot import Slot
from roost.runner.work.children import Children
from roost.runner.work.task import Stopped, Task

if TYPE_CHECKING:
    from roost.runner.work.checkpoints import Checkpointer

_WAIT_FOR_WRITER = 3.0  # seconds for a process that the signal would kill to close a checkpoint's file
_SIGNALLED = range(129, 193)  # exit codes, as a shell gives them


class Eviction:
    """Only for a slot that is stopping."""

    def __init__(self, slot: Slot, children: Children, checkpointer: Checkpointer | None) -> None:
        self._slot = slot
        self._children = children
        self._checkpointer = checkpointer
        self._first_try: float | None = None
        self._is_told = False
        self._can_save = False  # it handles the signal, and that cuts short no writer of its files

    def tell(self, task: Task) -> None:
        """Call it again and again while the task runs."""
        if self._is_told:
            return
        self._first_try = self._first_try or time.monotonic()
        with processes.paused(self._slot.task_processes) as found:
            pids = found or self._slot.task_processes()
            if self._checkpointer:
                surviving = [pid for pid in pids if processes.survives(pid, signal.SIGTERM)]
                being_written = self._checkpointer.being_written
                would_tear = being_written(task, pids) - being_written(task, surviving)
                if would_tear and time.monotonic() < self._first_try + _WAIT_FOR_WRITER:
                    return
                self._can_save = bool(surviving) and not would_tear
                if self._checkpointer.every and found and not (surviving or would_tear):
                    self._checkpointer.save(task)
            self._is_told = True
            processes.kill(pids, signal.SIGTERM)

    def end(self, task: Task, exit_code: int) -> NoReturn:
        """The stage's command has exited. A program that it started may still be saving."""
        if not (self._is_told or self._children.has_leftovers()):  # it had ended of its own accord
            self._can_save = self._checkpointer is not None and exit_code in (0, self._checkpointer.exit_code)
        codes = [exit_code]
        while orphans := [pid for pid in processes.children(os.getpid()) if pid not in self._children.servers]:
            ended = [os.waitpid(pid, os.WNOHANG) for pid in orphans]
            codes += [processes.exit_code(status) for pid, status in ended if pid]
            if self._children.pause(0.02, task.logs):
                raise Stopped
        was_killed = any(code in _SIGNALLED and code != processes.TERMINATED for code in codes)
        if self._checkpointer and self._can_save and not was_killed and not self._slot.verdict():
            self._checkpointer.save(task)
        raise Stopped
