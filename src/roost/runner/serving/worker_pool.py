"""A runner's workers: giving them turns at steps' tasks, moving them between steps, and replacing those that die.

The allocation is shared out by turns. While no other step waits, a turn lasts until the step's queue is empty, and
the supervisor has no part in starting its tasks.
"""

from __future__ import annotations

import itertools
import os
import sys
import time
from collections.abc import Hashable, Iterator, Mapping, Sequence

from roost.common import failure
from roost.common.resources import Resources
from roost.protocol.rows import Result
from roost.runner.host import processes
from roost.runner.host.allocation import Allocation
from roost.runner.host.workspace import Workspaces
from roost.runner.ipc.commands import BecomeWorker, JoinStep, LeaveStep, TakeTurn
from roost.runner.ipc.contention import Contention
from roost.runner.ipc.slot import Slot
from roost.runner.serving.environment import StepFault, kind_without_calls
from roost.runner.serving.served_step import ServedStep
from roost.runner.serving.sharing import share_out
from roost.runner.serving.worker_process import WorkerProcess
from roost.runner.spawner import Spawner

_TURN = 0.02  # seconds for which a worker starts tasks while others wait, so that tiny tasks needn't each ask
_GPU_TURN = 60.0  # the same, for one that may have to load its model again after another has had its GPU
_FEWEST_SPARES = 4


