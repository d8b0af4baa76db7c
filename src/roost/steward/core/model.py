"""What goes into the steward's core, and what comes out."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roost.store.records import Record

IDLE, RUNNING, HELD, GONE = "idle", "running", "held", "gone"
NOWHERE: frozenset[str] = frozenset()


class Policy(NamedTuple):
    retries: int = 0
    memory: int | None = None
    max_runners: int | None = None
    host_wait: float = 300.0
    silence: float = 45.0
    keep_warm: bool = False  # more tasks may follow these
    relays: bool = False  # runners fetch inputs from each other


class Ask(NamedTuple):
    """A kind of runner."""

    host: str | None = None
    avoid: frozenset[str] = NOWHERE
    memory: int = 0  # per task, if not the step's
    alone: bool = False


# Events


class Report(NamedTuple):
    """A runner's message."""

    runner: str
    job: str
    host: str
    slots: int
    memory: int
    skew: float = 0.0  # from its clock to ours
    rows: Sequence[list[Any]] = ()  # as the journal keeps them, with outputs already in place
    running: Sequence[Sequence[float]] = ()  # attempts under way, and for how long
    returned: Sequence[int] | None = None
    holding: Sequence[int] | None = None  # its answer to this steward's roll call
    cached: Sequence[str] = ()
    ready: bool = True
    closing: bool = False
    left: str | None = None
    fault: str | None = None


class Job(NamedTuple):
    id: str
    state: str
    host: str = ""
    cause: str = ""  # why it is held, or what it said as it went
    fault: bool = False  # its host can't run runners
    out_of_memory: bool = False
    wave: str = ""  # the runner whose bunch it carries
    ask: Ask | None = None  # if known
    suspended: bool = False


class Machine(NamedTuple):
    offers: int  # how many jobs it takes to fill it
    slots: int  # how many of the step's tasks it can run at once
    memory: int  # the most that one job can have
    quiet_for: float = 0.0  # seconds since the pool last heard from it
    has_room: bool = False  # for one of the step's tasks, just now


class Census(NamedTuple):
    machines: Mapping[str, Machine]  # those that match the step
    others: Mapping[str, str]  # why each of the rest doesn't
    may_grow: bool = True  # whether idle jobs might bring more machines


# Actions


class Write(NamedTuple):
    record: Record


class Assign(NamedTuple):
    runner: str
    host: str
    first: int  # attempt
    tasks: list[int]


class TakeBack(NamedTuple):
    runner: str
    tasks: int


class Dismiss(NamedTuple):
    runner: str
    job: str


class Shrink(NamedTuple):
    job: str
    slots: int


class Submit(NamedTuple):
    ask: Ask
    jobs: int
    slots: int  # the most that each should take
    wave: Assign | None = None


class Remove(NamedTuple):
    job: str


Action = Write | Assign | TakeBack | Dismiss | Shrink | Submit | Remove
