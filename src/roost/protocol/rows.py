"""A finished attempt as it travels from a worker to the journal: a plain sequence, as there may be millions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

ATTEMPT: Final = 0
STARTED: Final = 1  # in milliseconds, by the host's clock
MICROS: Final = 2
PEAK: Final = 3  # memory, in KiB
COLUMNS: Final = 4
STDOUT: Final = 5  # the lengths of its logs
STDERR: Final = 6
EXTRA: Final = 7  # None, or a dict with any of error, parcel, dropped, kept, recovered, copied and scratch_bytes

Row = tuple[int, int, int, int, str, int, int, Any]
Result = tuple[Row, bytes]  # with its logs


def has_failed(row: Sequence[Any]) -> bool:
    return row[EXTRA] is not None and "error" in row[EXTRA]
