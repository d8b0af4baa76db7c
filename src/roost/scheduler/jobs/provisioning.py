"""Which jobs to ask the pool for, and which queued ones to take back."""

import math
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from roost.common.resources import Resources
from roost.humanize import counted
from roost.scheduler.actions import Submit
from roost.scheduler.hosts.job_sizes import sizes_for
from roost.scheduler.hosts.known import HostRoom
from roost.scheduler.hosts.sizing import jobs_in, may_serve
from roost.scheduler.jobs import waves
from roost.scheduler.jobs.dismissal import LINGER, Dismissal
from roost.scheduler.jobs.fleet import Fleet
from roost.scheduler.model import LOCAL_REQUEST, NO_LIMIT, JobRequest
from roost.scheduler.state.backlog import Demand
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import RunnerState
from roost.scheduler.state.step import StepTasks

_MOST_QUEUED = 1000  # as DAGMan has it by default
_PRESSURE = 8  # idle jobs that let a pool know it could grow
_PRESSURE_AFTER = 60.0


class Want(NamedTuple):
    step: StepTasks
    request: JobRequest
    tasks: int
    jobs: int  # that would hold them all
    room: int  # how many such jobs the pool could start


class Provisioning:
    def __init__(self, context: Context, steps: dict[str, StepTasks], fleet: Fleet, dismissal: Dismissal) -> None:
        self._context = context
        self._steps = steps
        self._fleet = fleet
        self._dismissal = dismissal

    def ask_for_jobs(self) -> None:
        by_request: dict[JobRequest, list[Want]] = {}
        has_local_runner = self._fleet.has_local_runner()
        for step in self._steps.values():
            if step.is_settled or (step.profile.is_local and has_local_runner):
                continue
            for want in self._wants_of(step):
                by_request.setdefault(want.request, []).append(want)
        awaited = self._review_awaited(by_request)
        allowance = self._allowance()
        for request, wants in by_request.items():
            wants = [want for want in wants if self._context.now >= want.step.fruitless.retry_at]
            if not wants:
                continue
            needed, room = sum(want.jobs for want in wants), max(want.room for want in wants)
            jobs = min(needed, room, _MOST_QUEUED) - awaited[request]
            jobs = min(jobs, self._jobs_unrefused(wants))
            if request is not LOCAL_REQUEST:
                jobs = min(jobs, allowance)
                allowance -= max(0, jobs)
            if jobs > 0 and self._context.chirp.needs_wave(request):
                self._send_waves(wants, jobs)
            elif jobs > 0:
                reason = f"{counted(sum(want.tasks for want in wants), 'task')} had no slot"
                for each, count in _sizes(wants[0].step, request, jobs):
                    self._submit(Submit(wants[0].step.name, request, count, each, reason))

    def _jobs_unrefused(self, wants: list[Want]) -> int:
        """After a refusal, each submission waits for the answer to the last."""
        refusals = [want.step.refusals for want in wants]
        if self._fleet.being_submitted and any(each.cause for each in refusals):
            return 0
        return min(each.jobs_allowed(self._context.now) for each in refusals)

    def _submit(self, submit: Submit) -> None:
        self._fleet.being_submitted[submit.request] += submit.jobs
        self._context.actions.append(submit)

    def _wants_of(self, step: StepTasks) -> Iterator[Want]:
        if not step.hosts.are_listed or step.fruitless.reason_to_give_up() or not step.more_runners():
            return
        if step.profile.is_local:
            is_reachable = any(each.host is None or step.hosts.find(each.host) for each in step.backlog.demand)
            if step.hosts.usable and is_reachable:
                yield Want(step, LOCAL_REQUEST, step.backlog.size, 1, 1)
            return
        demands = Counter(step.backlog.demand)
        if step.places.uniform and not step.policy.chosen:
            demands += Counter({Demand(): sum(share.spare() for share in step.shares.values())})
        taken = self._slots_taken(step) if demands else {}
        for demand, tasks in demands.items():
            if want := self._want(step, demand, tasks, taken):
                yield want._replace(jobs=min(want.jobs, step.more_runners()))

    def _slots_taken(self, step: StepTasks) -> dict[str, list[int]]:
        """By host, the slots of each runner that serves the step. Waves that haven't started have no host."""
        taken: dict[str, list[int]] = {}
        for runner in self._fleet.runners.values():
            share = step.shares.get(runner.id)
            if runner.is_serving and (slots := step.capacity_on(runner)):
                taken.setdefault(runner.host, []).append(slots)
            elif share and runner.state in (RunnerState.WAVE, RunnerState.ADOPTED):
                taken.setdefault(runner.host, []).append(share.capacity)
        return taken

    def _want(self, step: StepTasks, demand: Demand, tasks: int, taken: dict[str, list[int]]) -> Want | None:
        """None if no host could start a job for the demand."""
        hosts = step.hosts
        rooms: dict[str, HostRoom]
        if (named := demand.host) is None:
            shunned = {*demand.avoid, *step.bad_hosts.trials.values(), *filter(hosts.shared.is_draining, hosts.usable)}
            avoid = frozenset(shunned if hosts.usable.keys() - shunned else demand.avoid).union(hosts.banned)
            avoid |= self._context.chirp.to_avoid(hosts, self._context.now)
            rooms = {host: room for host, room in hosts.usable.items() if host not in avoid}
            demand = demand._replace(avoid=avoid)
        elif host := hosts.find(named):
            rooms, demand = {host: hosts.usable[host]}, demand._replace(host=host)
        elif hosts.unlisted and not hosts.is_banned(named):
            rooms = {named: HostRoom(1, 0)}
        else:
            return None
        request = step.request_for(demand.need or step.profile.need)._replace(
            host=demand.host, avoid=demand.avoid, memory=max(demand.memory, step.request.memory), alone=demand.alone
        )
        width = waves.expected_slots(step, request)
        jobs = math.ceil(tasks / width)
        if demand.need and not hosts.unlisted:
            offered = sum(jobs_in(slot.total, request) for slot in hosts.slots(request))
            return Want(step, request, tasks, jobs, max(offered, int(hosts.may_grow)))
        if demand.alone or demand.memory or demand.need:
            offered = jobs if hosts.unlisted else sum(room.jobs for room in rooms.values())
            return Want(step, request, tasks, jobs, max(1, offered))
        room = sum(max(0, each.jobs - math.ceil(sum(taken.get(host, ())) / width)) for host, each in rooms.items())
        if demand.host is None:
            room -= len(taken.get("", ()))
            if hosts.unlisted:
                room = NO_LIMIT
            elif hosts.may_grow and (self._context.now > step.opened_at + _PRESSURE_AFTER or not rooms):
                room = max(room, _PRESSURE, len(step.shares))
        return Want(step, request, tasks, jobs, room) if room > 0 else None

    def _allowance(self) -> int:
        """How many more jobs the steps' `max_runners` allow in all. Those that no open step can use don't count."""
        steps = [step for step in self._steps.values() if not step.profile.is_local]
        on_pool = sum(
            jobs
            for request, jobs in Counter(job.request for job in self._fleet.jobs.values()).items()
            if request is None or any(may_serve(request.profile, step.profile_like(request.profile)) for step in steps)
        )
        on_the_way = self._fleet.being_submitted.total() - self._fleet.being_submitted[LOCAL_REQUEST]
        allowed = sum(step.policy.max_runners or NO_LIMIT for step in steps)
        # A job that has started and stays silent may be on a dead host. It may be only slow, so few are replaced.
        long_ago = self._context.now - self._context.silence
        silent = sum(job.is_awaited and (job.started_at or math.inf) < long_ago for job in self._fleet.jobs.values())
        return allowed + min(silent, allowed) - on_pool - on_the_way

    def _review_awaited(self, wanted: Collection[JobRequest]) -> Counter[JobRequest | None]:
        """Count the jobs that have yet to bring a runner, and remove those that are no longer wanted."""
        now = self._context.now
        awaited: Counter[JobRequest | None] = Counter()
        needs_wave = self._context.chirp.needs_wave
        awaited.update({each: jobs for each, jobs in self._fleet.being_submitted.items() if not needs_wave(each)})
        for name, job in list(self._fleet.jobs.items()):
            if not job.is_awaited:
                continue
            if job.request in wanted:
                job.wanted_at = now
            patience = LINGER if wanted else self._wait_for_later_tasks(job.request)
            if job.started_at is None and now > job.wanted_at + patience:
                self._fleet.remove(name, "no task needed it any longer")
            elif now < (job.started_at or now) + self._context.silence:
                awaited[job.request] += 1
        return awaited

    def _wait_for_later_tasks(self, request: JobRequest | None) -> float:
        """A job that was asked for with a host or terms of its own, or as a wave, is of no use to them."""
        if request is None or request != JobRequest(request.profile, request.inputs):
            return LINGER
        return LINGER if self._context.chirp.needs_wave(request) else self._dismissal.wait_for_later_tasks(request)

    def _send_waves(self, wants: list[Want], jobs: int) -> None:
        """Each step gets its part of the jobs."""
        for step, request, waiting, needed, _ in wants:
            part = min(needed, math.ceil(jobs / len(wants)))
            for each in [each for each, count in _sizes(step, request, part) for _ in range(count)]:
                if step.more_runners() and (tasks := waves.take_tasks(step, request, math.ceil(waiting / part))):
                    name = f"w{zlib.crc32(step.name.encode()):08x}{step.ledger.next_attempt:x}"
                    runner = self._fleet.add_runner(name, RunnerState.WAVE)
                    runner.host, runner.request = request.host or "", request
                    step.share_of(runner).capacity = waves.expected_slots(step, request)
                    reason = f"a wave of {counted(len(tasks), 'task')}"
                    self._submit(Submit(step.name, request, 1, each, reason, step.assign(runner, tasks, reason)))


def _sizes(step: StepTasks, request: JobRequest, jobs: int) -> list[tuple[Resources, int]]:
    return sizes_for(request, waves.expected_slots(step, request), jobs, step.hosts.slots(request))
