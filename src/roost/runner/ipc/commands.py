"""What passes between the supervisor and the processes that work for it.

Commands go down one pipe and replies come up another, each in a frame. A worker's replies are results, and an empty
frame when it has joined a step or ended a turn. They are marshalled, which any two Pythons that we support agree on.
"""

import marshal
import os
import struct
from typing import Any, NamedTuple, Optional, Union, get_args

from roost.protocol.config import Manifest, StepConfig
from roost.protocol.orders import Details

FRAME = struct.Struct("<I")  # the length of what follows


class WorkerDetails(Details, total=False):
    inputs: Manifest
    variables: dict[str, str]  # the worker adds these, for dataset files


QueuedTask = tuple[int, str, Optional[WorkerDetails]]  # its attempt and its point first; plain, as there are millions


class WorkerConfig(StepConfig):
    """Its `blobs` is their folder on this host."""

    task_env: dict[str, str]  # `env` templates that only a task can fill in
    kept_folder: Optional[str]
    held_folder: str
    workspace: str
    emptied: list[str]  # folders, after each task
    not_litter: str  # see `JobFolders`


class EnterContainer(NamedTuple):
    """The process starts again inside, and reads its next command there."""

    command: list[str]
    environment: dict[str, str]
    log: str


class Install(NamedTuple):
    """The only command to a process that unpacks an environment or an image."""

    path: str
    is_image: bool
    blobs: str
    files: Manifest
    fetched: str  # a file that is made once all the step's inputs are in `blobs`; nothing if they are there already
    others: str  # a glob for other runners' copies
    limit: Optional[int]  # on the size of all that is unpacked beside it


class SaveEnvironment(NamedTuple):
    """The only command to a process that finds out which variables an image sets."""

    folder: str


class RunSetup(NamedTuple):
    """The only command to a setup process."""

    folder: str
    script: str
    environment: dict[str, str]
    secrets: list[str]
    blobs: str
    inputs: Manifest


class BecomeWorker(NamedTuple):
    """The first command to a worker."""

    slots: str  # the folder that its slot is in
    number: int
    contention: str  # the path of the runner's `Contention`
    python: list[str]  # the command that starts the user's Python; empty if the runner's will do
    environment: dict[str, str]


class JoinStep(NamedTuple):
    folder: str  # the step's, which has its `WorkerConfig` and its queue
    environment: dict[str, str]


class TakeTurn(NamedTuple):
    """Do the task in the slot, and go on with the queue's: until it is empty, or for `seconds` if others wait."""

    seconds: float
    death: str = ""  # what became of the last worker in this slot, if it died in the middle of that task


class LeaveStep(NamedTuple):
    pass


Preparation = Union[Install, SaveEnvironment, RunSetup]
Command = Union[EnterContainer, Preparation, BecomeWorker, JoinStep, TakeTurn, LeaveStep]
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Command)}


def marshalled(value: Any) -> bytes:
    """In the newest format that Python 3.9 reads."""
    return marshal.dumps(value, 4)


def write_frame(pipe: int, content: bytes) -> None:
    data = FRAME.pack(len(content)) + content
    while data:
        data = data[os.write(pipe, data) :]


def read_frame(pipe: int) -> bytes:
    """Reads no further, as the next frame may be for the program that replaces this one. Raises EOFError."""
    return _read_exactly(pipe, FRAME.unpack(_read_exactly(pipe, FRAME.size))[0])


def _read_exactly(pipe: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = os.read(pipe, size - len(data))
        if not more:
            raise EOFError
        data += more
    return data


def write_command(pipe: int, command: Command) -> None:
    write_frame(pipe, marshalled((type(command).__name__, tuple(command))))


def read_command(pipe: int) -> Command:
    kind, fields = marshal.loads(read_frame(pipe))
    command: Command = _KINDS[kind](*fields)
    return command
