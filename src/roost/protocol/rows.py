"""A finished attempt as it travels from a worker to the journal: a plain sequence, as there may be millions."""

from collections.abc import Sequence
from typing import Any, Final, Optional, TypedDict

from roost.common.failure import TaskError

ATTEMPT: Final = 0
STARTED: Final = 1  # in milliseconds, by the host's clock
MICROS: Final = 2
PEAK: Final = 3  # memory, in KiB
COLUMNS: Final = 4
STDOUT: Final = 5  # the lengths of its logs
STDERR: Final = 6
EXTRA: Final = 7  # None for most rows


class RowExtra(TypedDict, total=False):
    error: TaskError
    parcel: list[tuple[Any, ...]]  # the manifest of the files that are sent home
    intermediates: list[tuple[Any, ...]]  # the manifest of those that stay on the host
    dropped: bool  # its outputs aren't among them, as it has lost to `best`'s leaders
    kept: str  # where its scratch folder stays on the host
    recovered: bool  # an `on_error` handler saved it
    copied: bool  # it used roost-cp
    scratch_bytes: int
    altered: bool  # a cached input was found altered; the supervisor removes this key
    spoilt: str  # likewise, a held file that was
    held_outputs: list[tuple[Any, ...]]  # likewise, the manifest of the copies of its outputs that stay


Row = tuple[int, int, int, int, str, int, int, Optional[RowExtra]]
Result = tuple[Row, bytes]  # with its logs


def has_failed(row: Sequence[Any]) -> bool:
    return row[EXTRA] is not None and "error" in row[EXTRA]
