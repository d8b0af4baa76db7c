"""A step's finished tasks, as arrays. Journals are read one at a time, since a million tasks fill a gigabyte."""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from roost.common.values import SEPARATOR
from roost.humanize import task_name
from roost.store.journal import replay
from roost.store.layout import Layout

MOST_NAMED = 500


class Spans(NamedTuple):
    """When and where a step's tasks ran, failed ones included."""

    step: str
    hosts: Sequence[str]
    starts: Sequence[float]
    seconds: Sequence[float]
    failed: Sequence[bool]
    names: Sequence[str]  # empty if there are more than MOST_NAMED


class Tasks:
    def __init__(self, layout: Layout, step: str) -> None:
        ledger = replay(layout.find(step)[1].journal)
        tasks = [task for task, result in ledger.outcomes() if result and result.attempt]
        self._labels = ledger.labels
        self._points = [ledger.points[task] for task in tasks]
        results = [ledger.results[point] for point in self._points]
        failed = [bool(result.extra and result.error) for result in results]
        self.spans = Spans(
            step,
            [result.host for result in results],
            array("d", [result.started for result in results]),
            array("d", [result.seconds for result in results]),
            failed,
            [self.name(place) for place in range(len(results))] if len(results) <= MOST_NAMED else [],
        )
        self.memory = array("d", [result.peak_memory or math.nan for result in results])
        extras = [result.extra for result in results if result.extra]
        self.scratch_bytes: int = sum(extra.get("scratch_bytes", 0) for extra in extras)
        self.output_bytes: int = sum(max(output.size, 0) for result in results for output in result.outputs)
        # A row is a successful task. An absent value is "".
        self.rows = array("l", [place for place, has_failed in enumerate(failed) if not has_failed])
        parameters = _transposed([self._points[place] for place in self.rows])
        self.parameters = {name: parameters[name] for name in ledger.labels if name in parameters}
        if ledger.notes.get("rounds"):
            self.parameters = {"round": [f"i{ledger.round_of(tasks[place])}" for place in self.rows], **self.parameters}
        self.columns = _transposed([results[place].columns for place in self.rows])

    def name(self, place: int) -> str:
        return task_name(self._points[place], self._labels)


def _transposed(records: Sequence[str], most: int = 200) -> dict[str, list[str]]:
    """Rows that each bring new names mustn't cost rows times names, hence `most`."""
    table: dict[str, list[str]] = {}
    for row, record in enumerate(records):
        for field in record.split(SEPARATOR) if record else ():
            name, _, value = field.partition("=")
            if name not in table:
                if len(table) >= most:
                    continue
                table[name] = [""] * len(records)
            table[name][row] = value
    return table
