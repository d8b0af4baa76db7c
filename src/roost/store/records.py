"""The records of a step's journal. The key `is` says which kind each one is."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

PlanMark = list[int]  # the epoch in which the plan was made, and how many tasks it had by then
Error = dict[str, Any]  # as `Failure.as_dict` gives it
Notes = dict[str, Any]


class RetryState(NamedTuple):
    """What has gone wrong with a task that is to run again."""

    failures: int = 0  # these use up `retries`
    mishaps: int = 0  # these weren't its fault, as far as is known
    deaths: int = 0  # of runners while it ran
    failed_on: tuple[str, ...] = ()
    lacking: tuple[str, ...] = ()  # hosts that don't have its files
    memory: int = 0  # what it gets instead of the step's
    alone: bool = False


FIRST_TRY = RetryState()


class Tasks(TypedDict):
    names: list[str]
    labels: list[str]
    points: list[str]
    signatures: list[str] | str  # one string if all are the same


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
        "round_starts": list[int],
        "digest": str,
        "definition": dict[str, str],
    },
)

# Tasks are added to the plan.
RoundRecord = TypedDict(
    "RoundRecord",
    {
        "is": Literal["round"],
        "plan": PlanMark,
        "names": list[str],
        "labels": list[str],
        "points": list[str],
        "signatures": list[str] | str,
    },
)

# A runner is given tasks, as attempts numbered from `first`.
AssignRecord = TypedDict(
    "AssignRecord", {"is": Literal["assign"], "plan": PlanMark, "runner": str, "first": int, "tasks": list[int]}
)

# Attempts end with a result. Each row is as in `protocol.rows`, followed by the place of its logs.
ResultsRecord = TypedDict(
    "ResultsRecord", {"is": Literal["results"], "runner": str, "host": str, "skew": float, "rows": list[list[Any]]}
)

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
AmendRecord = TypedDict("AmendRecord", {"is": Literal["amend"], "changes": Mapping[str, Mapping[str, Any]]})

AcceptRecord = TypedDict("AcceptRecord", {"is": Literal["accept"]})

# Successes from before the journal was compacted, by point.
CarryRecord = TypedDict("CarryRecord", {"is": Literal["carry"], "results": Mapping[str, Sequence[Any]]})

# Ends a compacted journal's past.
SummaryRecord = TypedDict(
    "SummaryRecord",
    {"is": Literal["summary"], "definitions": dict[str, dict[str, str]], "notes": Notes, "revision": int},
)

NoteRecord = TypedDict("NoteRecord", {"is": Literal["note"], "notes": Notes})

Record = (
    StartRecord
    | PlanRecord
    | RoundRecord
    | AssignRecord
    | ResultsRecord
    | ReleaseRecord
    | FailRecord
    | ForgetRecord
    | AmendRecord
    | AcceptRecord
    | CarryRecord
    | SummaryRecord
    | NoteRecord
)
