"""Giving tasks to runners, sharing runners fairly among steps, and taking tasks back for idle runners."""

import math
from collections.abc import Collection
from functools import partial

from roost.common.hosts import aliases
from roost.common.resources import Resources, tasks_fitting
from roost.common.streams import giving_way
from roost.scheduler.actions import Hurry, Open
from roost.scheduler.placing.nearness import Nearness, Scope
from roost.scheduler.placing.pacing import Workload, sits_out, top_up, workload_of
from roost.scheduler.state.backlog import Place
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, Share
from roost.scheduler.state.step import StepTasks

_TURN = 5.0  # core-seconds that a step may get ahead of one that has no core at all
_SLOW_START = 1.0
_CANDIDATES = 8  # of the runners with most to spare, for each idle one


class Assignment:
    """One pass over the steps that have unfinished tasks, and the runners that are serving."""

    def __init__(self, context: Context, steps: Collection[StepTasks], runners: Collection[Runner]) -> None:
        self._context = context
        self._steps = steps
        self._runners = runners
        self._nearness = Nearness(context, steps, runners)
        self._waiting = [step for step in steps if step.backlog.size]
        self._streamed = [step for step in steps if step.policy.upstream]
        self._hurried = _nearly_done(steps, self._streamed, sum(runner.allocation.cpus for runner in runners))
        self._workloads: dict[StepTasks, Workload] = {}
        self._cores = dict.fromkeys(self._waiting, 0)  # in use; they matter only when steps compete
        if len(self._waiting) > 1:
            for step in self._waiting:
                if step.shares:
                    self._cores[step] = sum(share.active() * share.need.cpus for share in step.shares.values())

    def run(self) -> None:
        """Free slots everywhere are filled before any runner gets tasks to keep in hand."""
        with_room = [(runner, free) for runner in self._runners if (free := runner.free()).cpus > 0]
        for runner, free in sorted(with_room, key=lambda pair: (not _is_ready(pair[0]), -pair[1].cpus)):
            self._fill(runner, free)
        if with_room and any(step.reading.wanted and step.backlog.size for step in self._waiting):
            self._fill_from_afar([runner for runner, _ in with_room])
        for step in self._waiting:
            for share in step.shares.values():
                self._top_up(step, share)
        if self._streamed:
            for step in self._waiting:
                if step.policy.upstream or step.name in self._hurried:
                    self._queue_ahead(step)
        idle = [runner for runner, _ in with_room if not runner.is_exclusive and runner.free().cpus > 0]
        placed = [step for step in self._steps if step.shares]
        if idle:
            for step in placed:
                self._take_back_for(idle, step)
                self._call_off_moves(idle, step)
        for step in placed:
            self._tell_of_hurry(step)

    def _fill_from_afar(self, runners: list[Runner]) -> None:
        """With tasks whose files are elsewhere, once each runner has taken what it can of those whose files it has."""
        runners = [each for each in runners if each.free().cpus > 1 or not self._nearness.expects_readers(each)]
        for scope in (Scope.HOST, Scope.POOL):
            self._nearness.scope = scope
            for runner in runners:
                if (free := runner.free()).cpus > 0:
                    self._fill(runner, free)
        self._nearness.scope = Scope.RUNNER

    def _fill(self, runner: Runner, free: Resources) -> None:
        """Give it tasks for its free cores."""
        if not runner.is_busy():
            runner.is_exclusive = False
        steps = [step for step in self._waiting if step.backlog.size and step.may_use(runner)]
        picked: dict[StepTasks, list[int]] = {}
        while steps and free.cpus > 0 and not runner.is_exclusive:
            step = self._next_in_turn(steps, runner)
            count = self._room_for(step, runner, free, len(picked.get(step, ())))
            if len(steps) > 1:
                count = min(count, 1)
            if tasks := self._pick(step, runner, count, is_busy=bool(picked) or runner.is_busy()):
                picked.setdefault(step, []).extend(tasks)
                free = free.less(step.need_on(runner), len(tasks))
                self._cores[step] += len(tasks) * step.profile.need.cpus
            else:
                steps.remove(step)
        for step, tasks in picked.items():
            self._assign(step, runner, tasks, "it has free slots")

    def _next_in_turn(self, steps: list[StepTasks], runner: Runner) -> StepTasks:
        """The one that gets the runner's next free core."""
        if self._streamed:
            last = giving_way({step.name: step.policy.upstream for step in steps}, self._hurried)
            steps = [step for step in steps if step.name not in last] or steps
        cores, shares = self._cores, runner.shares
        return min(steps, key=lambda step: (cores[step], step.core_seconds // _TURN, step.name not in shares))

    def _room_for(self, step: StepTasks, runner: Runner, free: Resources, picked: int) -> int:
        share, need = step.shares.get(runner.id), step.need_on(runner)
        holding = picked + (len(share.held) if share else 0)
        # A slow holder may still be quicker than moving its files, and `Nearness` weighs that.
        if share and not step.reading.wanted and sits_out(share, self._workload(step), self._context.now):
            return 0
        if not holding and free.cpus < need.cpus:  # it waits on the runner, or narrower tasks would take every core
            free = free._replace(cpus=need.cpus)
        room = self._nearness.room_for_makers(step, share, holding)
        return min(step.capacity_on(runner) - holding, tasks_fitting(need, free), room)

    def _top_up(self, step: StepTasks, share: Share) -> None:
        """Give a runner tasks to keep in hand."""
        runner = share.runner
        if not (step.backlog.size and share.held and runner.is_serving):
            return
        count = top_up(share, self._workload(step), self._context.now, len(self._runners))
        if count <= 0 or runner.is_exclusive or self._context.hosts.is_draining(runner.host):
            return
        if not step.may_use(runner) or self._should_yield(step, runner):
            return
        count = min(count, self._nearness.room_for_makers(step, share, len(share.held)))
        if tasks := self._pick(step, runner, count, is_busy=True):
            self._assign(step, runner, tasks, "it would run out before its next report was answered")

    def _queue_ahead(self, step: StepTasks) -> None:
        """Where a step that gives way to it has tasks in hand, no core comes free. The runner starts these first."""
        for runner in self._runners:
            if not step.backlog.size:
                return
            if runner.id in step.ledger.held or runner.is_exclusive or not step.may_use(runner):
                continue
            if any(share.spare() for name, share in runner.shares.items() if self._goes_before(step, name, share)):
                room = self._nearness.room_for_makers(step, step.shares.get(runner.id), 0)
                if tasks := self._pick(step, runner, min(step.capacity_on(runner), room), is_busy=True):
                    self._assign(step, runner, tasks, "they go before another step's tasks")
                    self._top_up(step, step.shares[runner.id])

    def _goes_before(self, step: StepTasks, other: str, share: Share) -> bool:
        if other in step.policy.upstream:
            return other not in self._hurried
        return step.name in share.upstream and step.name in self._hurried

    def _tell_of_hurry(self, step: StepTasks) -> None:
        is_hurried = step.name in self._hurried
        for share in step.shares.values():
            if share.is_hurried != is_hurried and share.held and share.runner.is_serving:
                share.is_hurried = is_hurried
                reason = f"it has {'few' if is_hurried else 'many'} tasks left"
                self._context.actions.append(Hurry(step.name, share.runner.id, is_hurried, reason))

    def _should_yield(self, step: StepTasks, runner: Runner) -> bool:
        """Whether to let the step's tasks run out here, so that another step gets its turn."""
        if len(self._waiting) < 2:
            return False
        after_yielding = self._cores[step] - step.profile.need.cpus
        for other in self._waiting:
            if other.name in step.policy.upstream or step.name in other.policy.upstream:
                continue  # the runner puts these in order
            has_fewer = self._cores[other] + other.profile.need.cpus <= after_yielding
            is_starved = not self._cores[other] and step.core_seconds > other.core_seconds + _TURN
            wants_it = (has_fewer or is_starved) and other.backlog.size and other.may_use(runner)
            if wants_it and other.backlog.next_for(runner.host, partial(self._may_take, other, runner, False)):
                return True
        return False

    def _pick(self, step: StepTasks, runner: Runner, count: int, is_busy: bool) -> list[int]:
        """Take up to so many tasks from the backlog."""
        count = min(count, step.most_held(runner) - len(step.ledger.held.get(runner.id, ())))
        tasks: list[int] = []
        while len(tasks) < count:
            place = step.backlog.next_for(runner.host, partial(self._may_take, step, runner, is_busy or bool(tasks)))
            if place is None:
                break
            if place.exclusive:
                runner.is_exclusive = True
                fitting = 1 if place.alone else tasks_fitting(Resources(1, memory=place.memory), runner.allocation)
                return step.backlog.take(place, min(count, fitting))
            if place.input:
                step.backlog.note_cached(runner.host, [place.input])
            if self._nearness.is_at_home(step, runner, place):
                tasks += step.backlog.take(place, count - len(tasks))
            else:
                tasks.append(step.backlog.take_last(place))  # its holder works from the start
        return tasks

    def _may_take(self, step: StepTasks, runner: Runner, is_busy: bool, place: Place) -> bool:
        return _may_run(step, runner, is_busy, place) and self._nearness.allows(step, runner, place)

    def _assign(self, step: StepTasks, runner: Runner, tasks: list[int], reason: str) -> None:
        if not (share := step.share_of(runner)).was_opened:
            share.was_opened = True
            self._context.actions.append(Open(step.name, runner.id, share.capacity, "it gets its first tasks of it"))
        self._context.actions.append(step.assign(runner, tasks, reason))

    def _take_back_for(self, idle: list[Runner], step: StepTasks) -> None:
        laden = [share for share in step.shares.values() if not share.taking_back_for and self._unstarted(share)]
        laden.sort(key=self._unstarted)
        for runner in idle:
            if not laden:
                return
            own = step.shares.get(runner.id)
            if (own and not own.is_ready) or not self._has_room(step, runner):
                continue
            for other in reversed(laden[-_CANDIDATES:]):
                task = next(reversed(other.held.values()))
                last = step.place_of(task)
                would_start_sooner = other.runner is not runner and (own or other.spare())
                if last.near and not self._nearness.is_worth_moving(step, task, runner, other.runner.host):
                    continue
                if would_start_sooner and _may_run(step, runner, runner.is_busy(), last):
                    step.take_back(other, math.ceil(self._unstarted(other) / 2), f"{runner.host} had a free slot")
                    laden.remove(other)
                    break

    def _call_off_moves(self, idle: list[Runner], step: StepTasks) -> None:
        """A task that still waits for its files would start sooner on an idle runner whose host has them."""
        if not step.reading.wanted:
            return
        for share in step.shares.values():
            for task in step.reading.fetching(share.runner.id, share.held.values()):
                hosts, place = step.reading.hosts_with_all(task) - {share.runner.host}, step.place_of(task)
                there = [runner for runner in idle if runner.host in hosts] if hosts else []
                if any(self._has_room(step, each) and _may_run(step, each, each.is_busy(), place) for each in there):
                    self._context.actions += step.reading.call_off(task, share.runner.host)

    def _has_room(self, step: StepTasks, runner: Runner) -> bool:
        return step.may_use(runner) and self._room_for(step, runner, runner.free(), 0) > 0

    def _unstarted(self, share: Share) -> int:
        """Tasks that would start sooner on a runner with a free slot."""
        is_slow_to_start = not share.is_ready and self._context.now > share.opened_at + _SLOW_START
        return len(share.held) if is_slow_to_start and share.runner.is_serving else share.spare()

    def _workload(self, step: StepTasks) -> Workload:
        if step not in self._workloads:
            self._workloads[step] = workload_of(step, self._context.now)
        return self._workloads[step]


def _nearly_done(steps: Collection[StepTasks], streamed: Collection[StepTasks], cores: int) -> set[str]:
    """Those that stream to another, where neither they nor any step before them has more waiting tasks than cores."""
    if not streamed:
        return set()
    far_off = {step.name for step in steps if step.backlog.size > cores}
    streaming = {name for step in streamed for name in step.policy.upstream} - far_off
    return {step.name for step in steps if step.name in streaming and far_off.isdisjoint(step.policy.upstream)}


def _is_ready(runner: Runner) -> bool:
    return bool(runner.shares) and all(share.is_ready for share in runner.shares.values())


def _may_run(step: StepTasks, runner: Runner, is_busy: bool, place: Place) -> bool:
    host = runner.host
    if host in place.avoid or (place.hosts is not None and place.hosts.isdisjoint(aliases(host))):
        return False
    if place.need and not step.fits(place.need, runner):
        return False
    if place.exclusive and (is_busy or runner.allocation.memory < place.memory):
        return False
    is_paused = step.bad_hosts.is_paused(host) and not place.avoid
    return not ((is_paused or step.context.hosts.is_draining(host)) and step.hosts.has_another(place.hosts, [host]))
