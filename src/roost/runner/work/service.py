"""A worker's life: it joins a step, takes turns at its tasks, and leaves it for another."""

from __future__ import annotations

import os
import signal
import sys
import time

from roost.runner import processes
from roost.runner.work.worker import Worker
from roost.runner.worker_protocol import Contention, JoinStep, TakeTurn, read_command, write_frame


def serve(commands: int, results: int) -> None:
    os.set_inheritable(commands, False)
    os.set_inheritable(results, False)
    processes.adopt_orphans(die_with_parent=True)
    join = read_command(commands)
    assert isinstance(join, JoinStep)
    worker = Worker(join.folder, join.slot, results)
    os.set_blocking(worker.queue, False)
    contended = Contention(worker.config["contention"]).flag
    signal.signal(signal.SIGTERM, lambda *_: worker.leave(128 + signal.SIGTERM))
    write_frame(results, b"")
    try:
        while isinstance(turn := read_command(commands), TakeTurn):
            ends_at = time.monotonic() + turn.seconds
            worker.perform(turn.death)
            try:
                while not (contended[0] and time.monotonic() >= ends_at) and turn.seconds:
                    if not os.readv(worker.queue, worker.slot.token_buffer):
                        break
                    worker.perform("")
            except BlockingIOError:
                pass
            write_frame(results, b"")
    except EOFError:
        pass
    worker.leave(0)


def main() -> None:
    commands, results = map(int, sys.argv[1:])
    del sys.argv[1:]
    serve(commands, results)
