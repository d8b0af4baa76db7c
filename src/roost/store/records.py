"""The records of a step's journal. The key `is` says which kind each one is."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from roost.common.failure import TaskError

PlanMark = list[int]  # the epoch in which the plan was made, and how many tasks it had by then
Error = TaskError
NO_FILE = -1  # as the size of a folder or a link
_MOST_CARRIED = 5_000  # results in one record


class Output(NamedTuple):
    """Format 1 has only the path and the size."""

    path: str
    size: int
    digest: str = ""  # or a link's target
    modified: int = 0  # the file's times when it was last known to have this digest, in nanoseconds
    changed: int = 0


class Extra(TypedDict, total=False):
    """What only some results have."""

    error: Error
    folder: str  # of its outputs, within the step's
    outputs: list[list[Any]] | None  # the fields of each `Output`, as JSON gives them back
    intermediates: Sequence[Sequence[Any]]  # their manifest; hosts hold the files, or once did
    origin: tuple[int, float]  # see `Result.origin`
    dropped: bool  # it lost under `best`, and has no outputs
    retired: bool  # format 1 has moved its outputs
    recovered: bool  # a handler recovered a stage
    limits: str  # for a recovered result: a digest of the resources that it had
    copied: bool  # it used roost-cp
    overrun: bool  # its point has run under another signature since
    kept: str  # its scratch folder, on its host
    kept_here: str
    scratch_bytes: int


class Result(NamedTuple):
    signature: str  # of all that went into the task
    host: str
    attempt: int  # 0 if it never ran
    started: float
    seconds: float
    peak_memory: int
    columns: str
    log_at: int
    stdout_size: int
    stderr_size: int
    extra: Extra | None

    @property
    def error(self) -> Error | None:
        return self.get("error")  # type: ignore[no-any-return]

    @property
    def outputs(self) -> list[Output]:
        return [Output(*fields) for fields in self.get("outputs") or ()]

    @property
    def origin(self) -> tuple[int, float]:
        """Its attempt and its start, unless it only made an earlier one's intermediates again, and changed nothing."""
        attempt, started = self.get("origin") or (self.attempt, self.started)
        return attempt, started

    def amended(self, changes: Extra) -> "Result":
        return self._replace(extra={**(self.extra or {}), **changes})

    def get(self, key: str) -> Any:
        return self.extra.get(key) if self.extra else None


class Try(NamedTuple):
    """A point's last attempt, which didn't succeed."""

    signature: str
    attempt: int
    has_failed: bool  # else it was cut short


class RetryState(NamedTuple):
    """What has gone wrong with a task that is to run again."""

    failures: int = 0  # these use up `retries`
    mishaps: int = 0  # these weren't its fault, as far as is known
    deaths: int = 0  # of runners while it ran
    failed_on: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()  # hosts that don't have its files
    memory: int = 0  # what it gets instead of the step's
    alone: bool = False
    evictions: int = 0
    stalls: int = 0  # evictions since it last saved a checkpoint
    overruns: int = 0  # those of the stalls in which it used up a whole job's time


FIRST_TRY = RetryState()


class Notes(TypedDict, total=False):
    """Small facts about the step. A file's state is as `step_files.state_of` gives it."""

    # From its plan
    flags: str  # the last run whose --rerun and --accept have been applied
    columns: list[str]  # as declared
    limits: str  # a digest of its resources
    best: list[Any] | None  # the fields of its `Best`
    hosts: list[Any]  # a run, and the hosts' names as that found them
    groups: list[Any]  # `files_per_task`, and the names of each task's files
    swept: list[str]  # of a `for_each` step: the parameters that didn't come from a column
    gaps: list[list[Any]]  # the fields of each `Loss` upstream of it
    remark: str | None  # for its status
    upgraded: str  # a digest of the successes that it had in format 1
    makers: list[Any]  # for each version and commit that has run tasks: its first attempt, and its `Maker`
    # Of its rounds
    rounds: list[str] | None  # digests of round 0 and of the proposer
    loaded: dict[str, str]  # a digest of each file that the proposer has read
    converged: PlanMark | Literal[False]
    # From its conclusion. Each has a digest of all that went into the files, which are made again if that changes
    tables: list[Any]  # the digest, and the state of each of `RESULT_FILES`
    merged: list[Any] | None  # the file's name, the digest, and a list of its one state
    provenance: str
    published: str


class Tasks(TypedDict):
    names: list[str]
    labels: list[str]
    points: list[str]
    signatures: list[str] | str  # one string if all are the same
    places: NotRequired[list[str]]  # of a `for_each` step's tasks


