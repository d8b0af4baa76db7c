"""Giving up on runners and jobs that have been quiet for too long."""

from roost.humanize import duration
from roost.scheduler.jobs.fleet import Fleet
from roost.scheduler.outcomes.attempts import Loss
from roost.scheduler.outcomes.evictions import unsaved_work, wait_for_silent_runner
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, RunnerState
from roost.scheduler.state.step import StepTasks

_MUTE_FOR = 900.0  # a job may take this long from starting to speaking, say to pull a container
_NEWS_OF_JOB = 5.0  # the least that a stopped runner's tasks wait to hear why it was stopped


class Timeouts:
    def __init__(self, context: Context, steps: dict[str, StepTasks], fleet: Fleet) -> None:
        self._context = context
        self._steps = steps
        self._fleet = fleet

    def check(self) -> None:
        now, silence = self._context.now, self._context.silence
        # An adopted runner that has yet to speak may be in any job that has no known runner.
        unclaimed = [job for job in self._fleet.jobs.values() if not job.runner]
        unclaimed_suspended = next((job for job in unclaimed if job.suspended_at), None)
        for runner in list(self._fleet.runners.values()):
            job = unclaimed_suspended if runner.state is RunnerState.ADOPTED else self._fleet.jobs.get(runner.job)
            if runner.state is RunnerState.WAVE and self._wave_may_live(runner):
                runner.heard_at = now
            if runner.state is RunnerState.STOPPED:
                at_stake = [seconds for share in runner.shares.values() for seconds in unsaved_work(share).values()]
                if now > runner.heard_at + max(_NEWS_OF_JOB, min(silence, max(at_stake, default=0))):
                    self._fleet.lose(runner, Loss("it was told to stop", is_eviction=True))
            elif job and job.suspended_at:
                self._wait_for_suspended(runner, job.suspended_at)
            elif now > runner.heard_at + silence:
                if runner.state is RunnerState.ADOPTED:
                    runner.started_at = min((each.on_host_since or now for each in unclaimed), default=now)
                if not wait_for_silent_runner(runner, self._steps, now, silence):
                    self._fleet.expel(runner.id, f"it was silent for {duration(now - runner.heard_at)}", is_silent=True)
        for name, job in list(self._fleet.jobs.items()):
            if job.dismissed_at is not None and now > job.dismissed_at + silence:
                self._fleet.remove(name, "its runner was dismissed, and hasn't left")
            elif job.is_awaited and now > (job.started_at or now) + _MUTE_FOR:
                cause = f"a job ran for {duration(_MUTE_FOR)} without starting its runner"
                self._fleet.count_fruitless(job.request, None, cause)
                self._fleet.remove(name, cause)

    def _wave_may_live(self, runner: Runner) -> bool:
        """A wave can't speak, so it is taken to live as long as its job does, and its host or one that it may have."""
        has_job = runner.job in self._fleet.jobs or (not runner.job and runner.request in self._fleet.being_submitted)
        steps = [self._steps[name] for name in runner.shares]
        if runner.host:
            return has_job and any(step.hosts.may_be_alive(runner.host) for step in steps)
        avoid = runner.request.avoid if runner.request else frozenset()
        is_shut_out = any(step.hosts.usable and step.hosts.usable.keys() <= avoid for step in steps)
        return has_job and not is_shut_out

    def _wait_for_suspended(self, runner: Runner, since: float) -> None:
        """Its tasks move, blameless, once the wait has cost more than starting them again would."""
        runner.heard_at = self._context.now
        began = min((start for share in runner.shares.values() for start in share.running.values()), default=since)
        busy = [self._steps[name] for name, share in runner.shares.items() if share.held]
        if self._context.now >= since + max(since - began, *(step.policy.host_wait for step in busy), 0):
            self._fleet.remove(runner.job, "it stayed suspended")
            self._fleet.lose(runner, Loss("its job stayed suspended"))
