"""Putting what the scheduler knows of running steps into their status files."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from roost.humanize import counted
from roost.scheduler.scheduler import Scheduler
from roost.scheduler.views import StepView
from roost.steward.task_step import Phase, TaskStep
from roost.steward.turnstiles import Turnstiles
from roost.store.status_file import StepFacts


class Statuses:
    def __init__(self, scheduler: Scheduler, turnstiles: Turnstiles, now: Callable[[], float]) -> None:
        self._scheduler = scheduler
        self._turnstiles = turnstiles
        self._now = now
        self._due_at = now()

    def write(self, steps: Iterable[TaskStep]) -> None:
        """However many steps are open, this gets only a small share of the loop's time."""
        began = self._now()
        if began >= self._due_at:
            for step in steps:
                if step.phase is Phase.RUNNING and step.progress.is_due():
                    self._write(step)
            self._due_at = began + 20 * (self._now() - began)

    def keep_totals(self, step: TaskStep) -> None:
        """For its last status, before the scheduler forgets the step."""
        step.progress.facts.update(self._totals(step, self._scheduler.view(step.name)))

    def _totals(self, step: TaskStep, view: StepView) -> StepFacts:
        facts = step.traffic.facts(self._scheduler.job_of, view.read)
        facts["avoided"], facts["waves"] = view.avoided, self._scheduler.has_used_waves(step.name)
        return facts

    def _write(self, step: TaskStep) -> None:
        view = self._scheduler.view(step.name)
        facts = self._totals(step, view)
        facts["hosts"], facts["running"], facts["needed"] = view.running, sum(view.running.values()), view.needed
        facts["overdue_since"] = round(time.time() - view.overdue) if view.overdue else None
        facts["waits"] = view.waits + [
            f"the turnstile {name} is full, with {counted(count, 'task')} waiting"
            for name, count in self._turnstiles.waiting(step.name).items()
        ]
        with suppress(OSError):  # the journal's writes are the ones that must report a full disk
            step.progress.count(step.ledger, view.unfinished + step.held_back, **facts)
