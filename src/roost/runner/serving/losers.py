"""Dropping the outputs of tasks that have lost to `best`'s leaders, so that they needn't be sent."""

from __future__ import annotations

from collections.abc import Mapping

from roost.common.folders import remove
from roost.common.manifest import DROPPED, Entry, entries_from
from roost.common.ranking import Rank, TopK, rank_of
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, Result, RowExtra, has_failed
from roost.runner.ipc.commands import WorkerDetails


class LoserFilter:
    def __init__(self, column: str, highest: bool, keep: int, outbox: str) -> None:
        self.bar: Rank | None = None  # what the whole step's leaders have reached
        self._column, self._highest = column, highest
        self._leaders = TopK(keep)  # among this runner's results
        self._outbox = outbox

    def drop_outputs(self, results: list[Result], details: Mapping[int, WorkerDetails]) -> None:
        for row, _ in results:
            extra = row[EXTRA]
            has_outputs = extra and "parcel" in extra and not has_failed(row)
            if extra and has_outputs and self._has_lost(row[COLUMNS], details[row[ATTEMPT]]):
                self._drop(row[ATTEMPT], extra)

    def _has_lost(self, columns: str, details: WorkerDetails) -> bool:
        rank = rank_of(columns, details["task"], self._column, self._highest)
        leads_here = self._leaders.enter(rank)
        if details["winner"]:
            return False
        if rank is None or not leads_here:
            return True
        return self.bar is not None and rank > self.bar

    def _drop(self, attempt: int, extra: RowExtra) -> None:
        for number, entry in enumerate(entries_from(extra["parcel"])):
            if entry.path.startswith("outputs/"):
                remove(f"{self._outbox}/{attempt}.{number}")
                extra["parcel"][number] = Entry("", DROPPED)
                extra["dropped"] = True
