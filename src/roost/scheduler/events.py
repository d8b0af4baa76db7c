"""What the scheduler is told."""

from collections.abc import Sequence
from typing import NamedTuple

from roost.protocol.reports import Report
from roost.scheduler.actions import Submit
from roost.scheduler.model import JobNews, Policy, PoolSnapshot, Profile, TaskPlaces
from roost.store.ledger import Ledger


class TimePassed(NamedTuple):
    now: float


class DecisionDue(NamedTuple):
    """All the news that there is has been told."""


class StepOpened(NamedTuple):
    """The scheduler may change its ledger from each `TasksAdded` until the next `Settled`."""

    step: str
    ledger: Ledger
    policy: Policy
    places: TaskPlaces


class TasksAdded(NamedTuple):
    step: str
    tasks: Sequence[int]  # which have no result, and which no runner holds


class StepClosed(NamedTuple):
    step: str


class StepsExpected(NamedTuple):
    """What the steps that have yet to open will ask for."""

    profiles: frozenset[Profile]


class ReadersExpected(NamedTuple):
    """The steps that may read the files that a step leaves on hosts."""

    maker: str
    readers: frozenset[str]
    is_streamed: bool  # whether any of them can start before it ends
    is_grouped: bool = False  # whether any takes its rows in groups


class FilesClaimed(NamedTuple):
    """A step has all the tasks that will read these."""

    step: str
    names: Sequence[str]


class AllTasksAdded(NamedTuple):
    step: str


class StepsReplanned(NamedTuple):
    """These are about to close, or have ended, and will open again."""

    steps: frozenset[str]


class FilesAtHome(NamedTuple):
    names: Sequence[str]


class OutputsCameHome(NamedTuple):
    """Some of a step's tasks no longer depend on the hosts that made their inputs."""

    step: str


class LostFilesGivenUp(NamedTuple):
    """These tasks' files won't be made again."""

    step: str
    tasks: Sequence[int]
    cause: str


class RunnerReported(NamedTuple):
    runner: str
    report: Report  # its rows are as the journal keeps them, with their outputs in place
    skew: float = 0.0  # from the host's clock to ours


class MessageDamaged(NamedTuple):
    runner: str
    cause: str


class JobsChanged(NamedTuple):
    jobs: Sequence[JobNews]


class JobsSubmitted(NamedTuple):
    submit: Submit
    jobs: Sequence[str]
    refusal: str = ""
    is_final: bool = False  # the refusal is of the job itself, so waiting won't help


class HostsListed(NamedTuple):
    profile: Profile
    snapshot: PoolSnapshot | None
    trouble: str = ""  # why there is none, which never means that the hosts have gone


class DrainChanged(NamedTuple):
    hosts: frozenset[str]


Event = (
    TimePassed
    | DecisionDue
    | StepOpened
    | TasksAdded
    | StepClosed
    | StepsExpected
    | ReadersExpected
    | FilesClaimed
    | AllTasksAdded
    | StepsReplanned
    | FilesAtHome
    | OutputsCameHome
    | LostFilesGivenUp
    | RunnerReported
    | MessageDamaged
    | JobsChanged
    | JobsSubmitted
    | HostsListed
    | DrainChanged
)
