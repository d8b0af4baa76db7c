"""Giving cores back, on the simulated pool."""

import itertools

import pytest

from simulator import Schedule, SimulatedStep, run_schedule
from simulator.world import World


@pytest.mark.parametrize("later", [[], [SimulatedStep("last", 1, after=("s",))]])
def test_two_long_tasks_do_not_hold_the_other_cores(later, tmp_path, monkeypatch):
    starts, claims, advance = itertools.count(), [], World.advance

    def metered(world, seconds):
        claims.append(seconds * sum(job.cores for job in world.queue.values() if job.runner))
        advance(world, seconds)

    monkeypatch.setattr(World, "advance", metered)
    monkeypatch.setattr(World, "duration", lambda *_: 90 if next(starts) in (0, 8) else 8)
    schedule = Schedule(1, [SimulatedStep("s", 48), *later], {"a.sim": (8, 8), "b.sim": (8, 8)}, tick=0.1)
    outcome = run_schedule(schedule, tmp_path)
    used = 46 * 8 + 2 * 90 + 8 * len(later)
    assert used <= sum(claims) <= 1.3 * used
    assert outcome.virtual_seconds <= 1.2 * (90 + 8 * len(later))
