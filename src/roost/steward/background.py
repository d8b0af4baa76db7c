"""Work that would hold up the steward's loop. It runs in threads, and its results are handled by the loop."""

import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import TypeVar

from roost.errors import StepFailed

T = TypeVar("T")


class Lane(Enum):
    """Work in one lane starts in order, and doesn't wait for another lane's."""

    STEPS = "planning, proposing and concluding"
    DAGS = "waiting for users' DAGs"
    QUEUE = "submitting, listing and removing jobs"
    HOSTS = "listing hosts"


# One thread for the queue, so that its answers arrive in the order in which they were true.
_MOST_THREADS = {Lane.STEPS: 8, Lane.DAGS: 256, Lane.QUEUE: 1, Lane.HOSTS: 2}


def reraise(error: Exception) -> None:
    """As `failed`, for work whose failure ends the run."""
    raise error


class Background:
    """Also the loop's clock, so that a simulation can stand in for both."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._has_work = {lane: threading.Condition(self._lock) for lane in Lane}
        self._queued: dict[Lane, deque[Callable[[], None]]] = {lane: deque() for lane in Lane}
        self._threads = dict.fromkeys(Lane, 0)  # they stay, as starting one costs more than most work does
        self._unfinished = dict.fromkeys(Lane, 0)  # work that is queued or under way
        self._finished: deque[Callable[[], None]] = deque()
        self._wake_reader, self._wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._is_closed = False

    def now(self) -> float:
        return time.monotonic()

    def time_of_day(self) -> float:
        return time.time()

    def start(
        self, lane: Lane, work: Callable[[], T], then: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        """`handle_finished` later calls `then` with the result, or `failed` with what was raised."""
        with self._lock:
            self._queued[lane].append(partial(self._perform, work, then, failed))
            self._unfinished[lane] += 1
            if self._threads[lane] >= min(self._unfinished[lane], _MOST_THREADS[lane]):
                return self._has_work[lane].notify()
            try:
                threading.Thread(target=self._serve, args=(lane,), daemon=True).start()
                self._threads[lane] += 1
            except RuntimeError:
                if not self._threads[lane]:
                    self._drop_queued(lane)
                    raise StepFailed("No thread can be started. Raise `ulimit -u` or `ulimit -v`.") from None

    def handle_finished(self) -> None:
        while self._finished:
            self._finished.popleft()()

    def finish(self, lane: Lane) -> None:
        """Drop the lane's work that hasn't started, and wait for the rest."""
        with self._lock:
            self._drop_queued(lane)
        while self._unfinished[lane]:
            self.wait(0.1)

    def wait(self, seconds: float, descriptors: Sequence[int] = ()) -> None:
        """Until some work has finished, or a descriptor is readable, or the time is up."""
        events = select.poll()
        for descriptor in (self._wake_reader, *descriptors):
            events.register(descriptor, select.POLLIN)
        if any(descriptor == self._wake_reader for descriptor, _ in events.poll(seconds * 1000)):
            os.read(self._wake_reader, 4096)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for has_work in self._has_work.values():
                has_work.notify_all()
            os.close(self._wake_reader)
            os.close(self._wake_writer)

    def _drop_queued(self, lane: Lane) -> None:
        self._unfinished[lane] -= len(self._queued[lane])
        self._queued[lane].clear()

    def _serve(self, lane: Lane) -> None:
        while work := self._next_work(lane):
            work()
            del work  # or an idle thread would keep an ended step in memory
            with self._lock:
                self._unfinished[lane] -= 1
                if not self._is_closed:
                    with suppress(BlockingIOError):
                        os.write(self._wake_writer, b"!")

    def _next_work(self, lane: Lane) -> Callable[[], None] | None:
        """None once it is closed and no work is left."""
        with self._lock:
            self._has_work[lane].wait_for(lambda: self._queued[lane] or self._is_closed)
            return self._queued[lane].popleft() if self._queued[lane] else None

    def _perform(self, work: Callable[[], T], then: Callable[[T], None], failed: Callable[[Exception], None]) -> None:
        try:
            self._finished.append(partial(then, work()))
        except Exception as error:
            self._finished.append(partial(failed, error))
        except BaseException as error:  # a library's SystemExit, say, which would end this thread unnoticed
            self._finished.append(partial(failed, RuntimeError(repr(error))))


def share_one_heap_if_limited() -> None:
    """glibc reserves 64 MB of address space for each thread's own heap, which soon uses up a `ulimit -v`."""
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        import ctypes

        with suppress(AttributeError):  # other C libraries have no such setting, nor the need
            ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX
