"""Giving tasks time to save, once their runner has been told to stop. Nothing that they report from then on counts."""

from __future__ import annotations

import select
import signal
import threading
from collections.abc import Callable, Iterable

from roost.runner.host import processes
from roost.runner.serving.served_step import ServedStep


class StoppingTasks:
    """Each worker passes the signal on to its task, saves its checkpoint, and exits."""

    def __init__(self, steps: Iterable[ServedStep]) -> None:
        self._hurry = threading.Event()
        self._step_of = {worker: step for step in steps for worker in step.workers if worker.share}
        for worker, step in self._step_of.items():
            worker.slot.tell_to_stop()
            if worker.slot.calling():  # the task is running inside the worker
                processes.kill(worker.slot.task_processes(), signal.SIGTERM)
            if step.checkpoints:
                step.checkpoints.is_leaving = True

    def hurry_if(self, is_cancelled: Callable[[], bool]) -> None:
        """When the whole run is being stopped, only tasks with checkpoints are waited for. Asking may be slow."""

        def ask() -> None:
            if is_cancelled():
                self._hurry.set()

        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        thread.join(0.05)

    def wait(self, milliseconds: int) -> bool:
        """Returns whether any is still running."""
        self._step_of = {worker: step for worker, step in self._step_of.items() if worker in step.workers}
        for worker, step in self._step_of.items():
            if self._hurry.is_set() and not step.checkpoints:
                processes.kill(processes.family(worker.child.pid))
        workers = {worker.child.replies: worker for worker in self._step_of}
        events = select.poll()
        for descriptor in workers:
            events.register(descriptor, select.POLLIN)
        for descriptor, _ in events.poll(milliseconds if workers else 0):
            worker = workers[descriptor]
            if worker.read() is None or not worker.share:
                del self._step_of[worker]
        return bool(self._step_of)
