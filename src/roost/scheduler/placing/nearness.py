"""Whether a task goes to a runner that lacks its files, and whether a runner has room for more files."""

import math
from collections import defaultdict
from collections.abc import Collection
from enum import Enum, auto
from functools import cached_property

from roost.protocol.polling import gathering_time
from roost.scheduler.held.reading import LINK_RATE
from roost.scheduler.model import NO_LIMIT
from roost.scheduler.state.backlog import Place
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, Share
from roost.scheduler.state.step import StepTasks

_READERS_ARRIVE_IN = 0.5  # seconds from a result to the tasks that it brings
_READERS_USUALLY_ARRIVE_IN = 0.1
_SLOW_TO_MOVE, _VERY_SLOW_TO_MOVE = 1, 4  # see `_move_time`
_CROWDING = 2  # idle runners all turn to the same busy host, and share its link
_SHORTEST_TASK = 0.01


class Scope(Enum):
    """How far from their files tasks may go."""

    RUNNER = auto()
    HOST = auto()
    POOL = auto()


class Nearness:
    """For one pass of assigning."""

    def __init__(self, context: Context, steps: Collection[StepTasks], runners: Collection[Runner]) -> None:
        self.scope = Scope.RUNNER
        self._context = context
        self._steps = steps
        self._runners = runners

    def allows(self, step: StepTasks, runner: Runner, place: Place) -> bool:
        if self.is_at_home(step, runner, place):
            return True
        queue = step.backlog.queues[place]
        if self.scope is Scope.RUNNER:
            return step.reading.is_as_near(queue[-1], runner.id)
        if self.scope is Scope.HOST:
            return place.near == runner.host or runner.host in step.reading.best_hosts(queue[-1])
        return self.is_worth_moving(step, queue[-1], runner, place.near, len(queue))

    def is_at_home(self, step: StepTasks, runner: Runner, place: Place) -> bool:
        """The holder has first call on its tasks, as a neighbour must be sent each file and copy it again."""
        if not place.near or place.holder == runner.id:
            return True
        if place.near != runner.host:
            return False
        return not any(each.id == place.holder and step.may_use(each) for each in self._by_host[runner.host])

    def is_worth_moving(self, step: StepTasks, task: int, runner: Runner, host: str, queued: int = 0) -> bool:
        """Whether waiting for a core on `host` would cost more. So many tasks are queued for it."""
        there = [each for each in self._by_host[host] if step.may_use(each)]
        if not there or not all(each.is_busy() for each in there):
            return True
        shares = [step.shares[each.id] for each in there if each.id in step.shares]
        turns = math.ceil((queued + sum(share.spare() for share in shares)) / sum(map(step.capacity_on, there)))
        least = step.reading.seconds_to_fetch(task, host)
        ages = [self._context.now - began for share in shares for began in share.running.values()]
        pace = max([least, _SHORTEST_TASK, min(ages, default=0), *(share.pace or 0 for share in shares)])
        # A runner that has gone long without finishing anything is likely to go as long again.
        wait = turns * pace + min(map(self._quiet_for, there))
        return wait >= _CROWDING * (step.reading.seconds_to_fetch(task, runner.host) - least)

    def room_for_makers(self, step: StepTasks, share: Share | None, holding: int) -> int:
        """How many more of a step's tasks a runner may hold. With no reader to free its disk, it goes on."""
        holdings = self._context.holdings
        readers = holdings.readers_of(step.name)
        if not (readers and share and share.finished):
            return NO_LIMIT
        holder, each = holdings.holders[share.runner.id], self._bytes_a_task(step)
        if not each:
            return NO_LIMIT
        room = int(holder.room / each) - holding
        if room > 0 and (move_time := self._move_time(step)) > _SLOW_TO_MOVE:
            # The readers are bound to follow, so a runner that took many ahead would be left with more than its share.
            in_hand = 0 if move_time > _VERY_SLOW_TO_MOVE else share.capacity
            return min(room, max(0, share.capacity + in_hand - holding - self._expects_readers(step, share)))
        if room > 0:
            return room
        is_streamed = (
            holdings.expected_of(step.name).is_streamed and self._context.now < share.finished_at + _READERS_ARRIVE_IN
        )
        if holder.bytes and (is_streamed or any(other.name in readers and other.can_run() for other in self._steps)):
            return 0
        return max(0, share.capacity - holding)

    def expects_readers(self, runner: Runner) -> bool:
        """Whether tasks are about to come that it should keep a core for."""
        steps = [step for step in self._keeping_readers if runner.id in step.shares]
        return any(self._expects_readers(step, step.shares[runner.id]) for step in steps)

    def _expects_readers(self, step: StepTasks, share: Share) -> bool:
        return self._context.now < share.finished_at + _READERS_USUALLY_ARRIVE_IN and step in self._keeping_readers

    @cached_property
    def _keeping_readers(self) -> list[StepTasks]:
        """The steps whose files are so slow to move that their readers had best run on the same runner."""
        return [step for step in self._steps if self._move_time(step) > _VERY_SLOW_TO_MOVE]

    def _move_time(self, step: StepTasks) -> float:
        """How long one task's files would take to follow a streamed reader, in the times that a report may wait."""
        each = self._bytes_a_task(step)
        if step.profile.is_local or not each:
            return 0
        readers = self._context.holdings.expected_of(step.name)
        if readers.is_grouped or not readers.is_streamed:  # long bunches keep a group's members on one host
            return 0
        return each / LINK_RATE / gathering_time(len(self._runners))

    def _bytes_a_task(self, step: StepTasks) -> float:
        return self._context.holdings.bytes_made[step.name] / max(1, step.successes)

    def _quiet_for(self, runner: Runner) -> float:
        return self._context.now - max(max(share.finished_at, share.opened_at) for share in runner.shares.values())

    @cached_property
    def _by_host(self) -> defaultdict[str, list[Runner]]:
        by_host = defaultdict(list)
        for runner in self._runners:
            by_host[runner.host].append(runner)
        return by_host