class WorkerPool:
    def __init__(self, spawner: Spawner, allocation: Allocation, workspaces: Workspaces) -> None:
        self.contention = Contention(f"{workspaces.main.folder}/contention")
        self.step_of: dict[WorkerProcess, ServedStep | None] = {}  # every worker, in the order of their last turns
        self._spawner = spawner
        self._allocation = allocation
        self._workspaces = workspaces
        self._slot_numbers = itertools.count()
        self._starts = itertools.count(1)

    def start_spare(self) -> None:
        """One worker for steps without calls can get ready while the first orders are on their way."""
        workspace = self._workspaces.main
        slot = Slot(workspace.folder, next(self._slot_numbers))
        child = self._spawner.start(BecomeWorker(workspace.folder, slot.number, self.contention.path, [], {}))
        self.step_of[WorkerProcess(child, kind_without_calls(workspace), slot)] = None

    def steps_to_start(self, steps: Mapping[str, ServedStep]) -> Iterator[ServedStep]:
        """A step for each task that should start now, for which the caller calls `start_task`."""
        waiting = [step for step in steps.values() if step.unfinished and step.waiting()]
        self.contention.flag[0] = len(waiting) > 1 or any(step.must_be_metered() for step in waiting)
        while waiting:
            free = self._free()
            for name in share_out([step.demand() for step in waiting], free):
                if name in steps:  # an earlier start may have ended in a fault
                    yield steps[name]
            if self._free() == free:
                return

    def start_task(self, step: ServedStep) -> None:
        task = step.next_task()
        if task is None:
            return
        token, need = task
        worker = self._idle_worker(step, need.gpus)
        worker.slot.token_buffer[0][:] = token
        seconds = _GPU_TURN if need.gpus and step.reuses else _TURN
        worker.start_turn(TakeTurn(seconds if step.is_usual(need) else 0), need)
        step.last_start = next(self._starts)
        self.step_of[worker] = self.step_of.pop(worker)

    def read(self, worker: WorkerProcess) -> list[Result]:
        results = worker.read()
        return self._on_death(worker) if results is None else results

    def release(self, step: ServedStep) -> None:
        """End the tasks of a step that is closing. Its other workers are kept, unless they hold its modules."""
        for worker in step.workers.copy():
            if step.reuses or (worker.share and step.unfinished):
                self._end(worker)
            else:
                self._leave_step(worker)

    def end_surplus(self) -> None:
        spares = self._spares()
        for worker in spares[: -max(self._allocation.cpus, _FEWEST_SPARES)]:
            self._end(worker)

    def _free(self) -> Resources:
        free = self._allocation.resources()
        for worker in self.step_of:
            if worker.share:
                free = free.less(worker.share)
        return free

    def _spares(self) -> list[WorkerProcess]:
        """Idle workers for which their steps have no tasks, the longest idle first."""
        idle = [(worker, step) for worker, step in self.step_of.items() if not worker.share]
        return [worker for worker, step in idle if step is None or not step.waiting()]

    def _idle_worker(self, step: ServedStep, gpu_count: int) -> WorkerProcess:
        """A worker that has joined the step, with GPUs that no task is using."""
        busy = {gpu for worker in self.step_of if worker.share for gpu in worker.gpus} if gpu_count else set()
        for worker in step.workers:
            if not worker.share and len(worker.gpus) == gpu_count and busy.isdisjoint(worker.gpus):
                self._clear_gpus(worker.gpus, step)
                return worker
        gpus = self._choose_gpus(busy, gpu_count)
        self._clear_gpus(gpus, step)
        kind = step.environment.worker_kind(step.python, gpus)
        spare = self._spare_of(kind, step)
        worker = spare or self._spawn(step, kind, Slot(step.workspace.folder, next(self._slot_numbers)), gpus)
        self._join(worker, step, gpus)
        return worker

    def _choose_gpus(self, busy: set[str], count: int) -> list[str]:
        """Those that no idle worker is bound to come first."""
        if not count:
            return []
        bound = {gpu for worker, step in self.step_of.items() if step for gpu in worker.gpus}
        return sorted((gpu for gpu in self._allocation.gpus if gpu not in busy), key=bound.__contains__)[:count]

    def _clear_gpus(self, gpus: Sequence[str], wanted_by: ServedStep) -> None:
        """An idle worker that keeps the user's modules may be keeping a model on its GPU too."""
        if gpus:
            for worker, step in list(self.step_of.items()):
                if step and step is not wanted_by and step.reuses and not set(gpus).isdisjoint(worker.gpus):
                    self._end(worker)

    def _spare_of(self, kind: Hashable, wanted_by: ServedStep) -> WorkerProcess | None:
        """Take a spare worker: one that is in no step, if possible, as any other has its inputs in place."""
        spares = [worker for worker in self._spares() if worker.kind == kind]
        for worker in reversed(spares):
            if self.step_of[worker] is None:
                return worker
        for worker in spares:
            step = self.step_of[worker]
            if step and step is not wanted_by and not step.reuses:
                self._leave_step(worker)
                return worker
        return None

    def _spawn(self, step: ServedStep, kind: Hashable, slot: Slot, gpus: Sequence[str]) -> WorkerProcess:
        environment = step.environment_of(slot, gpus) if step.python else {}
        command = BecomeWorker(step.workspace.folder, slot.number, self.contention.path, step.python, environment)
        return WorkerProcess(self._spawner.start(command, step.environment.entry(slot.worker_log)), kind, slot)

    def _join(self, worker: WorkerProcess, step: ServedStep, gpus: Sequence[str]) -> None:
        self.step_of[worker] = step
        step.workers.append(worker)
        worker.join(JoinStep(step.folder, step.environment_of(worker.slot, gpus)), gpus)

    def _leave_step(self, worker: WorkerProcess) -> None:
        if step := self.step_of[worker]:
            step.workers.remove(worker)
        self.step_of[worker] = None
        worker.deaths = (0, 0)  # another step's attempts have the same numbers
        worker.child.send(LeaveStep())

    def _end(self, worker: WorkerProcess) -> None:
        self._end_process(worker)
        self._workspaces.discard(worker.slot.folder)

    def _end_process(self, worker: WorkerProcess) -> int:
        """Returns its status."""
        if step := self.step_of.pop(worker):
            step.workers.remove(worker)
        return self._spawner.end(worker.child)

    def _on_death(self, dead: WorkerProcess) -> list[Result]:
        step, attempt, share = self.step_of[dead], dead.attempt(), dead.share
        if step is None or attempt is None or share is None:
            self._end(dead)
            return []
        status = self._end_process(dead)
        if not dead.has_started:
            with open(dead.slot.worker_log, errors="replace") as log:
                printed = step.redactor.text(log.read())
            python = step.python[0] if step.python else sys.executable
            self._workspaces.discard(dead.slot.folder)
            if step.environment.container:
                need = " (a call needs Python 3.9 or newer there)" if step.python else ""
                raise StepFault(f"its container can't run tasks{need}: {printed[-500:]}")
            raise StepFault(f"{python} can't run tasks (it must be 3.9 or newer): {printed[-500:]}")
        how = processes.how_it_ended(status)
        deaths = dead.deaths[1] + 1 if dead.deaths[0] == attempt else 1
        told_to_stop = os.waitstatus_to_exitcode(status) == processes.TERMINATED
        if dead.slot.clock() and not told_to_stop and deaths <= len(step.config["stages"]):
            # Another worker goes on with the task, for the sake of its `on_error` and `always` stages.
            heir = self._spawn(step, dead.kind, dead.slot, dead.gpus)
            heir.deaths = (attempt, deaths)
            self._join(heir, step, dead.gpus)
            heir.start_turn(dead.turn._replace(death=f"its process ended with {how}"), share)
            return []
        self._workspaces.discard(dead.slot.folder)
        error = failure.Failure(failure.INTERRUPTED, f"its worker ended with {how}").as_dict()
        return [((attempt, int(time.time() * 1e3), 0, 0, "", 0, 0, {"error": error}), b"")]
