"""Putting a message's logs and outputs in place, before the core hears of its rows."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from roost.common import failure
from roost.common.failure import Failure
from roost.common.folders import remove
from roost.common.manifest import DROPPED, Entry, entries_from
from roost.protocol.messages import Damaged, Message
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, STDERR, STDOUT, has_failed
from roost.steward.core.model import Report
from roost.steward.mail.letters import read_letter
from roost.steward.mail.office import PostOffice
from roost.store.journal import Journal
from roost.store.layout import StepLayout
from roost.store.logs import append_logs
from roost.store.outputs import BadParcel, Outputs, UnusableOutput, folder_name


class Intake:
    """`wants_outputs` is asked of each task that succeeds, with its columns."""

    def __init__(self, layout: StepLayout, journal: Journal, wants_outputs: Callable[[int, str], bool] | None) -> None:
        self.layout = layout
        self.ledger = journal.ledger
        self.outputs = Outputs(layout)
        self.wants_outputs = wants_outputs

    def report(self, runner: str, message: Message, body: bytes) -> Report:
        held = self.ledger.held.get(runner, {})
        position = 0
        for attempt, number, offset, length in message["pieces"]:
            if attempt in held:
                self._stage(f"{attempt}.{number}", offset, memoryview(body)[position : position + length])
            position += length
        log_at = append_logs(self.layout.logs, body[position:]) if position < len(body) else 0
        rows = {}
        for row in message["rows"]:
            row.append(log_at)
            log_at += row[STDOUT] + row[STDERR]
            if row[ATTEMPT] in held and row[ATTEMPT] not in rows:
                rows[row[ATTEMPT]] = row
                if row[EXTRA]:
                    self._unpack(held[row[ATTEMPT]], row)
        return Report(
            runner,
            message["job"],
            message["host"].lower(),
            message["slots"],
            message["memory"],
            skew=round(time.time() - message["clock"], 3),
            rows=list(rows.values()),
            running=message["running"],
            returned=message.get("returned"),
            holding=message.get("holding") if message.get("roll_call") == self.ledger.epoch else None,
            cached=message.get("cached", ()),
            ready=message["ready"],
            closing=message["closing"],
            left=message.get("left"),
            fault=message.get("fault"),
        )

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


def salvage(layout: StepLayout, journal: Journal) -> None:
    """Record the successes that runners sent after their steward had gone, and clear the mailboxes."""
    office, intake = PostOffice(layout, 0), Intake(layout, journal, None)
    while not office.is_empty():
        for runner, data in office.letters():
            try:
                report = intake.report(runner, *read_letter(data))
            except Damaged:
                continue
            if rows := [row for row in report.rows if not has_failed(row)]:
                journal.commit({"is": "results", "runner": runner, "host": report.host, "skew": 0, "rows": rows})
        office.discard_read()
    remove(str(layout.mail))
