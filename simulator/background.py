"""The steward's background and clock, in the world's time. Work is done at once, and its result arrives later."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from roost.steward.background import Background, Lane
from simulator.world import World


class SimulatedBackground(Background):
    def __init__(self, world: World) -> None:
        self._world = world
        self._results: list[tuple[float, Callable[[], None]]] = []
        self._queue_done_at = 0.0

    def now(self) -> float:
        return self._world.now

    time_of_day = now

    def start(
        self, lane: Lane, work: Callable[[], Any], then: Callable[[Any], None], failed: Callable[[Exception], None]
    ) -> None:
        done_at = self.now() + self._world.schedule.slowest_work * self._world.chance.random() ** 3
        if lane is Lane.QUEUE:
            done_at = self._queue_done_at = max(done_at, self._queue_done_at)
        try:
            self._results.append((done_at, partial(then, work())))
        except Exception as error:
            self._results.append((done_at, partial(failed, error)))

    def handle_finished(self) -> None:
        while due := next((each for each in self._results if each[0] <= self.now()), None):
            self._results.remove(due)
            due[1]()

    def wait(self, seconds: float, descriptors: Sequence[int] = ()) -> None:
        until = min((done_at for done_at, _ in self._results), default=float("inf"))
        if seconds and until > self.now():
            self._world.wait(until)

    def finish(self, lane: Lane) -> None:
        pass

    def close(self) -> None:
        pass
