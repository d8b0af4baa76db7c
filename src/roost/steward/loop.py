"""The steward's loop: it tells the scheduler what has happened, and carries out the actions that come back."""

from collections import defaultdict
from collections.abc import Callable

from roost.errors import Interrupted
from roost.plan.run import Run
from roost.protocol.orders import RollCall
from roost.scheduler import actions, events
from roost.scheduler.model import JobState
from roost.scheduler.scheduler import Scheduler
from roost.steward.background import Background
from roost.steward.exchange import Exchange
from roost.steward.mail.held_mail import HeldMail
from roost.steward.mail.mailboxes import Mailboxes
from roost.steward.mail.orders import timing
from roost.steward.policy import job_settings
from roost.steward.pool_calls import PoolCalls
from roost.steward.session import Session
from roost.steward.statuses import Statuses
from roost.steward.steps import Steps
from roost.steward.task_step import Phase, TaskStep
from roost.steward.turnstiles import Turnstiles
from roost.store.intermediates import names_at_home
from roost.store.records import Record

_LOOK_EVERY = 0.5  # at the files through which users steer a run
_LAST_WORDS = 5.0  # how long mail may be read before a job's end is acted on


class Loop:
    def __init__(
        self, run: Run, session: Session, mailboxes: Mailboxes, background: Background, check_folder: Callable[[], None]
    ) -> None:
        times = timing()
        self._layout = run.layout
        self._check_folder = check_folder
        self._session = session
        self._mailboxes = mailboxes
        self._background = background
        self._is_taking_over = mailboxes.take_over(times.heartbeat)
        self._scheduler = Scheduler(background.now(), times.runner_silence, mailboxes.epoch, self._is_taking_over)
        self._actions: list[actions.Action] = []
        self._job_news: list[events.JobsChanged] = []
        self._is_undecided = False  # whether there has been an event since the last decision
        self._pools = [PoolCalls(pool, background, self._tell) for pool in (session.local, session.remote) if pool]
        self._draining: frozenset[str] = frozenset()
        self._look_at = self._mail_at = background.now()
        self.turnstiles = Turnstiles(run.layout.turnstiles, times.lease, self._turnstiles_of, background.time_of_day)
        self._statuses = Statuses(self._scheduler, self.turnstiles, background.now)
        self.steps = Steps(run, session, background, self._tell, self._statuses.keep_totals)
        self._exchange = Exchange(
            mailboxes,
            session.id,
            self.steps.open,
            self.turnstiles,
            self._scheduler.job_of,
            self._fail,
            HeldMail(run.top.intermediates),
        )
        self._remaking = None
        if any(step.sources or step.intermediates or step.experiment for step in run.steps):
            from roost.steward.remaking import Remaking

            self._remaking = Remaking(run.layout, session, self.steps, self._scheduler, self._tell)
        self._tell(events.FilesAtHome(names_at_home(run.top.intermediates, run.context.on_pool)))
        self._tell(events.StepsExpected(self.steps.order.expected_profiles()))
        if self._is_taking_over:
            session.history.add("steward restarted", "the last one died or was stopped")
        for runner in mailboxes.runners():
            self._exchange.post(runner, RollCall(mailboxes.epoch))

    def run(self) -> None:
        """Until every step has ended. Raises Interrupted if it is told to stop first."""
        while True:
            self._turn()
            if self.steps.order.is_over:
                return
            if self._session.stop.is_set():
                raise Interrupted
            descriptors = [descriptor for calls in self._pools for descriptor in calls.pool.descriptors()]
            self._background.wait(self._pause(), descriptors)

    def _pause(self) -> float:
        """Only runners on a pool have no way to wake the loop. Their next message is likeliest soon after the last."""
        quiet_for = self._background.now() - self._mail_at
        if self._is_undecided and self._may_decide():
            return 0
        if self._session.remote:
            return min(0.1, 0.005 + quiet_for / 20)
        return 0.1 if quiet_for < 2 else 0.25

    def _turn(self) -> None:
        now = self._background.now()
        self._tell(events.TimePassed(now))
        if now >= self._look_at:
            self._look_at = now + _LOOK_EVERY
            self._look_around()
        self._background.handle_finished()
        self.steps.start_ready()
        for calls in self._pools:
            calls.ask_for_news()
        # Mail waits for the steps that were running under the last steward, or their rows would have to be made again.
        if self._is_taking_over and not self.steps.are_being_opened:
            self._is_taking_over = False
        if self._may_decide():
            self._read_mail_and_news()
            if self._remaking:
                self._remaking.readers.look()
            self._tell(events.DecisionDue())
            self._is_undecided = False
            self._carry_out()
            self._statuses.write(self.steps.open.values())
            if self._remaking and not self._scheduler.awaits_roll_call():
                self._remaking.look(now)
        self._session.history.write()

    def _may_decide(self) -> bool:
        return not self._is_taking_over and all(calls.has_answered for calls in self._pools)

    def _tell(self, event: events.Event) -> None:
        self._is_undecided = True
        if isinstance(event, events.JobsChanged):
            self._job_news.append(event)
        else:
            self._actions += self._scheduler.handle(event)

    def _look_around(self) -> None:
        self._check_folder()
        draining = self._layout.draining()
        if draining != self._draining:
            self._draining = draining
            self._tell(events.DrainChanged(draining))
        for step in self.steps.open.values():
            if step.phase is Phase.RUNNING and step.ledger.held:
                self._exchange.ask_for_followed_logs(step)

    def _read_mail_and_news(self) -> None:
        """A job's last messages are read before its end is acted on."""
        news, self._job_news = self._job_news, []
        has_ended = any(job.state in (JobState.GONE, JobState.HELD) for event in news for job in event.jobs)
        deadline = self._background.now() + _LAST_WORDS
        while True:
            for event in self._exchange.incoming():
                self._mail_at = self._background.now()
                self._tell(event)
            if not has_ended or self._background.now() > deadline:
                break
            self._carry_out()
            if self._mailboxes.is_empty():
                break
        for event in news:
            self._actions += self._scheduler.handle(event)

    def _carry_out(self) -> None:
        """Records reach the journal before their messages are deleted, and before any action that depends on them."""
        self._write_records()
        self._mailboxes.discard_read()
        todo, self._actions = self._actions, []
        for action in todo:
            self._exchange.post_action(action)
        for runner in self._exchange.send():
            self._mail_at = self._background.now()
            self._notify(self._scheduler.job_of(runner))
        removed = [action.job for action in todo if isinstance(action, actions.Remove)]
        for calls in self._pools:
            if own := [job for job in removed if calls.pool.owns(job)]:
                calls.remove(own)
        for action in todo:
            self._perform(action)

    def _write_records(self) -> None:
        records: defaultdict[TaskStep, list[Record]] = defaultdict(list)
        for action in self._actions:
            if isinstance(action, actions.Write) and action.step in self.steps.open:
                records[self.steps.open[action.step]].append(action.record)
        self._actions = [action for action in self._actions if not isinstance(action, actions.Write)]
        for step, written in records.items():
            try:
                step.write(written)
                if not self._scheduler.has_used_waves(step.name):  # each batch would cost a negotiation
                    self.steps.pass_rows_on(step)
            except OSError as error:
                self._fail(step, error)

    def _perform(self, action: actions.Action) -> None:
        step = self.steps.open.get(getattr(action, "step", ""))
        match action:
            case actions.Dismiss():
                self._notify(action.job)
            case actions.Submit() if step:
                if action.wave:
                    self._exchange.pack_wave(action.wave)
                self._calls_for(step).submit(action, job_settings(step.node.run, step.node.step))
            case actions.Submit():
                self._tell(events.JobsSubmitted(action, []))
            case actions.ListHosts() if step:
                self._calls_for(step).list_hosts(action, job_settings(step.node.run, step.node.step))
            case actions.ListHosts():
                self._tell(events.HostsListed(action.profile, None, "its step has ended"))
            case actions.Settled() if step:
                self.steps.on_settled(action.step)
            case actions.Note() if step and action.tasks:
                return self._session.history.add_tasks(action, step.ledger)
        self._session.history.add_action(action)

    def _notify(self, job: str | None) -> None:
        if job:
            self._session.local.notify(job)

    def _calls_for(self, step: TaskStep) -> PoolCalls:
        pool = self._session.pool_for(step.policy.profile)
        return next(calls for calls in self._pools if calls.pool is pool)

    def _turnstiles_of(self, name: str) -> dict[str, int]:
        return self.steps.open[name].node.run.turnstiles if name in self.steps.open else {}

    def _fail(self, step: TaskStep, error: OSError) -> None:
        self.steps.fail(step.node, error)
