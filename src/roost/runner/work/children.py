"""A worker's child processes: starting them, logging what they print, and seeing that none outlives its stage."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import time
from collections.abc import Callable, Mapping, Sequence

from roost.runner.host import processes
from roost.runner.work.logs import Log

_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)
_CHUNK = 65536

Moves = Sequence[tuple[int, int]]  # of descriptors, in order: from, to


def high_descriptor(low: int) -> int:
    """Move a descriptor clear of those that a child's own get moved to."""
    high = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, 10)
    os.close(low)
    return high


def high_pipe() -> tuple[int, int]:
    read, write = os.pipe()
    return high_descriptor(read), high_descriptor(write)


class Children:
    """`watch` is called a few times a second while they are waited for, and ends them by returning true."""

    def __init__(self, watch: Callable[[], bool] = lambda: False) -> None:
        self.servers: set[int] = set()  # those that stay from task to task
        self.watch = watch
        self._counter = processes.ChildCounter()
        self._readers, self._writers = zip(high_pipe(), high_pipe())
        self._output = select.poll()
        for reader in self._readers:
            self._output.register(reader, select.POLLIN)
        self._streams = [(os.POSIX_SPAWN_DUP2, writer, 1 + n) for n, writer in enumerate(self._writers)]
        # If roost itself was started with `&`, every leftover would seem to have been.
        for number, usual in ((signal.SIGINT, signal.default_int_handler), (signal.SIGQUIT, signal.SIG_DFL)):
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, usual)

    def spawn(
        self, path: str, words: list[str], environment: Mapping[str, str], moves: Moves = (), group: int = 0
    ) -> int:
        actions = [*self._streams, *((os.POSIX_SPAWN_DUP2, source, target) for source, target in moves)]
        return os.posix_spawn(
            path, words, environment, file_actions=actions, setpgroup=group, setsigdef=_PYTHON_IGNORES
        )

    def stop_server(self, pid: int) -> int:
        """Returns its status."""
        self.servers.remove(pid)
        processes.kill(processes.family(pid))
        return os.waitpid(pid, 0)[1]

    def reset_streams(self) -> None:
        for writer in self._writers:
            os.set_blocking(writer, True)  # some programs leave it otherwise

    def wait(self, finished: int, pid: int, logs: Sequence[Log]) -> None:
        """Until the descriptor `finished` is readable, as it must be once `pid` has been killed."""
        events = select.poll()
        events.register(finished, select.POLLIN)
        if events.poll(5):  # most quick commands end here, having woken us only once
            return
        for reader in self._readers:
            events.register(reader, select.POLLIN)
        look_at = time.monotonic() + 0.1
        while True:
            for descriptor, _ in events.poll(100):
                if descriptor == finished:
                    return
                self._read(descriptor, logs)
            if time.monotonic() > look_at:
                look_at = time.monotonic() + 0.09
                if self.watch():
                    self._kill_task(pid)

    def has_leftovers(self) -> bool:
        return self._counter.count() > len(self.servers)

    def pause(self, seconds: float, logs: Sequence[Log]) -> bool:
        """Log what is printed meanwhile. Returns whether the task must end."""
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            for reader, _ in self._output.poll(left * 1000):
                self._read(reader, logs)
        return self.watch()

    def drain(self, logs: Sequence[Log]) -> None:
        """Log all that has been printed so far."""
        for reader, _ in self._output.poll(0):
            while self._read(reader, logs) == _CHUNK and (reader, select.POLLIN) in self._output.poll(0):
                pass

    def _kill_task(self, pid: int) -> None:
        roots = [child for child in processes.children(os.getpid()) if child == pid or child not in self.servers]
        processes.kill([member for root in roots for member in processes.family(root)])

    def _read(self, reader: int, logs: Sequence[Log]) -> int:
        chunk = os.read(reader, _CHUNK)
        logs[self._readers.index(reader)].add(chunk)
        return len(chunk)
