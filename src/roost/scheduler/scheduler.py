"""The way into the scheduler: it takes each event to the part that it concerns, and gathers the actions."""

from roost.protocol.reports import StepReport
from roost.scheduler import events
from roost.scheduler.actions import Action, CallRoll, Close, Settled
from roost.scheduler.jobs.dismissal import Dismissal
from roost.scheduler.jobs.fleet import Fleet
from roost.scheduler.jobs.listings import Listings
from roost.scheduler.jobs.provisioning import Provisioning
from roost.scheduler.jobs.timeouts import Timeouts
from roost.scheduler.model import HOME
from roost.scheduler.outcomes.attempts import Loss, on_rows, requeue_lost
from roost.scheduler.outcomes.deadlines import check_deadlines
from roost.scheduler.placing.assigning import Assignment
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner, RunnerState, Share
from roost.scheduler.state.step import StepTasks
from roost.scheduler.views import StepView, view_of

_CHECK_EVERY, _PROVISION_EVERY = 0.5, 0.25
_WAIT_FOR_NEWS = 0.04  # before tasks are assigned again, as time alone seldom changes where they go
_GATHER_STEPS = 0.05  # steps that open together are provided for together


class Scheduler:
    """`epoch` tells this steward's roll call from earlier ones. A runner that is silent for `silence` is lost."""

    def __init__(self, now: float, silence: float, epoch: int, takes_over: bool = False) -> None:
        self._context = Context(now, silence)
        self._takes_over = takes_over
        self._epoch = epoch
        self._steps: dict[str, StepTasks] = {}
        self._fleet = Fleet(self._context, self._steps)
        self._timeouts = Timeouts(self._context, self._steps, self._fleet)
        self._listings = Listings(self._context)
        self._dismissal = Dismissal(self._context, self._steps, self._fleet)
        self._provisioning = Provisioning(self._context, self._steps, self._fleet, self._dismissal)
        self._check_at = self._assign_at = self._provision_at = self._began = now
        self._has_news = False  # since tasks were last assigned
        self._answered: set[str] = set()  # runners, to this steward's roll call

    def handle(self, event: events.Event) -> list[Action]:
        if not isinstance(event, (events.TimePassed, events.DecisionDue)):
            self._has_news = True
        match event:
            case events.TimePassed():
                self._fleet.on_time(event.now)
                self._context.now = event.now
            case events.RunnerReported():
                self._on_report(event)
            case events.DecisionDue():
                self._decide()
            case events.StepOpened():
                self._open(StepTasks(self._context, event))
            case events.TasksAdded():
                self._add(self._steps[event.step], list(event.tasks))
            case events.StepClosed():
                self._close(self._steps[event.step])
            case events.StepsExpected():
                self._dismissal.expected = event.profiles
            case events.MessageDamaged():
                self._fleet.expel(event.runner, event.cause)
            case events.JobsChanged():
                for news in event.jobs:
                    self._fleet.on_job(news)
            case events.JobsSubmitted():
                self._fleet.on_submitted(event)
            case events.HostsListed():
                self._listings.on_listed(event, self._steps.values())
                self._check_at = self._provision_at = self._context.now
            case events.DrainChanged():
                self._drain(event.hosts)
            case _:
                self._on_file_event(event)
        actions, self._context.actions = self._context.actions, []
        return actions

    # Questions, which change nothing

    def view(self, name: str) -> StepView:
        step = self._steps[name]
        view = view_of(step, self._fleet)
        trouble = self._listings.troubles.get(step.profile)
        return view._replace(waits=[trouble, *view.waits]) if trouble else view

    def job_of(self, runner: str) -> str | None:
        """None if the runner has gone."""
        known = self._fleet.runners.get(runner)
        return known.job if known else None

    def has_used_waves(self, name: str) -> bool:
        return self._steps[name].wave_pace is not None

    def stuck_steps(self) -> list[str]:
        """Those that can do nothing until files are made again."""
        return [step.name for step in self._steps.values() if step.reading.parked and not step.can_run()]

    def lost_files(self, name: str) -> dict[int, list[str]]:
        reading = self._steps[name].reading
        return {task: reading.lost(task) for task in reading.parked}

    def is_held(self, name: str) -> bool:
        """Whether a runner or the submit side has this file."""
        file = self._context.holdings.files.get(name)
        return bool(file and file.holders)

    def can_run(self, name: str) -> bool:
        return self._steps[name].can_run()

    def awaits_roll_call(self) -> bool:
        """Whether a runner may yet say that it holds files, as this steward has taken over."""
        if not self._takes_over or self._context.now >= self._began + self._context.silence:
            return False
        return any(job.started_at and job.runner not in self._answered for job in self._fleet.jobs.values())

    # Held files

    def _on_file_event(self, event: events.Event) -> None:
        holdings = self._context.holdings
        match event:
            case events.ReadersExpected():
                holdings.expect(event)
            case events.FilesClaimed():
                holdings.claim(event.step, event.names)
            case events.AllTasksAdded():
                holdings.on_all_added(event.step)
            case events.StepsReplanned():
                holdings.on_replanned(event.steps)
            case events.FilesAtHome():
                for name in event.names:
                    holdings.add(HOME, name)
            case events.OutputsCameHome() if self._steps[event.step].reading.parked:
                self._steps[event.step].place_again()
            case events.LostFilesGivenUp():
                step = self._steps[event.step]
                step.reading.parked = sorted(set(step.reading.parked).difference(event.tasks))
                step.fail(list(event.tasks), event.cause)

    def _place_readers_again(self) -> None:
        if self._context.holdings.has_changed:
            self._context.holdings.has_changed = False
            for step in self._steps.values():
                if step.reading.wanted:
                    step.place_again()

    # Steps

    def _open(self, step: StepTasks) -> None:
        # It starts level with the others, so that it has no claim to make up for the time before it opened.
        step.core_seconds = min((other.core_seconds for other in self._steps.values()), default=0.0)
        self._steps[step.name] = step
        step.ban_hosts_without_chirp()
        if snapshot := self._listings.snapshots.get(step.profile):
            step.hosts.on_snapshot(snapshot)
        for runner in self._fleet.runners.values():
            step.note_size(runner)
        if not step.places.uniform:
            step.reading.begin(step.ledger.held_tasks())
        for name in list(step.ledger.held):
            self._adopt(step, name)

    def _adopt(self, step: StepTasks, name: str) -> None:
        if name in self._fleet.gone:
            gone = Runner(name, RunnerState.GONE, self._context.now)
            share = Share(gone, step.ledger, step.policy.upstream, self._context.now)
            requeue_lost(step, share, Loss("its runner had gone"))
            return
        step.share_of(self._fleet.adopt(name))
        self._context.actions.append(CallRoll(name, "an earlier steward gave it tasks"))

    def _add(self, step: StepTasks, tasks: list[int]) -> None:
        now = self._context.now
        step.is_settled, step.has_new_tasks = False, True
        step.queue(tasks, first=False)
        self._assign_at = now
        if not step.profile.is_local:
            self._provision_at = min(self._provision_at, now + _GATHER_STEPS)
        elif not self._fleet.has_local_runner():
            self._provision_at = now

    def _close(self, step: StepTasks) -> None:
        del self._steps[step.name]
        if not (self._steps or self._dismissal.expected):
            self._provision_at = self._context.now
        step.reading.end_all()
        for share in step.shares.values():
            runner = share.runner
            del runner.shares[step.name]
            if runner.state is RunnerState.WAVE:
                self._fleet.remove(runner.job, "its step has ended")
                self._fleet.lose(runner, Loss("its step has ended"), "runner dismissed")
            else:
                self._context.actions.append(Close(step.name, runner.id, "the step has ended"))

    def _drain(self, hosts: frozenset[str]) -> None:
        self._context.hosts.draining = hosts
        for step in self._steps.values():
            for share in step.shares.values():
                if self._context.hosts.is_draining(share.runner.host) and share.runner.state is not RunnerState.WAVE:
                    step.take_back(share, len(share.held), "its host was being drained")

    # Runners

    def _on_report(self, event: events.RunnerReported) -> None:
        report, runner = event.report, self._fleet.hear(event.runner, event.report)
        if runner is None:
            return
        self._context.holdings.hear(runner.id, report, self._context.now)
        for key in report.cached:
            self._context.hosts.cached_on[key].add(runner.host)
        if report.cached:
            for step in self._steps.values():
                step.backlog.note_cached(runner.host, report.cached)
        for part in report.steps:
            if part.step in self._steps:
                self._on_step_report(self._steps[part.step], runner, part, event.skew)
            elif report.roll_call == self._epoch:
                self._context.actions.append(Close(part.step, runner.id, "the step isn't running"))
        if report.roll_call == self._epoch:
            self._answered.add(runner.id)
            self._on_roll_call(runner, {part.step: set(part.holding) for part in report.steps})
        if report.left is not None:
            self._fleet.on_farewell(runner, report)

    def _on_step_report(self, step: StepTasks, runner: Runner, part: StepReport, skew: float) -> None:
        share, now = step.share_of(runner), self._context.now
        if part.ready and not (share.is_ready or part.fault):
            step.fruitless.failed_hosts.clear()
        share.is_ready = part.ready
        share.running = {attempt: now - age for attempt, age in part.running}
        for attempt, _ in part.saved:
            share.saved_at[attempt] = now
            step.has_checkpoints = True
            step.fruitless.count = 0
        if made := [each for each in part.made if each[0] in share.held]:
            step.record({"is": "made", "runner": runner.id, "attempts": made}, "their outputs are being sent")
        if part.rows:
            on_rows(step, share, part.rows, skew)
        if part.returned is not None:
            reason, share.taking_back_for = share.taking_back_for or "its runner gave it back", ""
            step.release(share, part.returned, "moved", reason)
        if part.fault:
            step.ban(runner.host, part.fault)
            step.fruitless.add_failed_host(runner.host, part.fault, now)
            requeue_lost(step, share, Loss(part.fault))
            step.drop_share(runner)

    def _on_roll_call(self, runner: Runner, holding: dict[str, set[int]]) -> None:
        for name, share in list(runner.shares.items()):
            step, kept = self._steps[name], holding.get(name, set())
            inherited = [attempt for attempt in share.held if attempt < step.first_own_attempt]
            lost = [attempt for attempt in inherited if attempt not in kept]
            step.release(share, lost, "moved", "a steward died before its runner got it, or before its result was kept")
            if name not in holding and not share.was_opened:
                step.drop_share(runner)

    # Decisions

    def _decide(self) -> None:
        now, fleet = self._context.now, self._fleet
        active = [step for step in self._steps.values() if not step.is_settled]
        if is_time_to_check := now >= self._check_at:
            self._check_at = now + _CHECK_EVERY
            self._timeouts.check()
        for step in active:
            if is_time_to_check or step.has_new_tasks:
                step.has_new_tasks = False
                check_deadlines(step, fleet.runners.values())
                self._listings.ask_if_due(step)
        self._place_readers_again()
        if now >= self._assign_at + (0 if self._has_news else _WAIT_FOR_NEWS):
            self._has_news = False
            # A pass looks at every runner, so a large fleet gets it less often. Each has work in hand meanwhile.
            self._assign_at = now + min(0.5, max(0, len(fleet.runners) - 20) / 4000)
            Assignment(self._context, active, [runner for runner in fleet.runners.values() if runner.is_serving]).run()
            if now >= self._provision_at:
                self._provision_at = now + _PROVISION_EVERY
                if not self.awaits_roll_call():
                    self._dismissal.dismiss_idle_runners()
                self._provisioning.ask_for_jobs()
        self._context.actions += self._context.holdings.orders(now)
        for step in active:
            if not (step.backlog.size or step.ledger.held or step.reading.parked):
                step.is_settled = True
                self._context.actions.append(Settled(step.name, "every task has a result"))
