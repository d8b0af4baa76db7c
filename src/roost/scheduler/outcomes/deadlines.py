"""Ending a step's waits that have gone on too long."""

from collections.abc import Iterable
from functools import cache, partial

from roost.scheduler.hosts.sizing import jobs_in, shortfall
from roost.scheduler.state.backlog import Place
from roost.scheduler.state.runner import Runner
from roost.scheduler.state.step import StepTasks

_WAIT_FOR_ANOTHER_HOST = 60.0


def check_deadlines(step: StepTasks, runners: Iterable[Runner]) -> None:
    if step.hosts.banned or step.bad_hosts.trials:
        _take_back_from_bad_hosts(step)
    if step.profile.kind in step.context.time_limits:
        _take_back_what_is_too_late(step)
    _stop_avoiding(step)
    if step.hosts.are_known:
        _give_up_on_absent_hosts(step)
    if not step.hosts.unlisted:
        _give_up_on_what_is_too_large(step)
    if cause := _why_hopeless(step, runners):
        for place in list(step.backlog.queues):
            step.fail(step.backlog.take(place), cause)


def _take_back_from_bad_hosts(step: StepTasks) -> None:
    for share in step.shares.values():
        if share.runner.host in step.hosts.banned or step.bad_hosts.is_paused(share.runner.host):
            step.take_back(share, share.spare(), "tasks kept failing on its host")


def _take_back_what_is_too_late(step: StepTasks) -> None:
    for share in step.shares.values():
        if share.runner.is_serving:
            too_many = min(share.spare(), len(share.held) - step.most_held(share.runner))
            step.take_back(share, max(0, too_many), "it couldn't have finished within the site's time limit")


def _stop_avoiding(step: StepTasks) -> None:
    """A retry that gets no other host settles for the same one."""
    now, backlog = step.context.now, step.backlog
    step.avoiding_since = {place: step.avoiding_since.get(place, now) for place in backlog.retries() if place.avoid}
    for place, since in step.avoiding_since.items():
        is_trial = not step.bad_hosts.trials.keys().isdisjoint(backlog.queues[place])
        will_get_a_turn = any(share.held and share.runner.host not in place.avoid for share in step.shares.values())
        if is_trial and will_get_a_turn and place.hosts is None:
            step.avoiding_since[place] = now  # or a bad host would fail the whole sweep during one long task
        elif now > since + _WAIT_FOR_ANOTHER_HOST or not step.hosts.has_another(place.hosts, place.avoid):
            tasks = backlog.take(place)
            for task in tasks:
                step.bad_hosts.clear(task)
            backlog.add(place._replace(avoid=frozenset()), tasks, first=True)


def _give_up_on_absent_hosts(step: StepTasks) -> None:
    absent, hosts, now = step.absent_hosts(), step.hosts, step.context.now
    if hosts.unlisted and step.refusals.cause:  # an unlisted host can show itself only by starting a job
        hosts.forget_absences(absent)
    expired = {name for name in absent if hosts.absent_for(name, now) >= step.policy.host_wait or hosts.is_banned(name)}
    for name in sorted(absent):
        for place in step.backlog.pinned_to(name):
            if place.hosts and place.hosts <= absent and place in step.backlog.queues:
                step.reroute(place, step.backlog.take(place), give_up=place.hosts <= expired)


def _give_up_on_what_is_too_large(step: StepTasks) -> None:
    now, earlier = step.context.now, step.too_large
    step.too_large = {}
    places = list(step.backlog.queues if step.policy.chosen or step.outgrown else step.backlog.retries())
    if not places:
        return
    why = cache(partial(_why_too_large, step))
    for place in places:
        if cause := why(Place(place.hosts, memory=max(place.memory, step.request.memory), need=place.need)):
            since, _ = step.too_large[place] = earlier.get(place, (now, cause))
            if now >= since + step.policy.host_wait:
                step.fail(step.backlog.take(place), cause)


def _why_too_large(step: StepTasks, place: Place) -> str | None:
    """For tasks that have chosen, or come to need, more than any of their listed hosts has."""
    if place.need is None and not place.memory:
        return None
    totals = [slot.total for slot in step.hosts.slots_among(place.hosts)]
    request = step.request_for(place.need or step.profile.need)._replace(memory=place.memory)
    if not totals or any(jobs_in(total, request) for total in totals):
        return None
    return f"no machine can run it: {shortfall(max(totals), request)}"


def _why_hopeless(step: StepTasks, runners: Iterable[Runner]) -> str | None:
    given_up, hosts = step.fruitless.reason_to_give_up() or step.refusals.reason_to_give_up(), step.hosts
    has_no_host = hosts.are_listed and not hosts.usable and step.backlog.may_run_anywhere()
    if not step.backlog.size or step.ledger.held or not (given_up or has_no_host):
        return None
    if any(step.may_use(runner) for runner in runners):
        return None
    if given_up:
        return given_up
    has_waited = hosts.absent_for("", step.context.now) >= step.policy.host_wait
    if hosts.unlisted:  # its jobs stay queued, as plain ones would
        return hosts.why_none() if has_waited and hosts.are_all_banned() else None
    return hosts.why_none() if has_waited or hosts.are_all_banned() else None
