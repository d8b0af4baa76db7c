"""Gathering the run's history, from the scheduler's actions and the steps' progress."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from roost.humanize import counted
from roost.scheduler.actions import Action, Note, Remove, Submit
from roost.store.history import MOST_POINTS, HistoryEntry, append_history
from roost.store.ledger import Ledger


class History:
    """Any thread may add to it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unwritten: list[HistoryEntry] = []

    def add(self, what: str, reason: str, step: str = "", host: str = "", job: str = "") -> None:
        self._unwritten.append(HistoryEntry(round(time.time(), 3), what, reason, step, host, job))

    def add_tasks(self, note: Note, ledger: Ledger) -> None:
        points = [ledger.points[task] for task in note.tasks[:MOST_POINTS]]
        where = (note.step, note.host, note.job)
        entry = HistoryEntry(
            round(time.time(), 3), note.what, note.reason, *where, len(note.tasks), ledger.labels, points
        )
        self._unwritten.append(entry)

    def add_action(self, action: Action) -> None:
        """Routine ones are left out."""
        match action:
            case Note():
                self.add(action.what, action.reason, action.step, action.host, action.job)
            case Submit():
                self.add(
                    f"{counted(action.jobs, 'job')} asked for", action.reason, action.step, action.request.host or ""
                )
            case Remove():
                self.add("job removed", action.reason, job=action.job)

    def write(self) -> None:
        entries: Sequence[HistoryEntry] = [self._unwritten.pop(0) for _ in range(len(self._unwritten))]
        if entries:
            append_history(self._path, entries)


class Reasons:
    """Why one step's tasks are to run."""

    def __init__(self, history: History, step: str, ledger: Ledger) -> None:
        self._history = history
        self._step = step
        self._ledger = ledger
        self._gathered: dict[str, list[int]] = {}

    def add(self, tasks_by_reason: Mapping[str, list[int]]) -> None:
        for reason, tasks in tasks_by_reason.items():
            self._history.add_tasks(Note("to run", reason, self._step, tasks=tasks), self._ledger)

    def gather(self, reason: str, tasks: list[int]) -> None:
        """A stream gets one entry for each reason, however many batches it has."""
        self._gathered.setdefault(reason, []).extend(tasks)

    def add_gathered(self) -> None:
        self.add(self._gathered)
        self._gathered = {}
