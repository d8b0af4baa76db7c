"""The values that the scheduler's events and actions are made of."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from roost.common.resources import Resources

NO_LIMIT = 10**9
NOWHERE: frozenset[str] = frozenset()
LOCAL_KIND = "local"
HOME = "(home)"  # the submit side, among the runners that hold a file


class Profile(NamedTuple):
    """What a step asks of the jobs that run it."""

    kind: str  # jobs of one kind differ only in size. It is LOCAL_KIND, or a digest of the step's `condor` table
    need: Resources  # of one task, as the step states it
    width: int = 0  # tasks at once in a job. If 0, a job asks for one task's needs, and runs as many as it has room for

    @property
    def is_local(self) -> bool:
        return self.kind == LOCAL_KIND


class InputDisk(NamedTuple):
    """The bytes that a step's inputs take on a runner's own disk."""

    each_task: int = 0
    cache: int = 0


class Policy(NamedTuple):
    """How one step is to be run."""

    profile: Profile
    inputs: InputDisk = InputDisk()
    retries: int = 0
    max_runners: int | None = None
    host_wait: float = 300.0
    has_rounds: bool = False  # so more tasks may follow these
    relays: bool = False  # its runners fetch inputs from each other
    needs_chirp: bool = False  # so it can't run in waves
    upstream: frozenset[str] = frozenset()  # the steps whose rows stream to it, which give way to it
    chosen: frozenset[str] = frozenset()  # the resources that each task chooses; the profile has the least of them


class TaskPlaces(Protocol):
    """Where a step's tasks can run."""

    @property
    def uniform(self) -> bool:
        """Whether every task can run anywhere equally well."""

    def homes(self, task: int) -> frozenset[str] | None:
        """The only hosts that can run it."""

    def need(self, task: int) -> Resources:
        """Asked only where the policy has `chosen` resources."""

    def large_input(self, task: int) -> str:
        """The name by which runners say that they have cached it. Empty if the task has none."""

    def held_files(self, task: int) -> Sequence[str]:
        """The names of those that it reads."""

    def is_early(self, task: int) -> bool:
        """Whether it reads outputs that have yet to come home, so that it can't do without their copies."""

    def has_urls(self, task: int) -> bool:
        """Whether any host could download its dataset files."""

    def file_names(self, task: int) -> list[str]: ...


class JobRequest(NamedTuple):
    profile: Profile
    inputs: InputDisk = InputDisk()
    host: str | None = None
    avoid: frozenset[str] = NOWHERE
    memory: int = 0  # for each task, if not the profile's
    alone: bool = False


LOCAL_REQUEST = JobRequest(Profile(LOCAL_KIND, Resources(1)))  # one runner has all of this machine


class JobState(Enum):
    IDLE = "idle"
    RUNNING = "running"
    SUSPENDED = "suspended"
    HELD = "held"
    GONE = "gone"


class JobNews(NamedTuple):
    id: str
    state: JobState
    host: str = ""
    cause: str = ""  # why it is idle or held, or what it said as it went
    fault: bool = False  # its host can't run runners
    out_of_memory: bool = False
    wave: str = ""  # the runner whose bunch it carries
    request: JobRequest | None = None  # if known
    age: float = 0.0  # seconds for which it has run on its host, or had when it was stopped; 0 if unknown
    out_of_time: bool = False  # the site ended it for its age
    eviction: str = ""  # why it was last taken off a host


class Slot(NamedTuple):
    """A part of a machine that the pool hands out to jobs, whole or in pieces."""

    total: Resources
    free: Resources  # nothing, if it is claimed


class Machine(NamedTuple):
    slots: Sequence[Slot]
    quiet_for: float = 0.0  # seconds since the pool last heard from it


class PoolSnapshot(NamedTuple):
    machines: Mapping[str, Machine]  # those that meet a profile's requirements, whatever their size
    others: Mapping[str, str] = {}  # why each of the rest doesn't
    may_grow: bool = True  # whether idle jobs might bring more machines
    unlisted: str = ""  # why jobs may well run on machines that the list lacks


NO_LIST = PoolSnapshot({}, unlisted="the pool hasn't listed its machines")
