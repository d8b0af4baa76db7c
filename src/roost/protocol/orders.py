"""What the steward tells a runner. One message holds a list of orders, and any order may arrive twice."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional, TypedDict, Union, get_args

from roost.protocol.config import Manifest, StepConfig

Address = tuple[str, int]

# What sets one task apart from its step's others, besides its inputs. "try" is no name for a class's field.
Details = TypedDict(
    "Details",
    {
        "try": int,  # from 1
        "memory": int,  # these four stand in place of the step's
        "cpus": int,
        "gpus": int,
        "timeout": Optional[float],
        "task": int,  # its place in the sweep, which settles ties for `best`
        "winner": bool,  # its outputs are wanted whatever its score
        "checkpoint": tuple[str, list[str]],  # a folder on the submit side, and the blobs in it to start from
        "arguments": Sequence[str],  # "$@" for a group: its members' folders
        "rows": Sequence[str],  # and their records
        "grouped": bool,  # its dataset files are "$@"
        "files": list[tuple[Optional[str], Optional[int], Optional[str]]],  # each one's path here, size and URL
    },
    total=False,
)


class TaskDetails(Details, total=False):
    inputs: int  # which of the bunch's input sets it has


class OpenStep(NamedTuple):
    """Comes before a step's first bunch."""

    config: StepConfig
    slots: int  # the most of its tasks to run at once; 0 for as many as fit
    peers: Sequence[Address] = ()  # runners that were told to open the step earlier, nearest first


class Bunch(NamedTuple):
    step: str
    first: int  # the first task's attempt; the others follow it
    points: list[str]
    details: Sequence[Optional[TaskDetails]] = ()  # for each task, or for none
    input_sets: Sequence[Manifest] = ()
    bar: Optional[tuple[float, int]] = None  # the rank that `best` has reached


class TakeBack(NamedTuple):
    """Always answered, with the unstarted attempts that the runner gives up."""

    step: str
    tasks: int


class Hurry(NamedTuple):
    """Whether a step is down to its last tasks, which go before those that take its rows."""

    step: str
    is_hurried: bool


class CloseStep(NamedTuple):
    """No more of its tasks will come, and any that are left are void."""

    step: str


class Grants(NamedTuple):
    step: str
    granted: list[str]  # tickets
    refused: dict[str, str]  # with the reason
    stamp: float  # of the report that asked, from which the lease counts


class Follow(NamedTuple):
    step: str
    attempt: int


class RollCall(NamedTuple):
    """A new steward asks what the runner holds."""

    epoch: int


class Source(NamedTuple):
    address: Address
    folders: Sequence[str] = ()  # where it keeps held files, if it is on the same host


class FetchFiles(NamedTuple):
    names: Sequence[str]  # of held files
    source: Optional[Source]  # None for the submit side


class SendHome(NamedTuple):
    names: Sequence[str]


class DropFiles(NamedTuple):
    """Tasks that wait for any of them are given back."""

    names: Sequence[str]
    spares_arrivals: bool = False  # any that has just come stays, as tasks may already count on it


class Stop(NamedTuple):
    reason: str


Order = Union[
    FetchFiles, SendHome, DropFiles, OpenStep, Bunch, TakeBack, Hurry, CloseStep, Grants, Follow, RollCall, Stop
]
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Order)}


def encode_orders(orders: Sequence[Order]) -> list[tuple[str, Order]]:
    return [(type(order).__name__, order) for order in orders]


def decode_orders(header: Any) -> list[Order]:
    """Tuples inside an order come back as lists."""
    return [_KINDS[kind](*fields) for kind, fields in header]
