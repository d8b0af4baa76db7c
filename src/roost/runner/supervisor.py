"""A runner's main loop: orders in from the mail thread, turns out to workers, and results back."""

from __future__ import annotations

import math
import os
import select
import signal
import time
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from roost.protocol.config import LOCAL, WAVE, RunnerConfig
from roost.protocol.mailbox import Mailbox
from roost.protocol.orders import Bunch, Order, Stop
from roost.protocol.reports import Report
from roost.protocol.rows import EXTRA
from roost.runner.background import Callbacks
from roost.runner.host import processes
from roost.runner.host.allocation import Allocation, host_is_closing
from roost.runner.host.workspace import Workspaces
from roost.runner.ipc.tickets import Tickets
from roost.runner.mail.thread import MailThread, Note
from roost.runner.open_steps import OpenSteps
from roost.runner.serving.limits import Limits
from roost.runner.serving.served_step import ServedStep, StepState
from roost.runner.serving.worker_process import WorkerProcess
from roost.runner.spawner import Spawner, SpawnerLost
from roost.runner.supply.inputs import Fetcher

_WAVE_SECONDS = 600  # a wave brings nothing home until it ends
_HAND_ON_SECONDS = 5.0  # for a runner that has been told to stop; its job may be killed soon after
_GATHERING = 20  # milliseconds for which results may wait in workers' pipes, so that one waking does for many
_DOORBELL = 0  # a local runner's standard input, which its steward writes to after posting orders


class RunnerState(Enum):
    SERVING = auto()
    CLOSING = auto()  # it finishes the tasks under way, and starts no more
    LEAVING = auto()


class Farewell(NamedTuple):
    reason: str = ""  # for its last report; without one it sends none
    fault: str | None = None  # why no runner can work on its host
    complaint: str = ""  # for its job's error file, when the mail doesn't work


_TOLD_TO_STOP = Farewell("it was told to stop")
_STEWARD_GONE = Farewell("its steward has gone")


class Identity(NamedTuple):
    mode: str
    job: str
    config: RunnerConfig
    allocation: Allocation


