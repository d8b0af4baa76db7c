"""What one task does: its stages in order, with their handlers, in the current folder."""

from __future__ import annotations

import time

from roost.common import failure
from roost.common.failure import Failure
from roost.common.redaction import Redactor
from roost.protocol.config import StageConfig
from roost.runner.ipc.commands import WorkerConfig
from roost.runner.ipc.slot import Slot
from roost.runner.ipc.tickets import FOLDER_VARIABLE, HELD_VARIABLE, Refused, turnstile
from roost.runner.work.columns import OutputReader
from roost.runner.work.executor import Executor
from roost.runner.work.task import Stopped, Task

_HINTS = {
    127: " (a command wasn't found; is it in inputs?)",
    141: " (a program wrote to a pipe that its reader had closed, as `head` does, and stages run with pipefail)",
}
_LONGEST_EXCEPTION = 500  # characters of its message


class Stages:
    def __init__(self, config: WorkerConfig, slot: Slot, executor: Executor) -> None:
        self._stages = config["stages"]
        self._slot = slot
        self._executor = executor
        self._secrets = {name: each for name, value in config["secrets"].items() if (each := Redactor([value]))}
        self._reserved = frozenset(config["reserved"])
        self._restart_code = config["checkpoint"]["exit_code"] if config["checkpoint"] else None
        self._reader: OutputReader | None = None  # of the stage under way

    def run(self, task: Task, start: int = 0) -> None:
        for index in range(start, len(self._stages)):
            if task.failure is None or self._stages[index]["always"]:
                try:
                    while self._run_stage(task, index):
                        assert self._executor.checkpointer
                        self._executor.checkpointer.before_restart(task)
                except Failure as failed:
                    self._handle(task, index, failed)

    def resume(self, task: Task, death: str) -> None:
        """Carry on with a task whose worker died."""
        index, verdict = self._slot.stage(), self._slot.verdict()
        task.started = self._slot.clock() or task.started
        task.load(self._slot.saved_task)
        if self._executor.reused and self._slot.calling():
            self._executor.reused.collect(task.logs)
        self._slot.enter(index, False)
        failed = self._executor.condemned(task, verdict) if verdict else Failure(failure.CRASH, death, 139)
        self._handle(task, index, failed)
        self.run(task, index + 1)

    def _run_stage(self, task: Task, index: int) -> bool:
        """Returns whether it has asked, by its exit code, to be started again."""
        if self._slot.is_stopping():
            raise Stopped
        stage = self._stages[index]
        self._slot.enter(index, False)
        self._reader = task.logs[0].listener = None
        try:
            if stage["turnstile"]:
                with turnstile(self._executor.environment[FOLDER_VARIABLE], stage["turnstile"]):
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
            columns = self._executor.run_reused(task, index, stage, target)
        elif target:
            columns = self._executor.run_fresh(task, index, stage, target)
        else:
            columns = self._shell_stage(task, index, stage)
        if task.cut_short:
            raise task.cut_short
        self._add_columns(task, columns)

    def _shell_stage(self, task: Task, index: int, stage: StageConfig) -> dict[str, str]:
        reader = self._listen(task, stage)
        held = {HELD_VARIABLE: stage["turnstile"]} if stage["turnstile"] else {}
        code = self._executor.run_shell(task, index, stage["shell"] or "", held)
        if code == self._restart_code or (stage["ok_exit"] != "any" and code not in stage["ok_exit"]):
            raise Failure(failure.EXIT, f"exit code {code}{_HINTS.get(code, '')}", code)
        return reader.columns() if reader and not task.cut_short else {}

    def _listen(self, task: Task, stage: StageConfig) -> OutputReader | None:
        if stage["columns"] and not self._reader:
            self._reader = OutputReader(stage["columns"], self._executor.redactor.text)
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

    def _handle(self, task: Task, index: int, failed: Failure) -> None:
        if self._slot.is_stopping():
            raise Stopped
        stage = self._stages[index]
        failed.stage = stage["name"]
        if failed.kind == failure.INTERRUPTED:
            raise failed
        if failed.kind == failure.EXCEPTION:
            failed.message = self._executor.redactor.text(failed.message)[:_LONGEST_EXCEPTION]
        if failed.kind in failure.KILLED:
            task.peak = max(task.peak, self._slot.peak(task.started))
            self._slot.set_clock(time.time())  # handlers get a time allowance of their own
        if not (stage["on_error"] and self._recovers(task, index, stage["on_error"], failed)):
            task.failure = task.failure or failed
        elif task.cut_short:
            task.cut_short.stage = stage["name"]
            task.failure = task.failure or task.cut_short
        else:
            task.recovered = True
        task.cut_short = None

    def _recovers(self, task: Task, index: int, handler: str, failed: Failure) -> bool:
        stage = self._stages[index]
        try:
            reader = self._listen(task, stage)  # the handler may print the columns in the stage's stead
            if reader:
                reader.feed(b"\n")
            code = self._executor.run_shell(task, index, handler, {"ROOST_EXIT_CODE": str(failed.exit_code)})
            if code or not stage["recover"]:
                return False
            if reader:
                self._add_columns(task, reader.columns())
        except Failure as again:
            if again.kind == failure.INTERRUPTED:
                raise
            failed.message += f"; then on_error: {again.message}"
            self._slot.set_clock(time.time())
            return False
        return True
