"""Saying what made a step's results, in words that anyone may read."""

from __future__ import annotations

import math
import time
from bisect import bisect_right
from collections.abc import Mapping
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from roost.common.manifest import FOLDER, LINK, URL, Entry
from roost.common.values import python_of
from roost.humanize import counted
from roost.plan.censor import Censor
from roost.plan.identity import git_state
from roost.plan.plan import Plan
from roost.store.journal import Journal
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.provenance import FORMAT, Batch, Input, Maker, Provenance, show_provenance, write_provenance
from roost.store.signatures import digest_of
from roost.version import VERSION

if TYPE_CHECKING:
    from roost.store.catalog import DataFile

_MOST_INPUTS = 10_000
_UNKNOWN = Maker(roost=None, git=None)


def note_maker(plan: Plan, journal: Journal) -> None:
    """Before tasks run. Their results may outlast many commits, so each is credited by its attempt's number."""
    makers = journal.ledger.notes.get("makers", [])
    maker = Maker(roost=VERSION, git=git_state(plan.spec))
    if not makers or makers[-1][1] != maker:
        journal.note({"makers": [*makers, [journal.ledger.next_attempt, maker]]})


def record_provenance(plan: Plan, journal: Journal, layout: StepLayout, censor: Censor) -> None:
    """A run that changes nothing leaves the file as it is, and so publishes nothing."""
    ledger, data = journal.ledger, plan.spec.source.data
    keys = _without_rows(data["steps"][plan.step.name])
    defaults = _without_rows(data.get("defaults", {}))
    source = digest_of(FORMAT, ledger.revision, plan.digest, keys, defaults, ledger.notes.get("merged"))
    if ledger.notes.get("provenance") == source and layout.provenance.exists():
        show_provenance(layout)
        return
    variables = {name: python_of(value) for name, value in plan.spec.vars_of(plan.step).items()}
    inputs, count = _inputs(plan)
    provenance = Provenance(
        format=FORMAT,
        experiment=plan.spec.source.path.name if plan.spec.source.path else None,
        step=plan.step.name,
        written=_date(time.time()),
        roost=VERSION,
        definition=censor.clean(keys),
        defaults=censor.clean(defaults),
        prelude=censor.clean(plan.spec.prelude),
        vars=censor.clean(variables),
        inputs=[_censored(each, censor) for each in inputs],
        inputs_left_out=count - len(inputs),
        software=censor.clean(plan.software.description.get("software")),
        container=censor.clean(plan.software.description.get("container")),
        tasks=len(ledger.points),
        failed=len(ledger.failed),
        made_by=_batches(ledger),
    )
    write_provenance(layout, provenance)
    journal.note({"provenance": source})


def _without_rows(keys: Mapping[str, Any]) -> dict[str, Any]:
    """A table from Python may be huge, and results.csv has its rows."""
    return {key: _brief(thing) if key == "table" else thing for key, thing in keys.items()}


def _brief(table: Any) -> Any:
    if isinstance(table, dict):
        return {**table, "file": _brief(table.get("file"))}
    return f"{counted(len(table), 'row')} from Python" if isinstance(table, list) else table


def _inputs(plan: Plan) -> tuple[list[Input], int]:
    """The first so many, starting with those that all tasks share, and how many there are."""
    entries = chain(plan.inputs, plan.held_inputs, plan.merge_files, plan.proposer_files, *plan.input_sets)
    distinct = {(entry.path, entry.digest): entry for entry in entries if entry.kind != FOLDER}
    files = {file.name: file for group in plan.files for file in group}
    inputs = chain(map(_input, distinct.values()), map(_data_input, files.values()))
    return list(islice(inputs, _MOST_INPUTS)), len(distinct) + len(files)


def _data_input(file: DataFile) -> Input:
    known = Input(path=file.name)
    if file.size is not None:
        known["size"] = file.size
    if file.digest:
        known["sha256"] = file.digest
    return known


def _input(entry: Entry) -> Input:
    if entry.kind == LINK:
        return Input(path=entry.path, link=entry.target)
    if entry.kind == URL:
        return Input(path=entry.path, url=entry.target)
    if not entry.digest.startswith("+"):
        return Input(path=entry.path, size=entry.size, sha256=entry.digest)
    if len(entry.pieces) == 1:
        return Input(path=entry.path, size=entry.size, sha256=entry.pieces[0].blob)
    return Input(path=entry.path, size=entry.size, sha256_of_pieces=entry.digest[1:])


def _censored(each: Input, censor: Censor) -> Input:
    cleaned: Input = censor.clean(each)
    return Input(path=cleaned["path"]) if each.get("sha256") in censor.digests else cleaned


def _batches(ledger: Ledger) -> list[Batch]:
    makers: list[tuple[int, Maker]] = [(0, _UNKNOWN), *ledger.notes.get("makers", [])]
    firsts = [first for first, _ in makers]
    tasks, started, finished = [0] * len(makers), [math.inf] * len(makers), [0.0] * len(makers)
    for _, result in ledger.successes():
        index = bisect_right(firsts, result.attempt) - 1
        tasks[index] += 1
        if result.started < started[index]:
            started[index] = result.started
        if result.started + result.seconds > finished[index]:
            finished[index] = result.started + result.seconds
    return [
        Batch(**maker, tasks=tasks[index], started=_date(started[index]), finished=_date(finished[index]))
        for index, (_, maker) in enumerate(makers)
        if tasks[index]
    ]


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
