"""What the scheduler wants done, each with its reason. Named tuples compare by their fields alone: check the type."""

from collections.abc import Sequence
from typing import NamedTuple

from roost.common.resources import Resources
from roost.scheduler.model import JobRequest, Profile
from roost.store.records import Record


class Write(NamedTuple):
    """The ledger has the record already. It must be in the journal before any later action is carried out."""

    step: str
    record: Record
    reason: str


class Open(NamedTuple):
    """Tell a runner about a step."""

    step: str
    runner: str
    slots: int
    reason: str


class Assign(NamedTuple):
    step: str
    runner: str
    host: str
    first: int  # attempt
    tasks: list[int]
    reason: str
    copies: frozenset[str] = frozenset()  # of outputs, which its tasks are to read as held files


class TakeBack(NamedTuple):
    step: str
    runner: str
    tasks: int
    reason: str


class Hurry(NamedTuple):
    step: str
    runner: str
    is_hurried: bool
    reason: str


class Close(NamedTuple):
    step: str
    runner: str
    reason: str


class FetchFiles(NamedTuple):
    runner: str
    source: str  # a runner, or HOME
    names: list[str]
    reason: str


class SendHome(NamedTuple):
    runner: str
    names: list[str]
    reason: str


class DropFiles(NamedTuple):
    runner: str  # or HOME
    names: list[str]
    reason: str
    spares_arrivals: bool = False


class CallRoll(NamedTuple):
    runner: str
    reason: str


class Dismiss(NamedTuple):
    runner: str
    job: str
    reason: str


class Submit(NamedTuple):
    step: str  # one that has the request's profile
    request: JobRequest
    jobs: int
    size: Resources  # of each
    reason: str
    wave: Assign | None = None


class Remove(NamedTuple):
    job: str
    reason: str


class ListHosts(NamedTuple):
    step: str  # one that has the profile
    profile: Profile
    reason: str


class Settled(NamedTuple):
    """Every task that was added to the step has a result."""

    step: str
    reason: str


class Note(NamedTuple):
    """Something for `roost history`."""

    what: str
    reason: str
    step: str = ""
    host: str = ""
    job: str = ""
    tasks: Sequence[int] = ()


Action = (
    FetchFiles
    | SendHome
    | DropFiles
    | Write
    | Open
    | Assign
    | TakeBack
    | Hurry
    | Close
    | CallRoll
    | Dismiss
    | Submit
    | Remove
    | ListHosts
    | Settled
    | Note
)
