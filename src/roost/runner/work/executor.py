"""Running one command or call of a task, watching it, and seeing that it has wholly ended."""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from roost.common import failure
from roost.common.failure import Failure
from roost.common.redaction import Redactor
from roost.protocol.config import StageConfig
from roost.runner.host import processes
from roost.runner.ipc.commands import JoinStep, WorkerConfig
from roost.runner.ipc.slot import Slot
from roost.runner.ipc.tickets import HELD_VARIABLE
from roost.runner.work.children import Children
from roost.runner.work.columns import returned_columns
from roost.runner.work.eviction import Eviction
from roost.runner.work.outputs import is_output
from roost.runner.work.parameters import Parameters
from roost.runner.work.scratch import Scratch
from roost.runner.work.shell import Shell
from roost.runner.work.task import Task

if TYPE_CHECKING:
    from roost.runner.work.calls.fresh import FreshCalls
    from roost.runner.work.checkpoints import Checkpointer

_CODES = {failure.TIMEOUT: 124, failure.MEMORY: 137, failure.INTERRUPTED: 143}
_SAVE_EVERY = 0.5  # seconds between two copies of a running task's logs


class Toolkit(NamedTuple):
    """What a worker keeps from step to step."""

    slot: Slot
    children: Children
    fresh: FreshCalls | None  # once a step has had a call without `reuse`


class Executor:
    def __init__(self, config: WorkerConfig, toolkit: Toolkit, join: JoinStep, scratch: Scratch) -> None:
        self._config = config
        self._slot, self._children, self._fresh = toolkit
        self._children.watch = self._watch
        self._scratch = scratch
        self.task: Task | None = None  # the one to watch
        self.environment = join.environment
        self.redactor = Redactor(config["secrets"].values())
        self.shell = Shell(join.environment, self._children)
        self.parameters = Parameters(config["vars"], config["task_env"], join.environment)
        self.is_spent = False  # a task may have wrecked a `reuse` module's state, or may still be running
        self._saved_at = 0.0
        self._saved_progress = (0, 0)  # an attempt, and the size of its logs
        self._exported_try = "1"  # what ROOST_ATTEMPT is in this process
        self._last_stage = len(config["stages"]) - 1
        self._calls_differ = bool(config["task_env"] or self._last_stage)  # in their variables
        self._leaves_files = bool(config["outputs"] or config["intermediates"])
        self._folder = os.fsencode(scratch.folder)
        self.checkpointer: Checkpointer | None = None
        if settings := config["checkpoint"]:
            from roost.runner.work import checkpoints

            texts = self.parameters.whole_environment
            self.checkpointer = checkpoints.Checkpointer(settings, join.folder, self._slot, texts)
        self._eviction = Eviction(self._slot, self._children, self.checkpointer)
        self.reused = None
        if targets := [stage["call"] for stage in config["stages"] if stage["call"] and stage["reuse"]]:
            from roost.runner.work.calls.reused import ReusedCalls

            self.reused = ReusedCalls(self._slot.call_logs, targets, scratch.digest)

    def run_shell(self, task: Task, index: int, command: str, extra: Mapping[str, str]) -> int:
        arguments: Sequence[str] = task.details.get("arguments", ())
        try:
            code = self.shell.run(command, {**self.parameters.variables(task), **extra}, arguments, task.logs)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise Failure(failure.EXIT, "its parameters are too long for a command line", 126) from None
        self._end_stage(task, index, self.shell.peak, code)
        return code

    def run_fresh(self, task: Task, index: int, stage: StageConfig, target: str) -> dict[str, str]:
        assert self._fresh
        is_typical = index == 0 and "inputs" not in task.details
        arguments, own_env = self.parameters.arguments(task), self.parameters.own_env(task)
        variables = _call_variables(task, stage)
        try:
            return self._fresh.run(target, arguments, variables, own_env, is_typical, task.logs)
        finally:
            self._end_stage(task, index, self._fresh.peak, processes.exit_code(self._fresh.status))

    def run_reused(self, task: Task, index: int, stage: StageConfig, target: str) -> dict[str, str]:
        assert self.reused
        if task.details or self._calls_differ or self._exported_try != "1" or stage["turnstile"]:
            os.environ.update(_call_variables(task, stage), **self.parameters.own_env(task))
            self._exported_try = os.environ["ROOST_ATTEMPT"]
        if index or "inputs" in task.details:
            self.reused.check_files(target)
        if index:
            task.save(self._slot.saved_task, self.redactor)
        self._slot.enter(index, True)
        try:
            if verdict := self._slot.verdict():  # given between stages, when there was nothing to kill
                raise self.condemned(task, verdict)
            return returned_columns(self.reused.run(target, self.parameters.arguments(task), task.logs))
        finally:
            self._slot.enter(index, False)
            os.chdir(self._folder)
            if (peak := self.reused.take_peak()) > task.peak:
                task.peak = peak
            if self._leaves_files or index < self._last_stage:
                self.reused.flush_files((f"{self._scratch.folder}/", f"{self.environment.get('TMPDIR')}/"))
            if self._children.has_leftovers():
                self.is_spent = True
                self._end_stage(task, index, 0, 0)
                self.reused.collect(task.logs)

    def _end_stage(self, task: Task, index: int, peak: int, exit_code: int) -> None:
        if self._slot.is_stopping():
            self._eviction.end(task, exit_code)
        task.peak = max(task.peak, peak)
        if self._children.has_leftovers():
            self._settle_leftovers(task, index)
        self._children.drain(task.logs)
        if verdict := self._slot.verdict():
            raise self.condemned(task, verdict)

    def _settle_leftovers(self, task: Task, index: int) -> None:
        from roost.runner.work import leftovers

        def matters(path: str) -> bool:
            if index < self._last_stage:
                return True
            texts = self.parameters.whole_environment(task)
            patterns = [*self._config["outputs"], *self._config["intermediates"]]
            return is_output(os.path.relpath(path, self._scratch.folder), patterns, texts)

        stopped = leftovers.end_stage(self._children, matters, task.logs)
        if stopped and not task.cut_short:
            task.cut_short = leftovers.failure_for(stopped, self._scratch.folder)

    def condemned(self, task: Task, kind: str) -> Failure:
        if kind == failure.TIMEOUT:
            message = f"it ran past its timeout of {task.details.get('timeout') or self._config['timeout']:g} s"
        elif kind == failure.MEMORY:
            allowed = task.details.get("memory") or self._config["memory"]
            message = (
                f"it used more than its {allowed / 2**20:.0f} MB of memory" if allowed else "it used up the memory"
            )
        else:
            message = "its place at a turnstile couldn't be renewed"
        return Failure(kind, message, _CODES[kind])

    def _watch(self) -> bool:
        assert self.task
        progress = (self.task.attempt, sum(log.size() for log in self.task.logs))
        if progress != self._saved_progress and time.time() > max(self._saved_at, self.task.started) + _SAVE_EVERY:
            self._saved_at, self._saved_progress = time.time(), progress
            with suppress(OSError):  # the task can do without followers, and is judged when it ends
                self.task.save(self._slot.saved_task, self.redactor)
        if self._slot.is_stopping():
            self._eviction.tell(self.task)
        elif self.checkpointer:
            self.checkpointer.save_if_due(self.task)
        return self._slot.verdict() is not None


def _call_variables(task: Task, stage: StageConfig) -> dict[str, str]:
    return {"ROOST_ATTEMPT": str(task.details.get("try", 1)), HELD_VARIABLE: stage["turnstile"] or ""}
