"""A run's jobs and runners: which there are, and when one is lost."""

from collections import Counter
from collections.abc import Iterator

from roost.humanize import counted, duration
from roost.protocol.config import NO_CHIRP
from roost.protocol.reports import Report
from roost.scheduler.actions import Dismiss, Note, Remove
from roost.scheduler.events import JobsSubmitted
from roost.scheduler.hosts.time_limits import TimeLimit
from roost.scheduler.model import LOCAL_REQUEST, JobNews, JobRequest, JobState
from roost.scheduler.outcomes.attempts import Loss, requeue_lost
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, RunnerState
from roost.scheduler.state.step import StepTasks

_STALL = 5.0


class QueuedJob:
    def __init__(self, request: JobRequest | None, now: float) -> None:
        self.request = request  # None if its runner spoke before the pool told of it
        self.queued_at = self.wanted_at = now
        self.started_at: float | None = None
        self.on_host_since: float | None = None  # by the pool's account, so perhaps before this steward began
        self.suspended_at: float | None = None
        self.dismissed_at: float | None = None
        self.runner: str | None = None
        self.host = ""
        self.why_idle = ""  # in the pool's words
        self.has_spoken = False

    @property
    def is_awaited(self) -> bool:
        """Whether it has yet to bring a runner."""
        return not self.runner and self.dismissed_at is None

    @property
    def is_queued(self) -> bool:
        """Whether it waits for a host."""
        return self.started_at is None and self.dismissed_at is None and not (self.has_spoken and self.runner)


