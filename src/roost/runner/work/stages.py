"""What one task does: its stages in order, with their handlers, in the current folder."""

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
from roost.runner.ipc.tickets import FOLDER_VARIABLE, HELD_VARIABLE, Refused, turnstile
from roost.runner.work.children import Children
from roost.runner.work.columns import OutputReader, returned_columns
from roost.runner.work.eviction import Eviction, Stopped
from roost.runner.work.outputs import is_output
from roost.runner.work.parameters import Parameters
from roost.runner.work.scratch import Scratch
from roost.runner.work.shell import Shell
from roost.runner.work.task import Task

if TYPE_CHECKING:
    from roost.runner.work.calls.fresh import FreshCalls
    from roost.runner.work.checkpoints import Checkpointer

_HINTS = {
    127: " (a command wasn't found; is it in inputs?)",
    141: " (a program wrote to a pipe that its reader had closed, as `head` does, and stages run with pipefail)",
}
_CODES = {failure.TIMEOUT: 124, failure.MEMORY: 137, failure.INTERRUPTED: 143}
_LONGEST_EXCEPTION = 500  # characters of its message


class Toolkit(NamedTuple):
    """What a worker keeps from step to step."""

    slot: Slot
    children: Children
    fresh: FreshCalls | None  # once a step has had a call without `reuse`


