"""Which jobs to ask the pool for, and when to give runners and jobs back."""

import math
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from roost.common.resources import Resources
from roost.humanize import counted, size
from roost.scheduler.actions import Submit
from roost.scheduler.hosts.job_sizes import sizes_for
from roost.scheduler.hosts.known import HostRoom
from roost.scheduler.hosts.sizing import jobs_in, may_serve
from roost.scheduler.jobs import waves
from roost.scheduler.jobs.dismissal import is_kept_for_files
from roost.scheduler.jobs.fleet import Fleet
from roost.scheduler.model import LOCAL_KIND, NO_LIMIT, JobRequest, Profile
from roost.scheduler.placing.pacing import sits_out_until
from roost.scheduler.state.backlog import Demand
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, RunnerState
from roost.scheduler.state.step import StepTasks

LOCAL_REQUEST = JobRequest(Profile(LOCAL_KIND, Resources(1)))  # one runner has all of this machine

_MOST_QUEUED = 1000  # as DAGMan has it by default
_PRESSURE = 8  # idle jobs that let a pool know it could grow
_PRESSURE_AFTER = 60.0
_LINGER = 2.0  # before an idle runner or a needless job goes
_WAIT_FOR_STEP = 30.0  # about what another negotiation would cost
_WAIT_FOR_ROUND = 900.0
_SERVES_FOR = 30.0  # while other runners may be fetching inputs from it


class Want(NamedTuple):
    step: StepTasks
    request: JobRequest
    tasks: int
    jobs: int  # that would hold them all
    room: int  # how many such jobs the pool could start


class Provisioning:
    def __init__(self, context: Context, steps: dict[str, StepTasks], fleet: Fleet) -> None:
        self._context = context
        self._steps = steps
        self._fleet = fleet
        self.expected: frozenset[Profile] = frozenset()
        self._has_stragglers = False  # so what comes after them is probably far off

    def ask_for_jobs(self) -> None:
        by_request: dict[JobRequest, list[Want]] = {}
        for step in self._steps.values():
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
        if (
            step.is_settled
            or not step.hosts.are_listed
            or step.fruitless.reason_to_give_up()
            or not step.more_runners()
        ):
            return
        if step.profile.is_local:
            has_runner = any(job.request == LOCAL_REQUEST and not job.is_awaited for job in self._fleet.jobs.values())
            if step.hosts.usable and not has_runner and self._has_reachable_tasks(step):
                yield Want(step, LOCAL_REQUEST, step.backlog.size, 1, 1)
            return
        demands = Counter(step.backlog.demand)
        if step.places.uniform and not step.policy.chosen:
            demands += Counter({Demand(): sum(share.spare() for share in step.shares.values())})
        taken = self._slots_taken(step) if demands else {}
        for demand, tasks in demands.items():
            if want := self._want(step, demand, tasks, taken):
                yield want._replace(jobs=min(want.jobs, step.more_runners()))

    @staticmethod
    def _has_reachable_tasks(step: StepTasks) -> bool:
        return any(demand.host is None or step.hosts.find(demand.host) for demand in step.backlog.demand)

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
            is_plain = job.request and job.request == JobRequest(job.request.profile, job.request.inputs)
            is_for_later = is_plain and not wanted and not (job.request and needs_wave(job.request))
            patience = self._wait_for_later_tasks(job.request) if is_for_later else _LINGER
            if job.started_at is None and now > job.wanted_at + patience:
                self._fleet.remove(name, "no task needed it any longer")
            elif now < (job.started_at or now) + self._context.silence:
                awaited[job.request] += 1
        return awaited

    def _wait_for_later_tasks(self, request: JobRequest | None) -> float:
        if request is None:
            return _LINGER
        served = [step for step in self._steps.values() if may_serve(request.profile, step.profile)]
        with_rounds = [step for step in served if step.policy.has_rounds]
        if any(step.is_settled for step in with_rounds):
            return _WAIT_FOR_ROUND
        is_expected = with_rounds or any(may_serve(request.profile, profile) for profile in self.expected)
        return _WAIT_FOR_STEP if is_expected and not self._has_stragglers else _LINGER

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

    def dismiss_idle_runners(self) -> None:
        now, steps = self._context.now, self._steps.values()
        self._has_stragglers = any(step.overdue() > _WAIT_FOR_STEP for step in steps)
        waiting_locally = {step.profile.is_local for step in steps if step.backlog.size}
        relaying = [share for step in steps if step.policy.relays for share in step.shares.values()]
        is_relaying = any(share.runner.is_serving and not share.is_ready for share in relaying)
        readers = [step for step in steps if step.reading and (step.backlog.size or step.reading.parked)]
        for runner in list(self._fleet.runners.values()):
            if runner.state not in (RunnerState.SERVING, RunnerState.CLOSING) or runner.is_busy():
                runner.idle_since = None
                continue
            if runner.idle_since is None:
                runner.idle_since = now
            tasks_wait = (runner.request == LOCAL_REQUEST) in waiting_locally
            may_read = any(step.may_use(runner) for step in readers)
            if now >= self._dismissal_time(runner, runner.idle_since, tasks_wait, is_relaying or may_read):
                if is_kept_for_files(self._context, runner, steps, self._fleet.runners.values()):
                    continue
                self._note_refused_memory(runner)
                self._fleet.dismiss(
                    runner, "it could run none of the waiting tasks" if tasks_wait else "it had nothing to do"
                )

    def _dismissal_time(self, runner: Runner, idle_since: float, tasks_wait: bool, is_relaying: bool) -> float:
        """While tasks wait that an idle runner can't take, their own jobs may need its cores."""
        if not runner.is_serving:
            return idle_since
        patience = _SERVES_FOR if is_relaying else _LINGER
        if tasks_wait:  # one that sits out the last tasks may yet be needed
            in_time = [share for name, share in runner.shares.items() if self._steps[name].most_held(runner)]
            return max([idle_since, *map(sits_out_until, in_time)]) + patience
        if not self._context.hosts.is_draining(runner.host):
            patience = max(patience, self._wait_for_later_tasks(runner.request))
        return idle_since + patience

    def _note_refused_memory(self, runner: Runner) -> None:
        """A site may overrule requests, and asking again would then go on for ever."""
        if runner.request and runner.request.memory > runner.allocation.memory:
            cause = f"it was given less than the {size(runner.request.memory)} that it asked for"
            for step in self._steps.values():
                if step.owns(runner.request):
                    step.fruitless.add(cause, self._context.now)


def _sizes(step: StepTasks, request: JobRequest, jobs: int) -> list[tuple[Resources, int]]:
    return sizes_for(request, waves.expected_slots(step, request), jobs, step.hosts.slots(request))
