"""Whether a task goes to a runner that lacks its files, and whether a runner has room for more files."""

import math
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from roost.scheduler.backlog import Place
from roost.scheduler.runner import Runner, Share
from roost.scheduler.step import NO_LIMIT, Context, StepTasks

_READERS_ARRIVE_IN = 0.5  # seconds from a result to the tasks that it brings
_CROWDING = 2  # idle runners all turn to the same busy host, and share its link
_SHORTEST_TASK = 0.01


class Nearness:
    """For one pass of assigning. Tasks stay with their files until `may_move` is set."""

    def __init__(self, context: Context, steps: Collection[StepTasks], runners: Collection[Runner]) -> None:
        self.may_move = False
        self._context = context
        self._steps = steps
        self._runners = runners

    def allows(self, step: StepTasks, runner: Runner, place: Place) -> bool:
        if not place.near or place.near == runner.host:
            return True
        queue = step.backlog.queues[place]
        if self.may_move:
            return self.is_worth_moving(step, queue[0], runner, place.near, len(queue))
        return runner.host in step.reading.best_hosts(queue[0])

    def is_worth_moving(self, step: StepTasks, task: int, runner: Runner, host: str, queued: int = 0) -> bool:
        """Whether waiting for a core on `host` would cost more. So many tasks are queued for it."""
        there = [each for each in self._by_host[host] if step.may_use(each)]
        if not there or not all(each.is_busy() for each in there):
            return True
        shares = [step.shares[each.id] for each in there if each.id in step.shares]
        turns = math.ceil((queued + sum(share.spare() for share in shares)) / sum(map(step.capacity_on, there)))
        least = step.reading.seconds_to_fetch(task, host)
        pace = max([least, _SHORTEST_TASK, *(share.pace or 0 for share in shares)])
        # A runner that has gone long without finishing anything is likely to go as long again.
        wait = turns * pace + min(map(self._quiet_for, there))
        return wait >= _CROWDING * (step.reading.seconds_to_fetch(task, runner.host) - least)

    def room_for_makers(self, step: StepTasks, share: Share | None, holding: int) -> int:
        """How many more of a step's tasks a runner may hold. With no reader to free its disk, it goes on."""
        holdings = self._context.holdings
        readers = holdings.readers_of(step.name)
        if not (readers and share and share.finished):
            return NO_LIMIT
        holder, each = holdings.holders[share.runner.id], holdings.bytes_made[step.name] / max(1, step.successes)
        if not each:
            return NO_LIMIT
        room = int(holder.room / each) - holding
        if room > 0:
            return room
        is_streamed = holdings.is_streamed(step.name) and self._context.now < share.finished_at + _READERS_ARRIVE_IN
        if holder.bytes and (is_streamed or any(other.name in readers and other.can_run() for other in self._steps)):
            return 0
        return max(0, share.capacity - holding)

    def _quiet_for(self, runner: Runner) -> float:
        return self._context.now - max(max(share.finished_at, share.opened_at) for share in runner.shares.values())

    @cached_property
    def _by_host(self) -> defaultdict[str, list[Runner]]:
        by_host = defaultdict(list)
        for runner in self._runners:
            by_host[runner.host].append(runner)
        return by_host
