"""What a runner tells the steward.

A report's body holds, for each of its steps in turn, the pieces of outputs and then the rows' logs.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Optional

from roost.common.resources import Resources
from roost.protocol.orders import Address

# News of a held file
HELD = "held"
WANTED = "wanted"  # a task waits for it, and it isn't being fetched
SENT_HOME = "sent home"
SPOILT = "spoilt"  # the runner's copy had gone or been altered, or couldn't be sent home
LACKED, UNREACHED, NO_ROOM = "lacked", "unreached", "no room"  # why a fetch failed
FILE_NEWS = (HELD, WANTED, SENT_HOME, SPOILT, LACKED, UNREACHED, NO_ROOM)

CHECKPOINT = 1 << 40  # as a piece's entry: it is a blob of the attempt's checkpoint


class OutputPiece(NamedTuple):
    attempt: int
    entry: int  # its file's place in the attempt's manifest
    offset: int
    length: int


class Saved(NamedTuple):
    """A checkpoint that differs from its task's last. It comes in the same report as its last piece."""

    attempt: int
    blobs: Sequence[str]


class Made(NamedTuple):
    """A success whose outputs are still being sent. Its row comes after them."""

    attempt: int
    columns: str
    files: Sequence[Sequence[Any]]  # the manifest of its intermediates, and of the held copies of its outputs


class StepReport(NamedTuple):
    step: str
    ready: bool = True  # it has the step's common inputs, and has run `setup`
    running: Sequence[tuple[int, float]] = ()  # attempts under way, and for how many seconds
    rows: Sequence[Sequence[Any]] = ()  # see `rows`
    pieces: Sequence[OutputPiece] = ()
    tickets: Mapping[str, str] = {}  # all that its tasks hold or want, with each one's turnstile
    from_submit: int = 0  # bytes fetched for the step so far
    from_peers: int = 0
    returned: Optional[Sequence[int]] = None  # attempts that it gives up unstarted
    holding: Sequence[int] = ()  # in answer to a roll call: every attempt whose row isn't in an earlier report
    live: Optional[tuple[int, str, str]] = None  # a followed attempt, and its two logs so far
    fault: Optional[str] = None  # why the step can't run here; the runner has closed it
    saved: Sequence[Saved] = ()
    made: Sequence[Made] = ()


class Report(NamedTuple):
    """It has every step that is open on the runner, and any that it has just had to close."""

    session: str
    job: str
    host: str
    allocation: Resources
    clock: float  # the host's time of day
    stamp: float  # its monotonic clock
    steps: Sequence[StepReport] = ()
    closing: bool = False  # it starts no more tasks
    relay: Optional[Address] = None  # where peers can fetch from it
    site: str = ""  # its glidein's site, or else its host's pool
    cached: Sequence[str] = ()  # the starts of the names of blobs that its host holds; told once, and at a roll call
    files: Sequence[tuple[str, str]] = ()  # news of held files, in order, each with the file's name
    held_in: Sequence[str] = ()  # the folders that it keeps them in
    free_disk: int = 0  # there
    roll_call: Optional[int] = None  # the epoch that it answers
    left: Optional[str] = None  # why this is its last report
    fault: Optional[str] = None  # why no runner can work on its host
