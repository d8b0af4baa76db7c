"""Holding tasks to their time, their memory and their places at turnstiles, and watching their disks."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from roost.common import failure
from roost.runner.host import processes
from roost.runner.host.full_disk import note_if_full
from roost.runner.ipc.tickets import Tickets
from roost.runner.serving.served_step import ServedStep
from roost.runner.serving.worker_process import WorkerProcess

_LONGEST_GAP = 2.0  # a longer one between two checks means that the whole job was suspended
_YOUNGEST_WEIGHED = 0.05  # seconds


class _Running(NamedTuple):
    step: ServedStep
    worker: WorkerProcess
    clock: float

    def allowed_memory(self) -> int | None:
        details = self.step.details.get(self.worker.slot.token()[0], {})
        return details.get("memory") or self.step.config["memory"]

    def condemn(self, kind: str) -> None:
        slot = self.worker.slot
        slot.condemn(self.clock, kind)
        if slot.calling() and slot.clock() == self.clock:
            processes.kill(processes.family(self.worker.child.pid))


class Limits:
    def __init__(self, memory: int, tickets: Tickets) -> None:
        self._tickets = tickets
        self._memory = memory  # of the whole allocation
        self._checked_at = self._weighed_at = time.time()

    def check(self, steps: Iterable[ServedStep]) -> None:
        """Call it about ten times a second while any task runs."""
        now = time.time()
        elapsed, self._checked_at = now - self._checked_at, now
        tasks = [
            _Running(step, worker, clock)
            for step in steps
            for worker in step.workers
            if worker.has_joined and (clock := worker.slot.clock()) and not worker.slot.verdict()
        ]
        for task in tasks:
            self._check_time(task, now, elapsed)
        for workspace in {task.step.workspace.folder for task in tasks}:
            with suppress(OSError):  # its workers will say if it has gone
                note_if_full(workspace)
        interval = 0.09 if any(task.step.config["memory"] for task in tasks) else 0.5
        if now > self._weighed_at + max(interval, len(tasks) / 100):
            self._weighed_at = now
            self._weigh([task for task in tasks if now > task.clock + _YOUNGEST_WEIGHED])

    def _check_time(self, task: _Running, now: float, elapsed: float) -> None:
        step, worker, clock = task
        waited = worker.waited[1] if worker.waited[0] == clock else 0.0
        was_suspended = elapsed > _LONGEST_GAP and clock < now - elapsed
        if was_suspended or worker.slot.number in self._tickets.waiting_slots():
            waited += elapsed
        worker.waited = (clock, waited)
        timeout = step.details.get(worker.slot.token()[0], {}).get("timeout") or step.config["timeout"]
        if worker.slot.number in self._tickets.lapsed_slots(time.monotonic()):
            task.condemn(failure.INTERRUPTED)
        elif timeout and now - clock - waited > timeout:
            task.condemn(failure.TIMEOUT)

    def _weigh(self, tasks: list[_Running]) -> None:
        total = 0
        unlimited: list[tuple[int, _Running]] = []
        for task in tasks:
            allowed = task.allowed_memory()
            size = _size_of(task.worker, allowed or self._memory // len(tasks))
            task.worker.slot.weigh(task.clock, size)
            if allowed and size > allowed:
                task.condemn(failure.MEMORY)
                continue
            total += size
            if not task.step.config["memory"]:
                unlimited.append((size, task))
        if unlimited and total > self._memory:  # HTCondor would end them all
            _, largest = max(unlimited, key=lambda each: each[0])
            largest.condemn(failure.MEMORY)


def _size_of(worker: WorkerProcess, harmless: int) -> int:
    """Its task's memory. Only above `harmless` is it worth the time to count shared pages once."""
    family = worker.slot.task_processes()
    size = processes.resident(family)
    return processes.proportional(family) if size > harmless else size
