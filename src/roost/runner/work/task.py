"""What one task does: its stages in order, with their handlers, in the current folder."""

from __future__ import annotations

import errno
import marshal
import os
import resource
import time
from collections.abc import Mapping, Sequence
from typing import Any

from roost.common import failure
from roost.common.failure import Failure
from roost.common.values import expand, objects_in, record_of, texts_in, values_in
from roost.protocol.messages import Message
from roost.runner.slot import Slot
from roost.runner.tickets import FOLDER_VARIABLE, HELD_VARIABLE, Refused, turnstile
from roost.runner.work.columns import printed_columns, returned_columns
from roost.runner.work.logs import Log
from roost.runner.work.shell import Shell

_NO_DETAILS: Message = {}
_HINTS = {
    127: " (a command wasn't found; is it in inputs?)",
    141: " (a program wrote to a pipe that its reader had closed, as `head` does, and stages run with pipefail)",
}
_CODES = {failure.TIMEOUT: 124, failure.MEMORY: 137, failure.INTERRUPTED: 143}


class Task:
    __slots__ = ("attempt", "columns", "details", "failure", "logs", "peak", "point", "started")

    def __init__(self, attempt: int, point: str, details: Message | None) -> None:
        self.attempt = attempt
        self.point = point
        self.details = details or _NO_DETAILS
        self.started = time.time()
        self.logs = (Log(), Log())
        self.columns: dict[str, str] = {}
        self.failure: Failure | None = None
        self.peak = 0

    def save(self, path: str) -> None:
        """For whoever follows its log, and for the next worker should this one die."""
        logs = [log.content() for log in self.logs]
        state = (self.attempt, logs, self.started, self.columns, self.failure.as_dict() if self.failure else None)
        with open(f"{path}~", "wb") as file:
            marshal.dump(state, file, 4)
        os.rename(f"{path}~", path)

    def load(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                attempt, logs, *state = marshal.load(file)
        except FileNotFoundError:
            return
        if attempt == self.attempt:
            self.logs = (Log(logs[0]), Log(logs[1]))
            self.started, self.columns, failed = state
            self.failure = failed and Failure(**failed)


class Stages:
    def __init__(self, config: Message, slot: Slot, environment: Mapping[str, str]) -> None:
        self.config = config
        self.slot = slot
        self.environment = environment
        self.stages: list[Message] = config["stages"]
        self.shell = Shell(environment, self._watch)
        self._vars = objects_in(config["vars"])
        self._list_vars = record_of({name: each for name, each in values_in(config["vars"]).items() if each[0] == "j"})
        self._reserved = frozenset(config["reserved"])
        self._task: Task | None = None
        self._saved = (0.0, 0)
        self._try = "1"
        if config["has_calls"]:
            from roost.runner.work.calls import Calls

            self.calls = Calls(slot.call_logs, [stage["call"] for stage in self.stages if stage["call"]])

    def run(self, task: Task, start: int = 0) -> None:
        self._task = task
        for index in range(start, len(self.stages)):
            if task.failure is None or self.stages[index]["always"]:
                try:
                    self._run_stage(task, index)
                except Failure as failed:
                    self._handle(task, index, failed)

    def resume(self, task: Task, death: str) -> None:
        """Carry on with a task whose worker died."""
        self._task = task
        index, verdict = self.slot.stage(), self.slot.verdict()
        task.started = self.slot.clock() or task.started
        task.load(self.slot.checkpoint)
        if self.slot.calling():
            self.calls.collect(task.logs)
        self.slot.enter(index, False)
        self._handle(task, index, self._condemned(task, verdict) if verdict else Failure(failure.CRASH, death, 139))
        self.run(task, index + 1)

    def variables(self, task: Task) -> dict[str, str]:
        """What this task adds to the environment."""
        # An inherited column may have a name that only Python can use.
        variables = {
            name: text for name, text in texts_in(task.point).items() if name.isidentifier() and name.isascii()
        }
        if task.details:
            variables.update(task.details.get("variables", ()))
            variables["ROOST_ATTEMPT"] = str(task.details.get("try", 1))
        if self.config["task_env"]:
            known = {**self.environment, **variables}
            for name, template in self.config["task_env"].items():
                try:
                    variables[name] = expand(template, known)
                except KeyError as unset:
                    raise Failure(failure.EXIT, f"env.{name} uses ${unset.args[0]}, which is not set") from None
        return variables

    def _run_stage(self, task: Task, index: int) -> None:
        stage = self.stages[index]
        self.slot.enter(index, False)
        if not stage["turnstile"]:
            return self._perform(task, index, stage)
        try:
            with turnstile(self.environment[FOLDER_VARIABLE], stage["turnstile"]):
                return self._perform(task, index, stage)
        except Refused as refusal:
            raise Failure(failure.EXIT, str(refusal)) from None

    def _perform(self, task: Task, index: int, stage: Message) -> None:
        if stage["call"]:
            columns = returned_columns(self._call(task, index, stage))
        else:
            printed = task.logs[0].size()
            held = {HELD_VARIABLE: stage["turnstile"]} if stage["turnstile"] else {}
            code = self._shell(task, stage["shell"], held)
            if stage["ok_exit"] != "any" and code not in stage["ok_exit"]:
                raise Failure(failure.EXIT, f"exit code {code}{_HINTS.get(code, '')}", code)
            if not stage["columns"]:
                return
            columns = printed_columns(stage["columns"], task.logs[0].last_line(printed))
        self._add_columns(task, columns)

    def _add_columns(self, task: Task, columns: dict[str, str]) -> None:
        for name in columns:
            if name in self._reserved or f"\0{name}=" in f"\0{task.point}":
                raise Failure(failure.COLUMNS, f"column {name!r} has a parameter's name; rename it")
        task.columns.update(columns)

    def _shell(self, task: Task, command: str, extra: Mapping[str, str]) -> int:
        arguments: Sequence[str] = task.details.get("arguments", ())
        try:
            code = self.shell.run(command, {**self.variables(task), **extra}, arguments, task.logs)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise Failure(failure.EXIT, "its parameters are too long for a command line", 126) from None
        task.peak = max(task.peak, self.shell.peak)
        if verdict := self.slot.verdict():
            raise self._condemned(task, verdict)
        return code

    def _call(self, task: Task, index: int, stage: Message) -> Any:
        parameters = {**self._vars, **objects_in(task.point)} if self._vars else objects_in(task.point)
        if self._list_vars:  # afresh, as the last call may have changed them
            parameters.update(objects_in(self._list_vars))
        if task.details or self.config["task_env"] or self._try != "1" or stage["turnstile"] or index:
            self._ready_for_call(task, index, stage, parameters)
        self.slot.enter(index, True)
        try:
            if verdict := self.slot.verdict():  # given between stages, when there was nothing to kill
                raise self._condemned(task, verdict)
            return self.calls.run(stage["call"], parameters, task.logs)
        finally:
            self.slot.enter(index, False)
            os.chdir(self.environment["PWD"])
            task.peak = max(task.peak, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)

    def _ready_for_call(self, task: Task, index: int, stage: Message, parameters: dict[str, Any]) -> None:
        variables = self.variables(task)
        self._try = os.environ["ROOST_ATTEMPT"] = variables.get("ROOST_ATTEMPT", "1")
        os.environ[HELD_VARIABLE] = stage["turnstile"] or ""
        os.environ.update({name: variables[name] for name in self.config["task_env"]})
        parameters.update(task.details.get("variables", ()))
        if "arguments" in task.details:
            parameters["files"] = task.details["arguments"]
        if index:
            task.save(self.slot.checkpoint)

    def _handle(self, task: Task, index: int, failed: Failure) -> None:
        stage = self.stages[index]
        failed.stage = stage["name"]
        if failed.kind == failure.INTERRUPTED:
            raise failed
        if failed.kind in _CODES or failed.kind == failure.CRASH:
            task.peak = max(task.peak, self.slot.peak(task.started))
            self.slot.set_clock(time.time())  # handlers get a time allowance of their own
        if not (stage["on_error"] and self._recovers(task, stage, failed)):
            task.failure = task.failure or failed

    def _recovers(self, task: Task, stage: Message, failed: Failure) -> bool:
        printed = task.logs[0].size()
        try:
            if self._shell(task, stage["on_error"], {"ROOST_EXIT_CODE": str(failed.exit_code)}) or not stage["recover"]:
                return False
            if stage["columns"]:
                # The handler may print the columns in the stage's stead.
                since = printed if task.logs[0].last_line(printed) else 0
                self._add_columns(task, printed_columns(stage["columns"], task.logs[0].last_line(since)))
        except Failure as again:
            if again.kind == failure.INTERRUPTED:
                raise
            failed.message += f"; then on_error: {again.message}"
            self.slot.set_clock(time.time())
            return False
        return True

    def _condemned(self, task: Task, kind: str) -> Failure:
        if kind == failure.TIMEOUT:
            message = f"it ran past its timeout of {self.config['timeout']:g} s"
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
            self._task.save(self.slot.checkpoint)
        return self.slot.verdict() is not None