class Stages:
    def __init__(self, config: WorkerConfig, toolkit: Toolkit, join: JoinStep, scratch: Scratch) -> None:
        self.config = config
        self.slot = toolkit.slot
        self.environment = environment = join.environment
        self.redactor = Redactor(config["secrets"].values())
        self.stages = config["stages"]
        self.children = toolkit.children
        self.children.watch = self._watch
        self.shell = Shell(environment, self.children)
        self.parameters = Parameters(config["vars"], config["task_env"], environment)
        self.is_spent = False  # a task may have wrecked a `reuse` module's state, or may still be running
        self._scratch = scratch
        self._secrets = {name: each for name, value in config["secrets"].items() if (each := Redactor([value]))}
        self._reserved = frozenset(config["reserved"])
        self._task: Task | None = None
        self._saved = (0.0, 0)
        self._try = "1"
        self._reader: OutputReader | None = None  # of the stage under way
        self.fresh = toolkit.fresh
        self.checkpointer: Checkpointer | None = None
        if settings := config["checkpoint"]:
            from roost.runner.work import checkpoints

            texts = self.parameters.whole_environment
            self.checkpointer = checkpoints.Checkpointer(settings, join.folder, self.slot, texts)
        self._restart_code = settings["exit_code"] if settings else None
        self._eviction = Eviction(self.slot, self.children, self.checkpointer)
        self.reused = None
        self._calls_differ = bool(config["task_env"]) or len(self.stages) > 1  # in their variables
        self._leaves_files = bool(config["outputs"] or config["intermediates"])
        self._folder = os.fsencode(scratch.folder)
        if targets := [stage["call"] for stage in self.stages if stage["call"] and stage["reuse"]]:
            from roost.runner.work.calls.reused import ReusedCalls

            self.reused = ReusedCalls(self.slot.call_logs, targets, scratch.digest)

    def run(self, task: Task, start: int = 0) -> None:
        self._task = task
        for index in range(start, len(self.stages)):
            if task.failure is None or self.stages[index]["always"]:
                try:
                    while self._run_stage(task, index):
                        assert self.checkpointer
                        self.checkpointer.before_restart(task)
                except Failure as failed:
                    self._handle(task, index, failed)

    def resume(self, task: Task, death: str) -> None:
        """Carry on with a task whose worker died."""
        self._task = task
        index, verdict = self.slot.stage(), self.slot.verdict()
        task.started = self.slot.clock() or task.started
        task.load(self.slot.saved_task)
        if self.reused and self.slot.calling():
            self.reused.collect(task.logs)
        self.slot.enter(index, False)
        self._handle(task, index, self._condemned(task, verdict) if verdict else Failure(failure.CRASH, death, 139))
        self.run(task, index + 1)

    def _run_stage(self, task: Task, index: int) -> bool:
        """Returns whether it has asked, by its exit code, to be started again."""
        if self.slot.is_stopping():
            raise Stopped
        stage = self.stages[index]
        self.slot.enter(index, False)
        self._reader = task.logs[0].listener = None
        try:
            if stage["turnstile"]:
                with turnstile(self.environment[FOLDER_VARIABLE], stage["turnstile"]):
                    self._perform(task, index, stage)
            else:
                self._perform(task, index, stage)
        except Refused as refusal:
            raise Failure(failure.EXIT, str(refusal)) from None
        except Failure as failed:
            if failed.exit_code != self._restart_code or failed.kind not in (failure.EXIT, failure.EXCEPTION):
                raise
            if task.cut_short:
                raise task.cut_short from None
            return True
        return False

    def _perform(self, task: Task, index: int, stage: StageConfig) -> None:
        target = stage["call"]
        if target and stage["reuse"]:
            columns = self._reused_call(task, index, stage, target)
        elif target:
            columns = self._fresh_call(task, index, stage, target)
        else:
            columns = self._shell_stage(task, index, stage)
        if task.cut_short:
            raise task.cut_short
        self._add_columns(task, columns)

    def _shell_stage(self, task: Task, index: int, stage: StageConfig) -> dict[str, str]:
        reader = self._listen(task, stage)
        held = {HELD_VARIABLE: stage["turnstile"]} if stage["turnstile"] else {}
        code = self._shell(task, index, stage["shell"] or "", held)
        if code == self._restart_code or (stage["ok_exit"] != "any" and code not in stage["ok_exit"]):
            raise Failure(failure.EXIT, f"exit code {code}{_HINTS.get(code, '')}", code)
        return reader.columns() if reader and not task.cut_short else {}

    def _listen(self, task: Task, stage: StageConfig) -> OutputReader | None:
        if stage["columns"] and not self._reader:
            self._reader = OutputReader(stage["columns"], self.redactor.text)
            task.logs[0].listener = self._reader.feed
        return self._reader

    def _add_columns(self, task: Task, columns: dict[str, str]) -> None:
        for name, value in columns.items():
            if name in self._reserved or f"\0{name}=" in f"\0{task.point}":
                raise Failure(failure.COLUMNS, f"column {name!r} has a parameter's name; rename it")
            for variable, secret in self._secrets.items():
                if secret.is_in(name) or secret.is_in(value[1:]):
                    raise Failure(
                        failure.COLUMNS,
                        f"column {name!r} holds the value of ${variable}, and no table may show a value from pass_env "
                        f'or secrets. If it is not secret, put it in [vars] and give --set {variable}="${variable}"',
                    )
        task.columns.update(columns)

    def _shell(self, task: Task, index: int, command: str, extra: Mapping[str, str]) -> int:
        arguments: Sequence[str] = task.details.get("arguments", ())
        try:
            code = self.shell.run(command, {**self.parameters.variables(task), **extra}, arguments, task.logs)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise Failure(failure.EXIT, "its parameters are too long for a command line", 126) from None
        self._end_stage(task, index, self.shell.peak, code)
        return code

    def _fresh_call(self, task: Task, index: int, stage: StageConfig, target: str) -> dict[str, str]:
        from roost.runner.work.calls.fresh import Call

        assert self.fresh
        is_typical = index == 0 and "inputs" not in task.details
        arguments, own_env = self.parameters.arguments(task), self.parameters.own_env(task)
        call = Call(target, arguments, _call_variables(task, stage), own_env, is_typical)
        try:
            return self.fresh.run(call, task.logs)
        finally:
            self._end_stage(task, index, self.fresh.peak, processes.exit_code(self.fresh.status))

    def _reused_call(self, task: Task, index: int, stage: StageConfig, target: str) -> dict[str, str]:
        assert self.reused
        if task.details or self._calls_differ or self._try != "1" or stage["turnstile"]:
            os.environ.update(_call_variables(task, stage), **self.parameters.own_env(task))
            self._try = os.environ["ROOST_ATTEMPT"]
        if index or "inputs" in task.details:
            self.reused.check_files(target)
        if index:
            task.save(self.slot.saved_task, self.redactor)
        self.slot.enter(index, True)
        try:
            if verdict := self.slot.verdict():  # given between stages, when there was nothing to kill
                raise self._condemned(task, verdict)
            return returned_columns(self.reused.run(target, self.parameters.arguments(task), task.logs))
        finally:
            self.slot.enter(index, False)
            os.chdir(self._folder)
            if (peak := self.reused.take_peak()) > task.peak:
                task.peak = peak
            if self._leaves_files or index + 1 < len(self.stages):
                self.reused.flush_files((f"{self._scratch.folder}/", f"{self.environment.get('TMPDIR')}/"))
            if self.children.has_leftovers():
                self.is_spent = True
                self._end_stage(task, index, 0, 0)
                self.reused.collect(task.logs)

    def _end_stage(self, task: Task, index: int, peak: int, exit_code: int) -> None:
        if self.slot.is_stopping():
            self._eviction.end(task, exit_code)
        task.peak = max(task.peak, peak)
        if self.children.has_leftovers():
            self._settle_leftovers(task, index)
        self.children.drain(task.logs)
        if verdict := self.slot.verdict():
            raise self._condemned(task, verdict)

    def _settle_leftovers(self, task: Task, index: int) -> None:
        from roost.runner.work import leftovers

        def matters(path: str) -> bool:
            if index + 1 < len(self.stages):
                return True
            texts = self.parameters.whole_environment(task)
            patterns = [*self.config["outputs"], *self.config["intermediates"]]
            return is_output(os.path.relpath(path, self._scratch.folder), patterns, texts)

        stopped = leftovers.end_stage(self.children, matters, task.logs)
        if stopped and not task.cut_short:
            task.cut_short = leftovers.failure_for(stopped, self._scratch.folder)

    def _handle(self, task: Task, index: int, failed: Failure) -> None:
        if self.slot.is_stopping():
            raise Stopped
        stage = self.stages[index]
        failed.stage = stage["name"]
        if failed.kind == failure.INTERRUPTED:
            raise failed
        if failed.kind == failure.EXCEPTION:
            failed.message = self.redactor.text(failed.message)[:_LONGEST_EXCEPTION]
        if failed.kind in _CODES or failed.kind == failure.CRASH:
            task.peak = max(task.peak, self.slot.peak(task.started))
            self.slot.set_clock(time.time())  # handlers get a time allowance of their own
        if not (stage["on_error"] and self._recovers(task, index, stage["on_error"], failed)):
            task.failure = task.failure or failed
        elif task.cut_short:
            task.cut_short.stage = stage["name"]
            task.failure = task.failure or task.cut_short
        else:
            task.recovered = True
        task.cut_short = None

    def _recovers(self, task: Task, index: int, handler: str, failed: Failure) -> bool:
        stage = self.stages[index]
        try:
            reader = self._listen(task, stage)  # the handler may print the columns in the stage's stead
            if reader:
                reader.feed(b"\n")
            code = self._shell(task, index, handler, {"ROOST_EXIT_CODE": str(failed.exit_code)})
            if code or not stage["recover"]:
                return False
            if reader:
                self._add_columns(task, reader.columns())
        except Failure as again:
            if again.kind == failure.INTERRUPTED:
                raise
            failed.message += f"; then on_error: {again.message}"
            self.slot.set_clock(time.time())
            return False
        return True

    def _condemned(self, task: Task, kind: str) -> Failure:
        if kind == failure.TIMEOUT:
            message = f"it ran past its timeout of {task.details.get('timeout') or self.config['timeout']:g} s"
        elif kind == failure.MEMORY:
            allowed = task.details.get("memory") or self.config["memory"]
            message = (
                f"it used more than its {allowed / 2**20:.0f} MB of memory" if allowed else "it used up the memory"
            )
        else:
            message = "its place at a turnstile couldn't be renewed"
        return Failure(kind, message, _CODES[kind])

    def _watch(self) -> bool:
        assert self._task
        saved_at, saved_size = self._saved
        size = self._task.attempt + self._task.logs[0].size() + self._task.logs[1].size()
        if size != saved_size and time.time() > max(saved_at, self._task.started) + 0.5:
            self._saved = (time.time(), size)
            with suppress(OSError):  # the task can do without followers, and is judged when it ends
                self._task.save(self.slot.saved_task, self.redactor)
        if self.slot.is_stopping():
            self._eviction.tell(self._task)
        elif self.checkpointer:
            self.checkpointer.save_if_due(self._task)
        return self.slot.verdict() is not None


def _call_variables(task: Task, stage: StageConfig) -> dict[str, str]:
    return {"ROOST_ATTEMPT": str(task.details.get("try", 1)), HELD_VARIABLE: stage["turnstile"] or ""}
