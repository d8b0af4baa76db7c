"""`roost history`: what has happened in a results folder, and why."""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from roost.common.values import texts_in
from roost.errors import RoostError, suggestion
from roost.humanize import counted, task_name
from roost.store.history import HistoryEntry, read_history
from roost.store.layout import Layout
from roost.view.logs import step_names

_TASKS_SHOWN = 3


class Happening(NamedTuple):
    time: float  # in seconds since 1970
    what: str
    reason: str
    step: str  # empty if it concerns the whole run
    host: str
    job: str
    total: int  # of the tasks that it concerns
    tasks: list[str]  # the first of them, each as NAME=VALUE ...

    def __str__(self) -> str:
        what, named = self.what, [task for task in self.tasks[:_TASKS_SHOWN] if task]
        if self.total:
            more = ", ..." if self.total > len(named) else ""
            what = f"{counted(self.total, 'task')} {what}" + (f" ({', '.join(named)}{more})" if named else "")
        place = ", ".join(filter(None, [self.host, self.job and f"job {self.job}"]))
        subject = ": ".join(filter(None, [self.step, f"{what} [{place}]" if place else what, self.reason]))
        return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(self.time))}  {subject}"


def history(layout: Layout, step: str | None, wanted: Mapping[str, str] | None) -> Iterator[Happening]:
    """With a step, only runs and what concerns that step. With parameters too, only runs and those tasks."""
    entries = list(read_history(layout.history))
    known = {*step_names(layout), *(entry.step for entry in entries)} - {""}
    if step and not any(_is_within(name, step) for name in known):
        raise RoostError(f"There is no step {step!r}. {suggestion(step, known)}")
    for entry in entries:
        is_of_run = entry.what.startswith(("run ", "steward "))
        if step and not is_of_run and not _is_within(entry.step, step):
            continue
        if wanted and not is_of_run:
            points = [point for point in entry.points if wanted.items() <= texts_in(point).items()]
            if not points and len(entry.points) == entry.count:
                continue
            entry = entry._replace(points=points, count=len(points) or entry.count)
        yield _happening(entry)


def _is_within(name: str, step: str) -> bool:
    return name == step or name.startswith(f"{step}/")


def _happening(entry: HistoryEntry) -> Happening:
    tasks = [task_name(point, entry.labels) for point in entry.points]
    return Happening(entry.time, entry.what, entry.reason, entry.step, entry.host, entry.job, entry.count, tasks)