# A steward begins.
StartRecord = TypedDict("StartRecord", {"is": Literal["start"], "format": int, "epoch": int, "session": str})

# The step's tasks are replaced.
PlanRecord = TypedDict(
    "PlanRecord",
    {
        "is": Literal["plan"],
        "epoch": int,
        "names": list[str],
        "labels": list[str],
        "points": list[str],
        "signatures": list[str] | str,
        "places": NotRequired[list[str]],
        "round_starts": list[int],
        "digest": str,
        "definition": dict[str, str],
        "excluded": NotRequired[list[tuple[int, list[str]]]],
        "notes": NotRequired[Notes],  # those that must change together with the plan
    },
)

# Tasks are added to the plan: a round, or with `places`, more of a `for_each` step's.
RoundRecord = TypedDict(
    "RoundRecord",
    {
        "is": Literal["round"],
        "plan": PlanMark,
        "names": list[str],
        "labels": list[str],
        "points": list[str],
        "signatures": list[str] | str,
        "places": NotRequired[list[str]],
    },
)

# only_if left these points out of the proposal for a round.
ExcludeRecord = TypedDict("ExcludeRecord", {"is": Literal["exclude"], "round": int, "points": list[str]})

# A runner is given tasks, as attempts numbered from `first`.
AssignRecord = TypedDict(
    "AssignRecord", {"is": Literal["assign"], "plan": PlanMark, "runner": str, "first": int, "tasks": list[int]}
)

# Attempts end with a result. Each row is as in `protocol.rows`, followed by the place of its logs.
ResultsRecord = TypedDict(
    "ResultsRecord", {"is": Literal["results"], "runner": str, "host": str, "skew": float, "rows": list[list[Any]]}
)

# Attempts have succeeded, and their outputs are on their way home. Each is as a `protocol.reports.Made`.
MadeRecord = TypedDict("MadeRecord", {"is": Literal["made"], "runner": str, "attempts": Sequence[Sequence[Any]]})

# Attempts end without a result.
ReleaseRecord = TypedDict(
    "ReleaseRecord",
    {"is": Literal["release"], "runner": str, "attempts": list[int], "setbacks": NotRequired[RetryState]},
)

# Tasks fail without a word from a runner. Any attempts that it names are released.
FailRecord = TypedDict(
    "FailRecord",
    {
        "is": Literal["fail"],
        "plan": PlanMark,
        "tasks": list[int],
        "error": Error,
        "runner": NotRequired[str],
        "attempts": NotRequired[list[int]],
    },
)

# These points lose their results.
ForgetRecord = TypedDict("ForgetRecord", {"is": Literal["forget"], "points": list[str]})

# Outputs have moved or gone: changes to the results' extras, by point.
AmendRecord = TypedDict("AmendRecord", {"is": Literal["amend"], "changes": Mapping[str, Extra]})

# Only in format 1: every success takes the signature that the plan has for its point.
AcceptRecord = TypedDict("AcceptRecord", {"is": Literal["accept"]})

# Successes by point: from the archive, under a new signature, or from before the journal was compacted.
CarryRecord = TypedDict("CarryRecord", {"is": Literal["carry"], "results": Mapping[str, Sequence[Any]]})

# Ends a compacted journal's past.
SummaryRecord = TypedDict(
    "SummaryRecord",
    {
        "is": Literal["summary"],
        "definitions": dict[str, dict[str, str]],
        "notes": Notes,
        "revision": int,
        "tried": NotRequired[Mapping[str, Try]],
        "old_epoch": NotRequired[int],
    },
)

NoteRecord = TypedDict("NoteRecord", {"is": Literal["note"], "notes": Notes})

Record = (
    StartRecord
    | PlanRecord
    | RoundRecord
    | ExcludeRecord
    | AssignRecord
    | ResultsRecord
    | MadeRecord
    | ReleaseRecord
    | FailRecord
    | ForgetRecord
    | AmendRecord
    | AcceptRecord
    | CarryRecord
    | SummaryRecord
    | NoteRecord
)


def plan_record(epoch: int, tasks: Tasks, round_starts: list[int]) -> PlanRecord:
    return {
        "is": "plan",
        "epoch": epoch,
        "round_starts": round_starts,
        "digest": "",
        "definition": {},
        "excluded": [],
        "notes": {},
        **tasks,
    }


def carry_records(results: Mapping[str, Result]) -> Iterator[CarryRecord]:
    remaining = iter(results.items())
    while batch := dict(islice(remaining, _MOST_CARRIED)):
        yield {"is": "carry", "results": batch}
