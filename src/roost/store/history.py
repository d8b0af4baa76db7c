"""What has happened in a results folder, and why: a JSON object a line, oldest first."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.errors import RoostError

FORMAT = 1
MOST_POINTS = 10_000  # that one entry lists


class HistoryEntry(NamedTuple):
    time: float
    what: str
    reason: str
    step: str = ""
    host: str = ""
    job: str = ""
    count: int = 0  # type: ignore[assignment]  # of the tasks that it concerns
    labels: Sequence[str] = ()  # the parameters that tell those apart
    points: Sequence[str] = ()  # the first of them


def append_history(path: Path, entries: Iterable[HistoryEntry]) -> None:
    """A full disk loses entries, and never stops a run. Each write starts a new line, in case the last was torn."""
    objects = [{"format": FORMAT, **{key: value for key, value in each._asdict().items() if value}} for each in entries]
    with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "w") as file:
        file.write("".join(f"\n{json.dumps(each, separators=(',', ':'))}" for each in objects))


def note_of_run(path: Path, what: str, reason: str) -> None:
    """For a command that has no steward to gather its entries."""
    append_history(path, [HistoryEntry(round(time.time(), 3), what, reason)])


def read_history(path: Path) -> Iterator[HistoryEntry]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            try:
                fields = json.loads(line)
            except ValueError:
                continue
            if fields.pop("format") > FORMAT:
                raise RoostError(f"{path} was written by a newer roost. Upgrade roost to read it.")
            yield HistoryEntry(**{"reason": "", **fields})
