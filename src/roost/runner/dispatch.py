"""Results on their way from the crew to the postman: secrets are hidden, and outputs that have lost are dropped."""

from __future__ import annotations

from collections.abc import Mapping

from .contest import Contest, Rank, rank_of
from .crew import Result
from .folders import remove
from .mail.messages import Message
from .redaction import Redactor


class Dispatch:
    def __init__(self, config: Message, outbox: str) -> None:
        self.redactor = Redactor(config["secrets"].values())
        self.bar: Rank | None = None  # what the whole step's leaders have reached
        self._best = config["best"]
        self._contest = Contest(self._best[2]) if self._best else None
        self._outbox = outbox

    def prepared(self, results: list[Result], details: Mapping[int, Message]) -> list[Result]:
        for row, _ in results if self._contest else ():
            if row[7] and "parcel" in row[7] and "error" not in row[7] and self._has_lost(row[4], details[row[0]]):
                self._drop_outputs(row[0], row[7])
        return list(map(self._redacted, results)) if self.redactor.secrets else results

    def _has_lost(self, columns: str, details: Message) -> bool:
        assert self._contest
        rank = rank_of(columns, details["task"], *self._best[:2])
        leads = self._contest.enter(rank) and rank and rank <= (self.bar or rank)
        return not (leads or details["winner"])

    def _drop_outputs(self, attempt: int, extra: Message) -> None:
        for number, entry in enumerate(extra["parcel"]):
            if entry[0].startswith("outputs/"):
                remove(f"{self._outbox}/{attempt}.{number}")
                extra["parcel"][number], extra["dropped"] = ["", "dropped"], True

    def _redacted(self, result: Result) -> Result:
        row, logs = result
        out, err = self.redactor.data(logs[: row[5]]), self.redactor.data(logs[row[5] :])
        if row[7] and "error" in row[7]:
            row[7]["error"]["message"] = self.redactor.text(row[7]["error"]["message"])
        return (*row[:5], len(out), len(err), row[7]), out + err
