"""How much work a runner should hold."""

from __future__ import annotations

import math

_BUNCH_SECONDS = 1.5
_REPORTING_LAG = 0.5
_LARGEST_BUNCH = 20_000
_GROWTH = 16  # a bunch is at most this many times what the runner has done, in case later tasks are longer


class Runner:
    def __init__(self, id: str, now: float, host: str = "", slots: int = 0, wave: bool = False) -> None:
        self.id = id
        self.host = host
        self.slots = slots  # 0 until it has spoken
        self.wave = wave
        self.job = ""
        self.memory = 0
        self.heard_at = self.joined_at = now
        self.accepting = False
        self.ready = False  # it has its inputs, and has run `setup`
        self.has_left = False  # with tasks unfinished; the fate of its job will say why
        self.exclusive = False  # it holds tasks that must have it to themselves
        self.giving_back = False
        self.running: dict[int, float] = {}  # when each attempt under way began
        self.pace: float | None = None  # seconds a task
        self.finished = 0
        self.finished_at = 0.0
        self.idle_since: float | None = None

    def time(self, seconds: float, tasks: int, now: float) -> None:
        mean = max(seconds / tasks, 1e-5)
        weight = max(0.3, tasks / (tasks + self.slots * 2))
        self.pace = mean if self.pace is None else self.pace + weight * (mean - self.pace)
        self.finished += tasks
        self.finished_at = now

    def rate(self, now: float) -> float:
        """Tasks a second. A task that is taking long counts before it ends."""
        if self.pace is None:
            return 0.0
        overdue = now - max(self.running.values()) if len(self.running) >= self.slots else 0.0
        return self.slots / max(self.pace, overdue - _REPORTING_LAG)


def top_up(runner: Runner, holding: int, left: int, total_rate: float, now: float) -> int:
    """How many more tasks to give it. `left` counts every unfinished task, and `total_rate` every runner."""
    free = max(0, runner.slots - holding)
    rate = runner.rate(now)
    if runner.pace is None or not rate:
        return free
    if free and _should_sit_out(runner, rate, left, total_rate, now):
        return 0
    bunch = max(runner.slots, min(int(rate * _BUNCH_SECONDS), _GROWTH * runner.finished, _LARGEST_BUNCH))
    # Whole turns of its slots, so that none begins a task that would end after everyone else's.
    share = runner.slots * math.floor(left * rate / max(total_rate, rate) / runner.slots + 1e-6)
    wanted = min(runner.slots + bunch, share) - holding
    return max(free, wanted if 2 * wanted >= min(bunch, share) else 0)


def _should_sit_out(runner: Runner, rate: float, left: int, total_rate: float, now: float) -> bool:
    """Near the end, a slow runner's task would finish after the others had done all the rest."""
    assert runner.pace
    others = total_rate - rate
    return others > 3 * rate and left / others < runner.pace * 0.7 and now < runner.finished_at + min(runner.pace, 10)
