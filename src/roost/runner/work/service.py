"""A worker process's life: it joins a step, takes turns at its tasks, and leaves it for another."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from roost.runner.host import processes
from roost.runner.ipc.commands import JoinStep, TakeTurn, read_command, write_frame
from roost.runner.ipc.contention import Contention
from roost.runner.ipc.slot import Slot
from roost.runner.work.children import Children
from roost.runner.work.executor import Toolkit
from roost.runner.work.task import Stopped
from roost.runner.work.worker import Worker, read_config

if TYPE_CHECKING:
    from roost.runner.work.calls.fresh import FreshCalls


class _Service:
    def __init__(self, slot: Slot, contention: Contention, commands: int, results: int) -> None:
        slot.set_worker(os.getpid())
        self._slot = slot
        self._contention = contention
        self._commands = commands
        self._results = results
        self._children = Children()
        self._fresh: FreshCalls | None = None

    def serve_step(self) -> None:
        join = read_command(self._commands)
        assert isinstance(join, JoinStep)
        config = read_config(join.folder)
        targets = [stage["call"] for stage in config["stages"] if stage["call"] and not stage["reuse"]]
        if targets and not self._fresh:
            from roost.runner.work.calls.fresh import FreshCalls

            self._fresh = FreshCalls(self._slot, self._children)
        if self._fresh:
            self._fresh.begin_step(targets)
        worker = Worker(join, config, Toolkit(self._slot, self._children, self._fresh), self._results)
        write_frame(self._results, b"")
        while isinstance(turn := read_command(self._commands), TakeTurn):
            self._take_turn(worker, turn)
            write_frame(self._results, b"")
            self._contention.ring()
        worker.close()

    def _take_turn(self, worker: Worker, turn: TakeTurn) -> None:
        others_wait = self._contention.flag
        ends_at = time.monotonic() + turn.seconds
        worker.perform(turn.death)
        while not worker.executor.is_spent:
            is_over = not turn.seconds or (others_wait[0] and time.monotonic() > ends_at)
            if is_over or not worker.take_task():
                return
            worker.perform("")
        processes.leave(0)  # the supervisor starts another


def serve(slots: str, number: str, contention: str, commands: str, results: str) -> None:
    """Its arguments are a command line's: three fields of `BecomeWorker`, and its two pipes."""
    sys.path[:] = filter(None, sys.path)  # or an input could stand in for a module that is imported late
    for pipe in (commands, results):
        os.set_inheritable(int(pipe), False)
    processes.leave_with_parent()
    service = _Service(Slot(slots, int(number)), Contention(contention), int(commands), int(results))
    with suppress(EOFError, BrokenPipeError, Stopped):  # the supervisor has gone, or is going
        while True:
            service.serve_step()
    processes.leave(0)


def main() -> None:
    arguments = sys.argv[1:]
    del sys.argv[1:]
    serve(*arguments)
