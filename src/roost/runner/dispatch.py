"""Results on their way from the crew to the postman: outputs that have lost are dropped."""

from __future__ import annotations

from collections.abc import Mapping

from roost.common.folders import remove
from roost.common.manifest import DROPPED, Entry, entries_from
from roost.common.ranking import Contest, Rank, rank_of
from roost.common.redaction import Redactor
from roost.protocol.messages import Message
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, Result, has_failed


class Dispatch:
    def __init__(self, config: Message, outbox: str) -> None:
        self.redactor = Redactor(config["secrets"].values())
        self.bar: Rank | None = None  # what the whole step's leaders have reached
        self._best = config["best"]
        self._contest = Contest(self._best[2]) if self._best else None
        self._outbox = outbox

    def prepared(self, results: list[Result], details: Mapping[int, Message]) -> list[Result]:
        for row, _ in results if self._contest else ():
            has_outputs = row[EXTRA] and "parcel" in row[EXTRA] and not has_failed(row)
            if has_outputs and self._has_lost(row[COLUMNS], details[row[ATTEMPT]]):
                self._drop_outputs(row[ATTEMPT], row[EXTRA])
        return results

    def _has_lost(self, columns: str, details: Message) -> bool:
        assert self._contest
        rank = rank_of(columns, details["task"], *self._best[:2])
        leads = self._contest.enter(rank) and rank and rank <= (self.bar or rank)
        return not (leads or details["winner"])

    def _drop_outputs(self, attempt: int, extra: Message) -> None:
        for number, entry in enumerate(entries_from(extra["parcel"])):
            if entry.path.startswith("outputs/"):
                remove(f"{self._outbox}/{attempt}.{number}")
                extra["parcel"][number], extra["dropped"] = Entry("", DROPPED), True
