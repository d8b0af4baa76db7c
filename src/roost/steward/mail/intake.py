"""Putting a report's logs and outputs in place, before the scheduler hears of its rows."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from roost.common import failure
from roost.common.failure import Failure
from roost.common.folders import remove
from roost.common.manifest import DROPPED, Entry, entries_from
from roost.protocol.reports import CHECKPOINT, StepReport
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, STDERR, STDOUT, has_failed
from roost.store.checkpoints import Checkpoints
from roost.store.journal import Journal, append_logs
from roost.store.layout import StepLayout
from roost.store.outputs import Outputs, UnusableOutput, folder_name
from roost.store.parcels import BadParcel
from roost.store.remakes import Remake, essence_of


class Intake:
    """`wants_outputs` is asked of each task that succeeds, with its columns."""

    def __init__(
        self,
        layout: StepLayout,
        journal: Journal,
        wants_outputs: Callable[[int, str], bool] | None,
        remakes: Mapping[str, Remake] = {},
    ) -> None:
        self._remakes = remakes
        self.layout = layout
        self.ledger = journal.ledger
        self.outputs = Outputs(layout)
        self.wants_outputs = wants_outputs
        layout.staging.mkdir(exist_ok=True)

    def rows_of(self, runner: str, report: StepReport, body: memoryview) -> list[list[Any]]:
        """Those of current attempts, as the journal keeps them."""
        held = self.ledger.held.get(runner, {})
        checkpoints = Checkpoints(self.layout, self.ledger.points, self.ledger.signatures)
        position = 0
        for piece in report.pieces:
            if piece.attempt in held and piece.entry == CHECKPOINT:
                checkpoints.add_blob(held[piece.attempt], body[position : position + piece.length])
            elif piece.attempt in held:
                self._stage(f"{piece.attempt}.{piece.entry}", piece.offset, body[position : position + piece.length])
            position += piece.length
        for attempt, blobs in report.saved:
            if attempt in held:
                checkpoints.commit(held[attempt], blobs)
        log_at = append_logs(self.layout.logs, bytes(body[position:])) if held and position < len(body) else 0
        rows = {}
        for sent in report.rows:
            row = [*sent, log_at]
            log_at += row[STDOUT] + row[STDERR]
            if row[ATTEMPT] in held and row[ATTEMPT] not in rows:
                rows[row[ATTEMPT]] = row
                if row[EXTRA]:
                    self._unpack(held[row[ATTEMPT]], row)
                    if self._remakes:
                        self._note_origin(held[row[ATTEMPT]], row)
        checkpoints.discard(held[attempt] for attempt, row in rows.items() if _is_the_tasks_doing(row))
        return list(rows.values())

    def _note_origin(self, task: int, row: list[Any]) -> None:
        remake = self._remakes.get(self.ledger.points[task])
        if remake and remake.essence == essence_of(self.ledger.signatures[task], row[COLUMNS], row[EXTRA]):
            row[EXTRA]["origin"] = remake.origin

    def _stage(self, name: str, offset: int, data: memoryview) -> None:
        with open(os.open(f"{self.layout.staging}/{name}", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            if offset <= file.seek(0, os.SEEK_END):  # after a gap the file stays short, and is refused
                file.seek(offset)
                file.write(data)

    def _unpack(self, task: int, row: list[Any]) -> None:
        extra = row[EXTRA]
        parcel = entries_from(extra.pop("parcel", ()))
        if not parcel:
            return
        point = self.ledger.points[task]
        has_outputs = any(entry.path.startswith("outputs") for entry in parcel)
        if has_outputs and ("error" in extra or (self.wants_outputs and not self.wants_outputs(task, row[COLUMNS]))):
            parcel = [Entry("", DROPPED) if entry.path.startswith("outputs") else entry for entry in parcel]
            extra["dropped"] = True
        try:
            extra.update(self.outputs.install(point, folder_name(point, self.ledger.labels), row[ATTEMPT], parcel))
        except (BadParcel, UnusableOutput) as error:
            kind = failure.OUTPUTS if isinstance(error, UnusableOutput) else failure.INTERRUPTED
            row[COLUMNS], extra["error"] = "", Failure(kind, str(error)).as_dict()
        if "outputs" not in extra:
            for number in range(len(parcel)):
                remove(f"{self.layout.staging}/{row[ATTEMPT]}.{number}")


def _is_the_tasks_doing(row: list[Any]) -> bool:
    """Whether it succeeded or failed, rather than being kept from running."""
    return not has_failed(row) or row[EXTRA]["error"]["kind"] not in failure.NOT_ITS_FAULT
