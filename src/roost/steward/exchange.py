"""Turning runners' mail into the scheduler's events, and its actions into their mail."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from roost.common.manifest import blobs_in, entries_from
from roost.files import write_json
from roost.protocol import orders
from roost.protocol.envelope import Damaged
from roost.protocol.reports import Report, StepReport
from roost.scheduler import actions, events
from roost.steward.mail.chain import Chains, Link
from roost.steward.mail.held_mail import HeldMail
from roost.steward.mail.mailboxes import Mailboxes
from roost.steward.mail.validate import read_report
from roost.steward.task_step import TaskStep
from roost.steward.turnstiles import Turnstiles


class Exchange:
    """`job_of` gives None for a runner that has gone. `on_error` is told when one step's files can't be written."""

    def __init__(
        self,
        mailboxes: Mailboxes,
        session: str,
        steps: Mapping[str, TaskStep],
        turnstiles: Turnstiles,
        job_of: Callable[[str], str | None],
        on_error: Callable[[TaskStep, OSError], None],
        held: HeldMail,
    ) -> None:
        self._mailboxes = mailboxes
        self._session = session
        self._steps = steps
        self._turnstiles = turnstiles
        self._job_of = job_of
        self._on_error = on_error
        self._held = held
        self._chains = Chains(mailboxes.folder / "chains")
        self._outgoing: defaultdict[str, list[orders.Order]] = defaultdict(list)

    # Incoming

    def incoming(self) -> Iterator[events.Event]:
        """Each event must be handled before the next is asked for."""
        for runner, data in self._mailboxes.unread():
            try:
                report, bodies = read_report(data)
            except Damaged as error:
                yield events.MessageDamaged(runner, f"a message from it was damaged: {error}")
                continue
            if report.session != self._session:
                self.post(runner, orders.Stop("it belongs to another session"))
                continue
            parts = [self._take_in(runner, part, body) for part, body in zip(report.steps, bodies, strict=True)]
            skew = round(time.time() - report.clock, 3)
            yield events.RunnerReported(runner, report._replace(steps=parts), skew)
            self._note_the_rest(runner, report)

    def _take_in(self, runner: str, part: StepReport, body: memoryview) -> StepReport:
        rows = []
        if (step := self._steps.get(part.step)) and (part.rows or part.pieces):
            try:
                rows = step.intake.rows_of(runner, part, body)
            except OSError as error:
                self._on_error(step, error)
        return part._replace(rows=rows)

    def _note_the_rest(self, runner: str, report: Report) -> None:
        """What a report says that is no concern of the scheduler's."""
        is_live = self._job_of(runner) is not None
        if is_live or not any(part.tickets for part in report.steps):
            self._turnstiles.hear(runner, report)
        if report.relay and is_live:
            self._held.hear(runner, report)
        for part in report.steps:
            if step := self._steps.get(part.step):
                step.traffic.hear(runner, part)
                if part.live and (task := step.ledger.held.get(runner, {}).get(part.live[0])) is not None:
                    write_json(step.layout.follow / f"{task}.json", part.live)

    # Outgoing

    def post(self, runner: str, order: orders.Order) -> None:
        self._outgoing[runner].append(order)

    def post_action(self, action: actions.Action) -> None:
        """One that isn't for a runner is passed over, as is one for a step that has failed since."""
        match action:
            case actions.Open() if action.step in self._steps:
                self.post(action.runner, self._opening(action))
            case actions.Assign() if action.step in self._steps:
                self.post(action.runner, self._steps[action.step].bunch(action))
            case actions.TakeBack():
                self.post(action.runner, orders.TakeBack(action.step, action.tasks))
            case actions.Hurry():
                self.post(action.runner, orders.Hurry(action.step, action.is_hurried))
            case actions.Close():
                self.post(action.runner, orders.CloseStep(action.step))
            case actions.FetchFiles() | actions.SendHome() | actions.DropFiles():
                if order := self._held.order_for(action):
                    self.post(action.runner, order)
            case actions.CallRoll():
                self.post(action.runner, orders.RollCall(self._mailboxes.epoch))
            case actions.Dismiss():
                self.post(action.runner, orders.Stop(action.reason))

    def send(self) -> list[str]:
        """All that has been posted, in one message for each runner. Returns those runners."""
        for runner, grants in self._turnstiles.answers():
            self.post(runner, grants)
        outgoing, self._outgoing = self._outgoing, defaultdict(list)
        for runner, posted in outgoing.items():
            self._mailboxes.send(runner, posted)
        return list(outgoing)

    def pack_wave(self, wave: actions.Assign) -> None:
        step = self._steps[wave.step]
        bunch = step.bunch(wave)
        entries = [
            *step.plan.inputs,
            *step.plan.software.files,
            *(entry for each in bunch.input_sets for entry in entries_from(each)),
        ]
        blobs = [step.node.run.layout.blobs / name for name in blobs_in(entries)]
        saved = [details["checkpoint"] for details in bunch.details if details and "checkpoint" in details]
        blobs += [Path(folder, name) for folder, names in saved for name in names]
        fetching, parts = self._held.for_wave(bunch)
        self._mailboxes.pack_wave(wave.runner, [orders.OpenStep(step.config, 0), bunch, *fetching], blobs + parts)

    def ask_for_followed_logs(self, step: TaskStep) -> None:
        """`roost logs --follow` leaves a file named after its task."""
        wanted = {int(name) for name in os.listdir(step.layout.follow) if name.isdigit()}
        if not wanted:
            return
        for runner, held in step.ledger.held.items():
            for attempt, task in held.items():
                if task in wanted:
                    self.post(runner, orders.Follow(step.name, attempt))
                    (step.layout.follow / str(task)).unlink(missing_ok=True)

    def _opening(self, action: actions.Open) -> orders.OpenStep:
        config, peers = self._steps[action.step].config, []
        report = self._held.reports.get(action.runner)
        if config["relays"] and report and report.relay:
            link = Link(action.step, action.runner, report.host, report.relay, report.site)
            software = "".join(each["digest"] for each in (config["software"], config["container"]) if each)
            peers = self._chains.join_with_software(link, software, self._job_of)
        return orders.OpenStep(config, action.slots, peers)
