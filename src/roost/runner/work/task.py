"""A task under way, and the copy of it that is saved for its followers and for a worker that takes over."""

from __future__ import annotations

import marshal
import os
import time

from roost.common.failure import Failure
from roost.common.redaction import Redactor
from roost.runner.ipc.commands import WorkerDetails, marshalled
from roost.runner.ipc.slot import Slot
from roost.runner.work.logs import Log

_NO_DETAILS: WorkerDetails = {}


class Stopped(Exception):
    """The task was told to stop, so it has no result. Its worker exits."""


class Task:
    __slots__ = (
        "attempt",
        "columns",
        "cut_short",
        "details",
        "failure",
        "logs",
        "peak",
        "point",
        "recovered",
        "started",
    )

    def __init__(self, attempt: int, point: str, details: WorkerDetails | None) -> None:
        self.attempt = attempt
        self.point = point
        self.details = details or _NO_DETAILS
        self.started = time.time()
        self.logs = (Log(), Log())
        self.columns: dict[str, str] = {}
        self.failure: Failure | None = None
        self.cut_short: Failure | None = None  # a file was left unfinished, which no handler can recover from
        self.recovered = False  # by an on_error handler
        self.peak = 0

    def save(self, path: str, redactor: Redactor) -> None:
        logs = [log.content(redactor, may_be_cut=True) for log in self.logs]
        failed = self.failure.as_dict() if self.failure else None
        state = (self.attempt, logs, self.started, self.columns, self.recovered, failed)
        with open(f"{path}~", "wb") as file:
            file.write(marshalled(state))
        os.rename(f"{path}~", path)

    def load(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                attempt, logs, *state = marshal.load(file)
        except FileNotFoundError:
            return
        if attempt == self.attempt:
            self.logs = (Log(logs[0]), Log(logs[1]))
            self.started, self.columns, self.recovered, failed = state
            self.failure = failed and Failure(**failed)


def live_logs(slot: Slot, attempt: int, redactor: Redactor) -> list[bytes]:
    """For the supervisor: what the task in this slot has printed so far, masked."""
    task = Task(attempt, "", None)
    task.load(slot.saved_task)
    if slot.calling():
        for log, path in zip(task.logs, slot.call_logs):
            with open(path, "rb") as file:
                log.add_file(file.fileno(), os.fstat(file.fileno()).st_size)
    return [log.content(redactor, may_be_cut=True) for log in task.logs]
