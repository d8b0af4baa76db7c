"""Work that mustn't hold up the supervisor's loop, and the way back into that loop."""

from __future__ import annotations

import heapq
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

Job = Callable[[], object]


class BackgroundThread:
    """Does jobs one at a time: the lowest rank first, and otherwise in order. It starts with its first job."""

    def __init__(self) -> None:
        self._jobs: list[tuple[int, int, Job]] = []  # a heap
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._finishing = False

    def add(self, job: Job, rank: int = 0) -> None:
        with self._changed:
            heapq.heappush(self._jobs, (rank, next(self._numbers), job))
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def finish(self) -> None:
        """Wait for the jobs so far."""
        with self._changed:
            self._finishing = True
            self._changed.notify()
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._finishing)
                if not self._jobs:
                    return
                job = heapq.heappop(self._jobs)[2]
            job()


class Callbacks:
    """Jobs that other threads leave for the supervisor's. `bell` turns readable when one is added."""

    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()
        self.bell, self.ringer = os.pipe()
        os.set_blocking(self.ringer, False)

    def add(self, job: Job) -> None:
        self._jobs.append(job)
        with suppress(BlockingIOError):
            os.write(self.ringer, b"!")

    def run(self) -> None:
        while self._jobs:
            self._jobs.popleft()()
