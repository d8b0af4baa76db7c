"""Why a task didn't succeed."""

from __future__ import annotations

from typing import TypedDict

EXIT = "exit"
EXCEPTION = "exception"
CRASH = "crash"
TIMEOUT = "timeout"
MEMORY = "memory"
DISK = "disk"
COLUMNS = "columns"
OUTPUTS = "outputs"
HOST = "host"  # no host could run it; only the steward says so
# Not the task's fault, so it runs again without using up a retry:
INTERRUPTED = "interrupted"
MISSING_FILE = "missing file"  # the host lacks a dataset file
HOST_FAULT = "host fault"  # such as no room for its inputs
NOT_ITS_FAULT = (INTERRUPTED, MISSING_FILE, HOST_FAULT)
KILLED = (TIMEOUT, MEMORY, CRASH, INTERRUPTED)  # its processes may have been stopped at any point


class TaskError(TypedDict):
    """A Failure as it is sent and stored."""

    kind: str
    message: str
    exit_code: int
    stage: str


class Unfetchable(OSError):
    """An input's URL can't be read. The message is safe to show."""


class Failure(Exception):
    def __init__(self, kind: str, message: str, exit_code: int = 1, stage: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.exit_code = exit_code
        self.stage = stage

    def as_dict(self) -> TaskError:
        return {"kind": self.kind, "message": self.message, "exit_code": self.exit_code, "stage": self.stage}