class Supervisor:
    def __init__(
        self, identity: Identity, mailbox: Mailbox, spawner: Spawner, workspaces: Workspaces, fetcher: Fetcher
    ) -> None:
        self._mode, self._job, self._config, self._allocation = identity
        self._state = RunnerState.SERVING
        self._closing_reason = ""
        self._farewell = Farewell()
        self._fetcher = fetcher
        self._mailbox = mailbox
        self._callbacks = Callbacks()
        self._mail = MailThread(
            mailbox,
            self._config.timing,
            self._describe,
            on_orders=lambda orders: self._callbacks.add(partial(self._obey, orders)),
            on_cut_off=lambda why: self._callbacks.add(partial(self._leave, Farewell(complaint=why))),
        )
        self._mail.has_steward = self._mode != WAVE
        self._tickets = Tickets(f"{workspaces.main.folder}/tickets", self._config.timing.lease)
        self._steps = OpenSteps(
            self._allocation, workspaces, spawner, fetcher, self._mail, self._callbacks, self._tickets
        )
        self._files = self._steps.held.files
        self._limits = Limits(self._allocation.memory, self._tickets)
        self._has_had_tasks = False
        self._has_read: list[WorkerProcess] = []  # workers that gave results in this cycle
        self._began = self._checked_at = self._tidied_at = time.monotonic()

    def run(self) -> Farewell:
        """Work until it is time to go."""
        signal.set_wakeup_fd(self._callbacks.ringer, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._mail.start()
        try:
            self._steps.pool.start_spare()
            while self._state is not RunnerState.LEAVING:
                self._cycle()
            if self._farewell in (_TOLD_TO_STOP, _STEWARD_GONE) and self._steps.busy():
                self._let_tasks_save()
        except SpawnerLost:
            self._leave(Farewell("the process that starts its workers was killed"))
        except OSError as error:
            self._leave(Farewell("it can't work here", str(error)))
        finally:
            processes.kill_children()
        if self._farewell.reason:
            self._tickets.wanted = {}
            self._files.hand_on(math.inf if self._mode == WAVE else _HAND_ON_SECONDS)
            self._mail.say_farewell(Note(left=self._farewell.reason, fault=self._farewell.fault))
        return self._farewell

    def _on_signal(self, *_: object) -> None:
        """A second one changes nothing: a job that has been held may be removed too while its tasks are saving."""
        if not self._farewell.reason:
            self._leave(_TOLD_TO_STOP)

    def _let_tasks_save(self) -> None:
        """The site ends the job when its time to save is over. The steward may do so sooner."""
        from roost.runner.serving.stopping import StoppingTasks

        self._state, self._closing_reason = RunnerState.CLOSING, self._farewell.reason
        self._steps.give_back_all()
        tasks, timing = StoppingTasks(self._steps.busy()), self._config.timing
        deadline = time.monotonic() + (timing.saving if self._mode == LOCAL else timing.lifetime)
        tasks.hurry_if(lambda: self._farewell == _STEWARD_GONE or self._mailbox.is_cancelled())
        while tasks.wait(100) and self._state is RunnerState.CLOSING and time.monotonic() < deadline:
            self._callbacks.run()
            self._check_tasks()
            self._tickets.refuse_waiting("its runner is leaving")
        self._mail.report_now()  # with the last checkpoints

    def _cycle(self) -> None:
        handlers = self._handlers()
        events = select.poll()
        for descriptor in handlers:
            events.register(descriptor, select.POLLIN)
        self._gather_results(events)
        for worker in self._steps.pool.step_of:
            events.register(worker.child.replies, select.POLLIN)
            handlers[worker.child.replies] = partial(self._on_worker, worker)
        busy = self._steps.busy()
        for step in busy:
            if step.queue.overflowing:
                events.register(step.queue.fifo, select.POLLOUT)
                handlers[step.queue.fifo] = partial(_feed, step)
        for descriptor, _ in events.poll(100 if busy else 1000):
            if self._state is RunnerState.LEAVING:
                return  # whatever a task reports after a signal may be cut short
            handlers[descriptor]()
        self._callbacks.run()
        if self._state is not RunnerState.LEAVING:
            self._steps.start_tasks()
            self._keep_watch(time.monotonic())
            self._mail.hungry = bool(self._tickets.wanted) or all(step.is_hungry for step in self._steps)

    def _gather_results(self, other_events: select.poll) -> None:
        """While workers are going through quick tasks, let them be until a turn ends or something else happens."""
        workers, self._has_read = self._has_read, []
        if any(worker.share for worker in workers) and not any(worker.is_filling_pipe for worker in workers):
            self._steps.pool.contention.wait_for_ring(other_events, _GATHERING)

    def _handlers(self) -> dict[int, Callable[[], object]]:
        """What to do when each descriptor turns readable, other than workers'."""
        handlers: dict[int, Callable[[], object]] = {}
        for step in self._steps:
            if step.setup and step.state is StepState.SETTING_UP:
                handlers[step.setup.replies] = partial(self._steps.on_setup_ended, step)
        handlers[self._callbacks.bell] = partial(os.read, self._callbacks.bell, 4096)
        handlers[self._tickets.bell] = self._on_ticket_bell
        if self._mode == LOCAL:
            handlers[_DOORBELL] = self._on_doorbell
        return handlers

    def _describe(self) -> Report:
        """Called in the mail thread."""
        return Report(
            self._config.session,
            self._job,
            self._allocation.host,
            self._allocation.resources(),
            clock=time.time(),
            stamp=time.monotonic(),
            closing=bool(self._closing_reason),
            relay=self._fetcher.address,
            site=self._allocation.site,
            files=self._files.take_news(),
            held_in=self._files.folders,
            free_disk=self._files.free_disk(),
        )

    def _on_doorbell(self) -> None:
        try:
            is_open = bool(os.read(_DOORBELL, 4096))
        except ConnectionError:
            is_open = False
        if is_open:
            self._mail.look_for_orders()
        else:
            self._leave(_STEWARD_GONE)

    def _on_ticket_bell(self) -> None:
        os.read(self._tickets.bell, 4096)
        self._tend_tickets()

    def _on_worker(self, worker: WorkerProcess) -> None:
        pool = self._steps.pool
        if worker not in pool.step_of:  # it has been ended since the poll
            return
        step = pool.step_of[worker]
        if step is None:
            pool.read(worker)
            return
        with self._steps.guard(step):
            results = pool.read(worker)
            altered = [extra for row, _ in results if (extra := row[EXTRA]) and extra.pop("altered", False)]
            if altered:
                self._close("a cached input was altered")  # the next runner verifies its cache afresh
            if results:
                self._has_read.append(worker)
                self._steps.send_results(step, results)

    def _obey(self, orders: list[Order]) -> None:
        for order in orders:
            if isinstance(order, Stop):
                self._leave(Farewell())
            else:
                self._steps.obey(order)
            if isinstance(order, Bunch):
                self._has_had_tasks = True
                if self._state is RunnerState.CLOSING:
                    self._steps.give_back_all()
        self._steps.held.ask_for_absent()

    def _close(self, reason: str) -> None:
        if self._state is RunnerState.SERVING:
            self._state, self._closing_reason = RunnerState.CLOSING, reason
            self._steps.give_back_all()

    def _leave(self, farewell: Farewell) -> None:
        """Also called by signal handlers."""
        if self._state is not RunnerState.LEAVING:
            self._state, self._farewell = RunnerState.LEAVING, farewell

    def _keep_watch(self, now: float) -> None:
        if now > self._checked_at + 0.09:
            self._checked_at = now
            self._check_tasks()
        if now > self._tidied_at + 1:
            self._tidied_at = now
            self._steps.send_live_logs()
            self._steps.pool.end_surplus()
            if self._mode != LOCAL and self._has_expired(now):
                self._close("its time was up")
            elif self._mode != LOCAL and host_is_closing(self._allocation):
                self._close("its host is being drained")
        if not self._steps.busy():
            if self._mode == WAVE and self._has_had_tasks:
                self._leave(Farewell("its wave is done"))
            elif self._state is RunnerState.CLOSING and not self._files.paths:  # else the steward moves them first
                self._leave(Farewell(self._closing_reason))

    def _check_tasks(self) -> None:
        self._tend_tickets()
        self._limits.check(self._steps.busy())
        if any(step.checkpoints and step.checkpoints.has_news() for step in self._steps):
            self._mail.report_now()

    def _has_expired(self, now: float) -> bool:
        lifetime = _WAVE_SECONDS if self._mode == WAVE else self._config.timing.lifetime
        if now < self._began + lifetime:
            return False
        # A runner that is slow to get going must still do something, or the next would fare no better.
        busy = self._steps.busy()
        return not busy or any(step.running() for step in busy)

    def _tend_tickets(self) -> None:
        must_ask = self._tickets.scan()
        if self._mode == WAVE:
            self._tickets.refuse_waiting("turnstiles need Chirp, which this pool has switched off")
        elif must_ask:
            self._mail.hungry = True
            self._mail.report_now()


def _feed(step: ServedStep) -> None:
    if step.state is not StepState.CLOSED:
        step.queue.feed()
