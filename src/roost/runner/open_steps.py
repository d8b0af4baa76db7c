"""The steps that a runner serves, from their opening to their closing or their fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from roost.common.manifest import blobs_in, entries_from
from roost.common.redaction import Redactor
from roost.protocol.orders import (
    Bunch,
    CloseStep,
    DropFiles,
    FetchFiles,
    Follow,
    Grants,
    Hurry,
    OpenStep,
    Order,
    RollCall,
    SendHome,
    TakeBack,
)
from roost.protocol.reports import StepReport
from roost.protocol.rows import Result
from roost.runner.background import Callbacks
from roost.runner.held_supply import HeldSupply, TaskCalls
from roost.runner.host.allocation import Allocation
from roost.runner.host.job_folders import JobFolders
from roost.runner.host.workspace import Workspaces
from roost.runner.ipc.commands import QueuedTask, read_frame
from roost.runner.ipc.tickets import Tickets
from roost.runner.mail.thread import MailThread, Note
from roost.runner.preparation import mark_fetched, preparation, why_it_died
from roost.runner.serving.environment import StepFault
from roost.runner.serving.served_step import ServedStep, StepState
from roost.runner.serving.worker_pool import WorkerPool
from roost.runner.spawner import Spawner
from roost.runner.supply.inputs import Done, Fetcher


class OpenSteps:
    def __init__(
        self,
        allocation: Allocation,
        workspaces: Workspaces,
        spawner: Spawner,
        fetcher: Fetcher,
        mail: MailThread,
        callbacks: Callbacks,
        tickets: Tickets,
    ) -> None:
        self.by_name: dict[str, ServedStep] = {}
        self.faults: dict[str, str] = {}  # of the steps that had to be closed, until the steward closes them too
        self._tickets = tickets
        self.pool = WorkerPool(spawner, allocation, workspaces)
        self._allocation = allocation
        self._workspaces = workspaces
        self._spawner = spawner
        self._fetcher = fetcher
        self._mail = mail
        self._callbacks = callbacks
        calls = TaskCalls(
            self._fetch_own_inputs, self._give_back_unfetched, self._fail, mail.report_now, mail.report_soon
        )
        self.held = HeldSupply(fetcher, callbacks, workspaces.main.held, calls)
        self._job_folders = JobFolders(allocation.sandbox, workspaces.main.home, f"{workspaces.main.folder}/not-litter")

    def __iter__(self) -> Iterator[ServedStep]:
        return iter(list(self.by_name.values()))

    def busy(self) -> list[ServedStep]:
        return [step for step in self.by_name.values() if step.unfinished]

    def obey(self, order: Order) -> None:
        if isinstance(order, OpenStep):
            self._open(order)
        elif isinstance(order, Bunch):
            self._add_tasks(order)
        elif isinstance(order, TakeBack):
            self._give_back(order.step, order.tasks)
        elif isinstance(order, CloseStep):
            self._close(order.step)
        elif isinstance(order, RollCall):
            self._answer_roll_call(order.epoch)
        elif isinstance(order, (FetchFiles, SendHome, DropFiles)):
            self.held.obey(order)
        elif isinstance(order, Grants):
            self._tickets.pass_on(order.granted, order.refused, order.stamp)
        elif isinstance(order, Hurry) and order.step in self.by_name:
            self.by_name[order.step].is_hurried = order.is_hurried
        elif isinstance(order, Follow) and order.step in self.by_name:
            self.by_name[order.step].followed.setdefault(order.attempt, [])

    def give_back_all(self) -> None:
        reports = [StepReport(step.name, returned=step.give_back(len(step.unfinished))) for step in self.busy()]
        self._mail.send(Note(reports))

    def send_live_logs(self) -> None:
        for step in self.busy():
            for live in step.new_live_logs():
                self._mail.send(Note([StepReport(step.name, live=live)]))

    def start_tasks(self) -> None:
        for step in self.pool.steps_to_start(self.by_name):
            with self.guard(step):
                self.pool.start_task(step)

    def send_results(self, step: ServedStep, results: list[Result]) -> None:
        made = self.held.take_in(step, results)
        if self._mail.has_steward:
            step.outbox.made.extend(made)
        is_urgent = step.finish(results)
        # A stream's later steps are always about to run dry, and a report for every few tasks would swamp the steward.
        has_other_work = any(other.has_backlog for other in self.by_name.values() if other is not step)
        self._mail.send_results(step.outbox, results, is_urgent and not has_other_work)

    def on_setup_ended(self, step: ServedStep) -> None:
        if step.setup is None or step.state is StepState.CLOSED:
            return
        with self.guard(step):
            try:
                problem = read_frame(step.setup.replies)
            except EOFError:
                problem = why_it_died(step)
            if problem:
                raise StepFault(problem.decode(errors="replace"))
            self._prepare_further(step)

    @contextmanager
    def guard(self, step: ServedStep) -> Iterator[None]:
        """What goes wrong for one step closes only that step. The results that it has so far are still sent."""
        try:
            yield
        except (StepFault, OSError) as error:
            self._fail(step, error)

    def _open(self, order: OpenStep) -> None:
        name = order.config["step"]
        if name in self.by_name:  # it keeps its peers, as a second steward's could close a circle
            self.by_name[name].slots = order.slots
            return self._mail.report_now()
        if name in self.faults:
            return self._mail.send(Note([self._absent(name)]))
        if order.config["setup"] or order.config["scratch_dir"] or order.config["cache_dir"]:
            self._job_folders.begin_preparing(name)
        try:
            step = ServedStep(order, self._allocation, self._workspaces, self._fetcher, self._tickets)
        except OSError as error:
            self._job_folders.end_preparing(name)
            self.faults[name] = Redactor(order.config["secrets"].values()).text(str(error))
            return self._mail.send(Note([self._absent(name)]))
        self.by_name[name] = step
        self._job_folders.add_home(step.workspace.home)
        self.held.files.use_folder(step.workspace.held)
        if step.checkpoints:
            step.checkpoints.is_sending = self._mail.has_steward
        self._mail.add_outbox(step.outbox, self._fetcher.advertise())
        go_on = partial(self._set_up, step)
        if (software := order.config["software"]) and not software["path"]:  # it is unpacked as it arrives
            with self.guard(step):
                go_on()
            go_on = partial(mark_fetched, step)
        step.inputs.hold_common(step.folder, self._when_fetched(step, go_on))

    def _close(self, name: str) -> None:
        if name in self.by_name:
            self._shut(self.by_name[name])
        self.faults.pop(name, None)
        self._mail.discard_outbox(name)

    def _add_tasks(self, bunch: Bunch) -> None:
        step = self.by_name.get(bunch.step)
        if step is None:
            attempts = None if bunch.step in self.faults else list(range(bunch.first, bunch.first + len(bunch.points)))
            return self._mail.send(Note([self._absent(bunch.step)._replace(returned=attempts)]))
        with self.guard(step):
            self.held.admit(step, step.accept(bunch))

    def _fetch_own_inputs(self, step: ServedStep, tasks: Sequence[QueuedTask]) -> None:
        ready = []
        for task in tasks:
            attempt, _, details = task
            manifest = details.get("inputs", ()) if details else ()
            if step.inputs.at_hand or not blobs_in(entries_from(manifest)):
                ready.append(step.unfetched.pop(attempt))
                continue
            is_wanted = partial(step.unfetched.__contains__, attempt)
            step.inputs.hold_own(manifest, is_wanted, self._when_fetched(step, partial(_on_own_inputs, step, task)))
        if ready:
            with self.guard(step):
                step.enqueue(ready)

    def _give_back_unfetched(self, step: ServedStep, attempts: list[int]) -> None:
        step.give_back_unfetched(attempts)
        self._mail.send(Note([StepReport(step.name, returned=attempts)]))

    def _give_back(self, name: str, count: int) -> None:
        step = self.by_name.get(name)
        report = StepReport(name, returned=step.give_back(count)) if step else self._absent(name)._replace(returned=[])
        self._mail.send(Note([report]))

    def _answer_roll_call(self, epoch: int) -> None:
        self.held.answer_roll_call()
        reports = [
            StepReport(step.name, ready=False, holding=[*step.unfinished, *step.outbox.unsent()]) for step in self
        ]
        self._mail.send(Note(reports, self._fetcher.advertise(everything=True), epoch))

    def _fail(self, step: ServedStep, error: Exception) -> None:
        if step.state is not StepState.CLOSED:
            self._shut(step)
            self.faults[step.name] = step.outbox.fault = step.redactor.text(str(error))
            self._mail.report_now()

    def _absent(self, name: str) -> StepReport:
        """The answer to an order for a step that isn't open."""
        return StepReport(name, ready=False, fault=self.faults.get(name))

    def _when_fetched(self, step: ServedStep, go_on: Callable[[], None]) -> Done:
        def in_the_loop(error: OSError | None) -> None:
            if step.state is not StepState.CLOSED:
                with self.guard(step):
                    if error:
                        raise error
                    go_on()

        return lambda error: self._callbacks.add(partial(in_the_loop, error))

    def _set_up(self, step: ServedStep) -> None:
        step.preparation = preparation(step, self._workspaces.main)
        self._prepare_further(step)

    def _prepare_further(self, step: ServedStep) -> None:
        """The last process stays, for the sake of what a `setup` has left running."""
        last, command = step.setup, next(step.preparation, None)
        if command is None:
            self._job_folders.end_preparing(step.name)
            step.become_ready(self._job_folders)
            return self._mail.report_now()
        step.setup = self._spawner.start(command, step.environment.entry(step.container_log))
        step.state = StepState.SETTING_UP
        if last:
            self._spawner.end(last)

    def _shut(self, step: ServedStep) -> None:
        del self.by_name[step.name]
        self.pool.release(step)
        if step.setup:
            self._spawner.end(step.setup)
        step.close()
        self._job_folders.end_preparing(step.name)


def _on_own_inputs(step: ServedStep, task: QueuedTask) -> None:
    attempt, _, details = task
    if step.unfetched.pop(attempt, None):
        step.enqueue([task])
    elif details:  # it was given back meanwhile
        step.inputs.release(details.get("inputs", ()))
