"""Which steps' tasks start next, when several want a runner's cores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roost.common.resources import Resources, tasks_fitting
from roost.common.streams import giving_way


class Demand(NamedTuple):
    step: str
    need: Resources  # of each task
    tasks: int  # how many it could start
    cores: int  # in use by its tasks
    last_start: int  # higher for a step that started a task more recently
    upstream: Sequence[str] = ()  # steps that give way to it
    is_hurried: bool = False  # it gives way no longer, and the steps after it do


def share_out(demands: Iterable[Demand], free: Resources) -> list[str]:
    """A step's name for each task to start, in order."""
    waiting = {demand.step: demand for demand in demands if demand.tasks > 0}
    hurried = {step for step, demand in waiting.items() if demand.is_hurried}
    starts: list[str] = []
    while waiting and free.cpus:
        last = giving_way({step: each.upstream for step, each in waiting.items()}, hurried)
        demand = min(waiting.values(), key=lambda each: (each.step in last, each.cores, each.last_start))
        del waiting[demand.step]
        if tasks_fitting(demand.need, free):
            starts.append(demand.step)
            free = free.less(demand.need)
            if demand.tasks > 1:
                waiting[demand.step] = demand._replace(tasks=demand.tasks - 1, cores=demand.cores + demand.need.cpus)
        elif not demand.cores and tasks_fitting(demand.need._replace(cpus=1), free):
            # Cores are saved up for this step, or narrower tasks would take each as it came free. It must wait for
            # the tasks that have just started anyway, so more of the same cost it little.
            waiting = {step: each for step, each in waiting.items() if step in starts}
    return starts
