"""How a step stands, for its status: what runs where, and in plain words why the rest waits."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from roost.common.hosts import aliases
from roost.humanize import counted, duration, listed
from roost.protocol.config import NO_CHIRP
from roost.scheduler.hosts.sizing import job_need, width_of
from roost.scheduler.jobs.fleet import Fleet, QueuedJob
from roost.scheduler.jobs.waves import expected_slots
from roost.scheduler.state.runner import RunnerState
from roost.scheduler.state.step import StepTasks


class StepView(NamedTuple):
    unfinished: int
    running: dict[str, int]  # tasks, by host
    waits: list[str]
    avoided: dict[str, str]  # hosts, with the cause
    needed: dict[str, bool]  # for each host that is being drained
    read: dict[str, int]  # bytes of held files, by how they came
    overdue: float  # see `StepTasks.overdue`


def view_of(step: StepTasks, fleet: Fleet) -> StepView:
    running: Counter[str] = Counter()
    for share in step.shares.values():
        runner = share.runner
        if runner.state is RunnerState.WAVE and runner.host:  # it doesn't say how many it runs
            running[runner.host] += min(len(share.held), expected_slots(step, runner.request or step.request))
        elif runner.host:
            running[runner.host] += share.active()
    waits = [
        *_waits_for_files(step),
        *_waits_for_hosts(step),
        *_waits_for_runners(step, fleet),
        *_waits_for_jobs(step, fleet),
        *_waits_after_evictions(step),
    ]
    needed = {name: _needs_host(step, name) for name in step.context.hosts.draining}
    return StepView(
        step.unfinished, dict(running), waits, _avoided(step), needed, dict(step.reading.counts), step.overdue()
    )


def _avoided(step: StepTasks) -> dict[str, str]:
    if step.profile.is_local or not step.places.uniform:
        return dict(step.hosts.banned)
    without_chirp = step.context.chirp.to_avoid(step.hosts, step.context.now)
    return dict.fromkeys(sorted(without_chirp), NO_CHIRP) | step.hosts.banned


def _waits_for_files(step: StepTasks) -> Iterator[str]:
    if sending := len(step.ledger.on_their_way):
        yield f"the outputs of {counted(sending, 'task')} are on their way home"
    lost = sum(bool(step.reading.lost(task)) for task in step.reading.parked)
    if early := len(step.reading.parked) - lost:
        yield f"the inputs for {counted(early, 'task')} have yet to come home from the step that makes them"
    if lost:
        tasks, when = counted(lost, "task"), " once its others have run" if step.can_run() else ""
        yield f"the intermediates for {tasks} are gone, and will be made again{when}"
    holders = step.context.holdings.holders
    if step.backlog.size and not step.ledger.held and step.context.holdings.readers_of(step.name):
        serving = [share.runner.id for share in step.shares.values() if share.runner.is_serving]
        if any(runner in holders and holders[runner].bytes for runner in serving):
            yield "it waits for later steps to read the intermediates that fill its runners' disks"
    fetching = [share.runner for share in step.shares.values() if share.held and not share.running]
    if hosts := {runner.host for runner in fetching if runner.is_serving and holders[runner.id].awaited}:
        yield f"earlier steps' files are being fetched on {listed(hosts)}"


def _waits_for_hosts(step: StepTasks) -> Iterator[str]:
    if step.hosts.are_listed:
        for name in sorted(step.absent_hosts())[:5]:
            yield step.hosts.trouble_with(name, step.context.now)
        if step.backlog.size and step.hosts.are_known and not step.hosts.usable:
            yield step.hosts.why_none()
    yield from dict.fromkeys(f"a task waits, as {cause}" for _, cause in step.too_large.values())
    if suspected := set(step.bad_hosts.trials.values()):
        yield f"tasks keep failing on {listed(suspected)}; trying one elsewhere"


def _waits_for_runners(step: StepTasks, fleet: Fleet) -> Iterator[str]:
    now, shares = step.context.now, step.shares.values()
    for runner in [share.runner for share in shares if now > share.runner.heard_at + step.context.silence / 2][:3]:
        yield f"the runner on {runner.host or 'a host'} has been silent for {duration(now - runner.heard_at)}"
    unready = [share.runner for share in shares if not share.is_ready and now > share.opened_at + 1]
    if hosts := {runner.host for runner in unready if runner.is_serving}:
        yield f"inputs are being fetched or setup is running on {listed(hosts)}"
    usable = [runner for runner in fleet.runners.values() if runner.is_serving and step.may_use(runner)]
    others = {name for runner in usable for name, share in runner.shares.items() if share.held} - {step.name}
    if others and (step.backlog.size or any(share.held and not share.slots for share in shares)):
        yield f"it shares its runners with {listed(others)}"


def _waits_for_jobs(step: StepTasks, fleet: Fleet) -> Iterator[str]:
    own = {
        name: job
        for name, job in fleet.jobs.items()
        if job.runner in step.shares or (job.request and step.owns(job.request))
    }
    if hosts := {job.host for job in own.values() if job.suspended_at}:
        yield f"HTCondor has suspended its jobs on {listed(hosts)}"
    queued = {name: job for name, job in own.items() if job.is_queued}
    has_runner = any(share.runner.state is not RunnerState.WAVE for share in step.shares.values())
    limit = step.policy.max_runners
    if queued and (step.hosts.usable or step.hosts.unlisted) and (step.backlog.size or not has_runner):
        yield _why_queued(step, queued)
    elif step.backlog.size and limit and not step.profile.is_local and max(len(own), len(step.ledger.held)) >= limit:
        yield f"max_runners allows no more than {counted(limit, 'job')}"
    elif step.backlog.size and limit and not step.profile.is_local and fleet.jobs and not own:
        yield "max_runners allows no more jobs until those of other steps have left"
    starting = [job.host for job in own.values() if job.is_awaited and job.started_at and not job.suspended_at]
    if starting and step.backlog.size and not step.profile.is_local:
        yield f"HTCondor is starting its jobs on {listed(set(starting))}"
    if step.refusals.cause and step.backlog.size:
        yield f"the pool isn't taking {'more' if own else 'its'} jobs: {step.refusals.cause}"
    if step.fruitless.failed_hosts and not step.fruitless.count:
        hosts_tried = counted(len(step.fruitless.failed_hosts), "host")
        yield f"{hosts_tried} couldn't start a task; the last: {step.fruitless.last_cause}"
    if step.fruitless.count:
        yield f"jobs have ended early {counted(step.fruitless.count, 'time')}; the last: {step.fruitless.last_cause}"


def _waits_after_evictions(step: StepTasks) -> Iterator[str]:
    if not step.backlog.size:
        return
    if limit := step.context.time_limits.get(step.profile.kind):
        yield f"the site ends a job after about {duration(limit.seconds)}; {limit.reason}"
    elif step.last_eviction:
        yield f"tasks have had to start again; the last time, {step.last_eviction}"


def _why_queued(step: StepTasks, queued: dict[str, QueuedJob]) -> str:
    oldest, job = min(queued.items(), key=lambda item: item[1].queued_at)
    request, age, usable = job.request or step.request, step.context.now - job.queued_at, step.hosts.usable
    jobs = f"{counted(len(queued), 'job')} queued for {duration(age)}"
    if job.why_idle:
        return f"{jobs}; HTCondor says: {job.why_idle}"
    if step.hosts.unlisted and not usable:
        return f"{jobs}, for machines that aren't listed: {step.hosts.unlisted}"
    need = request.profile.need
    roomy = [host for host in step.hosts.allowed_by(request) if usable[host].has_room]
    if roomy and age > 3 * step.context.silence:
        causes = "a START policy, a quota or require_gpus" if need.gpus else "a START policy or a quota"
        cause = f"{causes} may keep it out (`condor_q -better-analyze {oldest}` tells)"
        return f"{jobs}, although there is room on {listed(roomy, 3)}: {cause}"
    pinned = {each.request.host for each in queued.values() if each.request and each.request.host}
    where = f"on {listed(pinned)}" if pinned else f"({counted(len(usable), 'host')} could run it)"
    least = job_need(request, width_of(request))
    with_cores = [slot.free for slot in step.hosts.slots(request) if slot.free.cpus >= least.cpus]
    stated = {
        "GPUs": need.gpus,
        "memory": need.memory or request.memory or any(free.memory < least.memory for free in with_cores),
        "disk": need.disk or any(free.disk < least.disk for free in with_cores),
    }
    lacking = " or ".join(["cores", *filter(stated.get, stated)])
    also = f"; {step.hosts.unlisted}" if step.hosts.unlisted and not pinned else ""
    return f"{jobs}, waiting for free {lacking} {where}{also}"


def _needs_host(step: StepTasks, name: str) -> bool:
    """Whether work is under way there, or waits that no other host can do."""
    busy = [share.runner.host for share in step.shares.values() if share.held]
    holdings = step.context.holdings
    busy += [each.host for runner, each in holdings.holders.items() if each.host and any(holdings.only_on(runner))]
    if any(name in aliases(host) or not host for host in busy):
        return True
    host = step.hosts.find(name) or name
    pinned = [place for alias in aliases(host) for place in step.backlog.pinned_to(alias)]
    if any(not step.hosts.has_another(place.hosts, [host]) for place in pinned):
        return True
    return step.backlog.may_run_anywhere() and host in step.hosts.usable and not step.hosts.has_another(None, [host])