class Fleet:
    def __init__(self, context: Context, steps: dict[str, StepTasks]) -> None:
        self._context = context
        self._steps = steps
        self.runners: dict[str, Runner] = {}
        self.jobs: dict[str, QueuedJob] = {}
        self.being_submitted: Counter[JobRequest] = Counter()
        self.gone: set[str] = set()  # runners
        self._removed: set[str] = set()  # jobs, of which the pool may tell once more

    def on_time(self, now: float) -> None:
        # The steward itself stood still, so the gap doesn't count as any runner's silence.
        if (gap := now - self._context.now) > _STALL:
            for runner in self.runners.values():
                runner.heard_at += gap

    def has_local_runner(self) -> bool:
        return any(job.request == LOCAL_REQUEST and not job.is_awaited for job in self.jobs.values())

    def add_runner(self, name: str, state: RunnerState) -> Runner:
        """One that is known already stays as it is."""
        if name not in self.runners:
            self.runners[name] = Runner(name, state, self._context.now)
        return self.runners[name]

    def adopt(self, name: str) -> Runner:
        """One to which an earlier steward gave tasks."""
        runner = self.add_runner(name, RunnerState.ADOPTED)
        for job_name, job in self.jobs.items():
            if job.runner == name and runner.state is RunnerState.ADOPTED:  # only a wave's job names its runner
                runner.become(RunnerState.WAVE)
                runner.job, runner.host, runner.request = job_name, job.host, job.request
        return runner

    def hear(self, name: str, report: Report) -> Runner | None:
        """None if the runner has been given up."""
        if name in self.gone:
            if report.left is None:
                self._context.actions.append(Dismiss(name, report.job, "it was taken for lost"))
            return None
        runner = self.add_runner(name, RunnerState.ADOPTED)
        is_new = not runner.allocation.cpus
        runner.job, runner.host, runner.allocation = report.job, report.host, report.allocation
        runner.heard_at = self._context.now
        if is_new:
            self._on_first_report(runner)
        if report.closing and runner.is_serving:
            runner.become(RunnerState.CLOSING)
        return runner

    def _on_first_report(self, runner: Runner) -> None:
        job = self.jobs.setdefault(runner.job, QueuedJob(None, self._context.now))
        if job.runner != runner.id and job.runner in self.runners:
            self.lose(self.runners[job.runner], Loss("its job was restarted", is_eviction=True))
            job.on_host_since = None
        runner.started_at = job.on_host_since or self._context.now
        job.runner, job.has_spoken, job.dismissed_at = runner.id, True, None
        if runner.state is RunnerState.ADOPTED:
            runner.become(RunnerState.SERVING)
        if self._context.hosts.silent.pop(runner.host, None):
            for step in self._steps.values():
                step.hosts.refresh()
        if not runner.shares:
            self._note("runner started", f"it has {runner.allocation.cpus} of the host's cores", runner)
        self._note_size(runner, job)

    def _note_size(self, runner: Runner, job: QueuedJob) -> None:
        runner.request = job.request or runner.request
        if runner.is_serving and runner.request and not runner.is_local:
            self._context.chirp.works_somewhere = True
        for step in self._steps.values():
            step.note_size(runner)

    def on_farewell(self, runner: Runner, report: Report) -> None:
        shares = runner.shares.values()
        if report.fault:
            self._ban(runner.request, runner.host, report.fault)
            self._count_failed_host(runner.request, runner, runner.host, report.fault)
        elif runner.state is RunnerState.WAVE and not any(each.finished or each.running for each in shares):
            self.count_fruitless(None, runner, f"on {runner.host}, {report.left}")
        # A site may stop a job gently for using too much memory, which only the job's own news will tell.
        if any(share.running for share in shares) and not report.fault:
            runner.become(RunnerState.STOPPED)
        else:
            self.lose(runner, Loss(report.fault or report.left or ""), "runner left")

    def on_submitted(self, event: JobsSubmitted) -> None:
        submit, now = event.submit, self._context.now
        self.being_submitted -= Counter({submit.request: submit.jobs})
        for name in event.jobs:
            self._learn(
                JobNews(name, JobState.IDLE, wave=submit.wave.runner if submit.wave else "", request=submit.request)
            )
            if submit.wave and submit.wave.runner in self.gone:
                self.remove(name, "its wave was given up while it was being submitted")
        for step in self._steps_of(submit.request, None):
            step.refusals.on_submitted(event, now)
        if event.refusal:
            self._context.actions.append(Note("jobs refused", event.refusal, submit.step))
        if submit.wave and not event.jobs and submit.wave.runner in self.runners:
            self.lose(self.runners[submit.wave.runner], Loss(event.refusal))

    def _learn(self, news: JobNews) -> QueuedJob:
        """Take in which runner a job has, and what it asked for."""
        job = self.jobs.setdefault(news.id, QueuedJob(None, self._context.now))
        job.request = job.request or news.request
        if news.wave:
            job.runner = news.wave
            if job.request and not job.request.host:
                self._context.chirp.stop_looking()
        runner = self.runners.get(job.runner or "")
        if runner and news.wave and runner.state is RunnerState.ADOPTED:
            runner.become(RunnerState.WAVE)
        if runner and runner.request is None:
            self._note_size(runner, job)
        if runner:
            runner.job = news.id
        return job

    def on_job(self, news: JobNews) -> None:
        if news.id in self._removed:
            return
        job, now = self._learn(news), self._context.now
        runner = self.runners.get(job.runner or "")
        if news.state in (JobState.HELD, JobState.GONE):
            return self._on_job_ended(news, job, runner)
        job.host, job.why_idle = news.host, news.cause
        was_running = job.started_at is not None
        if was_running and news.state is JobState.IDLE:
            job.queued_at = now
        job.on_host_since = None if news.state is JobState.IDLE else job.on_host_since or now - news.age
        job.started_at = None if news.state is JobState.IDLE else job.started_at or now
        job.suspended_at = (job.suspended_at or now) if news.state is JobState.SUSPENDED else None
        if runner and job.on_host_since and news.age:
            runner.started_at = job.on_host_since
        if runner and news.state is JobState.IDLE and (was_running or runner.state is RunnerState.STOPPED):
            if news.wave:
                self.remove(news.id, "its wave was evicted")
            self.lose(runner, Loss(news.eviction or "its job was evicted", is_eviction=True))
        elif runner and runner.state is RunnerState.WAVE and news.host:
            runner.host = news.host

    def _on_job_ended(self, news: JobNews, job: QueuedJob, runner: Runner | None) -> None:
        cause = news.cause or "its job left the queue without a word"
        if news.state is JobState.HELD:
            self.remove(news.id, cause)
        self.jobs.pop(news.id, None)
        if cause == NO_CHIRP:
            self._context.chirp.on_lack(news.host, self._context.now)
            self._context.actions.append(Note("job lost", cause, host=news.host, job=news.id))
            for step in self._steps.values():
                step.ban_hosts_without_chirp()
            return
        if news.out_of_time or news.eviction:
            return self._on_job_evicted(news, job, runner)
        is_explained = job.dismissed_at is not None or news.out_of_memory
        failed_to_start = not (job.has_spoken or is_explained)
        if news.fault or (news.host and failed_to_start and self._context.hosts.strikes.add_and_check(news.host)):
            self._ban(job.request, news.host, cause)
        died = bool(runner and runner.state is not RunnerState.STOPPED)
        if news.host and failed_to_start and not died:
            self._count_failed_host(job.request, runner, news.host, cause)
        elif failed_to_start or (died and not is_explained):
            self.count_fruitless(job.request, runner, f"on {news.host}, {cause}" if news.host else cause)
        if runner:
            is_suspect = news.out_of_memory or (died and not news.fault)
            self.lose(runner, Loss(cause, is_suspect, news.out_of_memory, is_eviction=not died))
        elif failed_to_start:
            self._context.actions.append(Note("job lost", cause, host=news.host, job=news.id))

    def _on_job_evicted(self, news: JobNews, job: QueuedJob, runner: Runner | None) -> None:
        since = job.on_host_since or (runner.started_at if runner else self._context.now)
        limit = (news.age or self._context.now - since) if news.out_of_time else 0.0
        if limit and job.request:
            self._context.time_limits[job.request.profile.kind] = TimeLimit(limit, news.cause)
            self._context.actions.append(Note("time limit learnt", f"about {duration(limit)}", job=news.id))
        if runner:
            self.lose(runner, Loss(news.cause, is_eviction=True, time_limit=limit))
        elif job.dismissed_at is None:  # it got no further than its inputs or its setup
            self.count_fruitless(job.request, None, news.cause)

    def expel(self, name: str, cause: str, is_silent: bool = False) -> None:
        runner = self.runners.get(name)
        self._context.actions.append(Dismiss(name, runner.job if runner else "", cause))
        self.gone.add(name)
        if runner:
            if is_silent and runner.host and not self._others_on(runner):
                self._context.hosts.silent[runner.host] = runner.heard_at + self._context.silence / 2
            self.remove(runner.job, cause)
            # A host that is preempted without a signal just falls silent.
            if not (is_silent and runner.is_busy()):
                self.count_fruitless(runner.request, runner, f"on {runner.host or 'an unknown host'}, {cause}")
            self.lose(runner, Loss(cause, unexplained=not is_silent, is_eviction=is_silent))

    def dismiss(self, runner: Runner, reason: str) -> None:
        self._context.actions.append(Dismiss(runner.id, runner.job, reason))
        if job := self.jobs.get(runner.job):
            job.dismissed_at = self._context.now
        self.lose(runner, Loss(reason), "runner dismissed")

    def remove(self, job: str, reason: str) -> None:
        if self.jobs.pop(job, None):
            self._removed.add(job)
            self._context.actions.append(Remove(job, reason))

    def lose(self, runner: Runner, loss: Loss, what: str = "runner lost") -> None:
        del self.runners[runner.id]
        self.gone.add(runner.id)
        self._note(what, loss.cause, runner)
        if lost := self._context.holdings.on_runner_gone(runner.id):
            self._note("intermediates lost", f"it alone had {counted(len(lost), 'file')} that later steps want", runner)
        if (job := self.jobs.get(runner.job)) and job.runner == runner.id:
            job.runner, job.wanted_at = None, self._context.now
        if not self._others_on(runner):
            for step in self._steps.values():
                step.hosts.drop_runners(runner.host)
        for name, share in runner.shares.items():
            requeue_lost(self._steps[name], share, loss)
            del self._steps[name].shares[runner.id]
        runner.become(RunnerState.GONE)

    def _others_on(self, runner: Runner) -> bool:
        return any(other.host == runner.host and other is not runner for other in self.runners.values())

    def _ban(self, request: JobRequest | None, host: str, cause: str) -> None:
        """For every step that uses this kind of job."""
        if request:
            self._context.hosts.banned[request.profile.kind].setdefault(host, cause)
            for step in self._steps.values():
                if step.profile.kind == request.profile.kind:
                    step.ban(host, cause)

    def _steps_of(self, request: JobRequest | None, runner: Runner | None) -> Iterator[StepTasks]:
        """Those that a job's trouble concerns."""
        for step in self._steps.values():
            if (request and step.owns(request)) or (runner and runner.id in step.ledger.held):
                yield step

    def count_fruitless(self, request: JobRequest | None, runner: Runner | None, cause: str) -> None:
        for step in self._steps_of(request, runner):
            step.fruitless.add(cause, self._context.now)

    def _count_failed_host(self, request: JobRequest | None, runner: Runner | None, host: str, cause: str) -> None:
        if request and host in request.avoid:  # the site overrules requirements, so avoiding the host won't help
            return self.count_fruitless(request, runner, f"on {host}, {cause}")
        for step in self._steps_of(request, runner):
            step.fruitless.add_failed_host(host, cause, self._context.now)

    def _note(self, what: str, reason: str, runner: Runner) -> None:
        self._context.actions.append(Note(what, reason, host=runner.host, job=runner.job))
