"""The thin loop around the core: it turns mail and the pool's news into events, and carries out the actions."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from roost.common.manifest import blobs_in
from roost.errors import Interrupted
from roost.files import read_json, write_json
from roost.humanize import counted
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.protocol.messages import NO_CHIRP, Damaged, Message
from roost.protocol.rows import has_failed
from roost.steward.core import model
from roost.steward.core.core import Core
from roost.steward.leaders import Leaders
from roost.steward.mail.briefs import Briefs, config_of, host_folders, timing
from roost.steward.mail.chain import Chain
from roost.steward.mail.intake import Intake
from roost.steward.mail.letters import read_letter
from roost.steward.mail.office import PostOffice
from roost.steward.pools import Pool, Refused
from roost.steward.progress import Progress, Traffic
from roost.steward.turnstiles import Turnstiles
from roost.store.journal import Journal

_CENSUS_WHEN_WAITING, _CENSUS_OTHERWISE = 5.0, 60.0


class Loop:
    def __init__(
        self, run: Run, plan: Plan, journal: Journal, pool: Pool, progress: Progress, leaders: Leaders | None, lock: int
    ) -> None:
        step, times = plan.step, timing()
        self.run = run
        self.plan = plan
        self.journal = journal
        self.pool = pool
        self.progress = progress
        self.leaders = leaders
        self.layout = run.layout.step(step.name)
        self.briefs = Briefs(plan, journal.ledger)
        self.chain = Chain(self.layout.chain)
        self.intake = Intake(self.layout, journal, leaders.wants_outputs if leaders else None)
        self.office = PostOffice(self.layout, journal.ledger.epoch)
        self.turnstiles = Turnstiles(run.top.turnstiles, run.turnstiles, times.lease)
        config = self.office.open(config_of(run, plan, journal.ledger.session, not pool.is_local), times.heartbeat)
        policy = model.Policy(
            retries=step.retries,
            memory=step.memory,
            max_runners=step.max_runners,
            host_wait=0 if pool.is_local else step.host_wait,
            silence=times.runner_silence,
            keep_warm=bool(step.rounds),
            relays=bool(config["pem"]),
        )
        self.core = Core(journal.ledger, policy, self.briefs, time.monotonic())
        self.core.waves.are_needed = journal.ledger.notes.get("waves") == run.id
        self.is_stand_in = False  # if so, it leaves all trouble to the next steward, which couldn't inherit its doubts
        self.held_back = 0  # tasks that --limit leaves out
        self._traffic = Traffic(progress.facts)
        self._pool_trouble = ""
        self._census_at = self._looked_at = -_CENSUS_OTHERWISE
        self._mail_at = time.monotonic()
        if leaders:
            self.briefs.winners = leaders.recalled
        pool.open(config, lock)
        if folders := [[not pool.is_local, *pair] for pair in host_folders(run, step).items() if pair[1]]:
            known = read_json(self.layout.host_folders) or []  # for `roost clean`, whatever the file says by then
            write_json(self.layout.host_folders, known + [each for each in folders if each not in known])
        for runner in {*self.office.runners(), *journal.ledger.held}:
            self.office.send(runner, {"roll_call": journal.ledger.epoch})

    def settle(self, tasks: Iterable[int], stop: threading.Event) -> None:
        """Run these tasks, and those that runners already hold, until each has a result."""
        self.core.add(tasks)
        self._mail_at = time.monotonic()
        while True:
            self.turn()
            if not self.core.board.unfinished:
                return
            if stop.is_set():
                raise Interrupted
            self.pool.wait(time.monotonic() - self._mail_at)

    def turn(self) -> None:
        now = time.monotonic()
        self.core.on_time(now)
        self._look_around(now)
        jobs = self._news_of_jobs()  # before the mail, so that a job's last words are read before its end is acted on
        self._read_mail()
        while (
            any(job.state in (model.GONE, model.HELD) for job in jobs)
            and not self.office.is_empty()
            and time.monotonic() < now + 5
        ):
            self._carry_out(self.core.written())
            self._read_mail()
        self.core.on_jobs(jobs)
        self._carry_out(self.core.decide())
        for runner, answer in self.turnstiles.answers():
            self._send(runner, answer)
        if self.progress.is_due():
            self.report_progress()

    def close(self) -> None:
        self.office.close()
        self.pool.close()
        for runner in self.core.fleet.runners:
            self.turnstiles.hear(runner, {}, 0)
        self.turnstiles.answers()

    def _look_around(self, now: float) -> None:
        self.core.fleet.contended = self.pool.is_contended()
        if now < self._looked_at + 0.5:
            return
        self._looked_at = now
        demand, hosts = self.core.backlog.demand, self.core.hosts
        seated = {runner.host for runner in self.core.fleet.runners.values()}
        waiting = any(hosts.find(ask.host) not in seated if ask.host else not hosts.usable for ask in demand)
        waiting |= self.core.waves.are_needed  # which are only as alive as their hosts
        if now > self._census_at + (_CENSUS_WHEN_WAITING if waiting or self._pool_trouble else _CENSUS_OTHERWISE):
            self._census_at = now
            try:
                self.core.on_census(self.pool.census())
                self._pool_trouble = ""
            except Refused as error:
                self._pool_trouble = f"the pool can't be asked for its hosts: {error}"
                if hosts.census is None:
                    self.core.on_census(model.Census({}, {}))  # jobs may start all the same
        drains = self.run.top.drains
        self.core.on_draining(frozenset(os.listdir(drains) if drains.exists() else ()))
        for name in os.listdir(self.layout.follow):
            if name.isdigit():
                self._follow(int(name))

    def _follow(self, task: int) -> None:
        for runner, held in self.journal.ledger.held.items():
            for attempt in [attempt for attempt, each in held.items() if each == task]:
                self._send(runner, {"follow": attempt})
                (self.layout.follow / str(task)).unlink(missing_ok=True)

    def _news_of_jobs(self) -> list[model.Job]:
        jobs = [] if self.is_stand_in else list(self.pool.jobs())
        if any(job.fault and job.cause == NO_CHIRP for job in jobs) and not self.core.waves.are_needed:
            self.core.waves.are_needed = True
            self.journal.commit({"is": "note", "notes": {"waves": self.run.id}})
        return [job._replace(fault=False, host="") if job.cause == NO_CHIRP else job for job in jobs]

    def _read_mail(self) -> None:
        for runner, data in self.office.letters():
            self._mail_at = time.monotonic()
            try:
                message, body = read_letter(data)
            except Damaged as error:
                if self.is_stand_in:
                    raise Interrupted from None
                self.core.on_garbled(runner, f"a message from it was damaged: {error}")
                continue
            if self.is_stand_in and not _is_routine(message):
                raise Interrupted
            if message["run"] != self.journal.ledger.session:
                self.office.send(runner, {"stop": True})
                continue
            report = self.intake.report(runner, message, body)
            self.core.on_report(report)
            self._note_asides(report, message)

    def _note_asides(self, report: model.Report, message: Message) -> None:
        """What a message says that is no concern of the core's."""
        known = report.runner in self.core.fleet.runners
        if known or not message["tickets"]:
            self.turnstiles.hear(report.runner, message["tickets"], message["stamp"])
        if message.get("relay"):
            self.chain.note_relay(report.runner, report.host, message["relay"])
        if "from_submit" in message:
            self._traffic.hear(report.runner, message)
        if "live" in message and (task := self.core.task_of(report.runner, message["live"][0])) is not None:
            write_json(self.layout.follow / f"{task}.json", message["live"])

    def _carry_out(self, actions: list[model.Action]) -> None:
        if records := [action.record for action in actions if isinstance(action, model.Write)]:
            self.journal.write(records)
        self.office.discard_read()
        if self.leaders:
            self.leaders.drop_losers()
        submits = []
        for action in actions:
            match action:
                case model.Assign():
                    self._send(action.runner, self._bunch(action))
                case model.TakeBack():
                    self._send(action.runner, {"take_back": action.tasks})
                case model.Dismiss():
                    self._send(action.runner, {"stop": True})
                    self.pool.ring(action.job)
                case model.Shrink():
                    self.pool.shrink(action.job, action.slots)
                case model.Submit():
                    submits.append(action)
        if removed := [action.job for action in actions if isinstance(action, model.Remove)]:
            self.pool.remove(removed)
        for submit in submits:
            self._submit(submit)

    def _bunch(self, assign: model.Assign) -> Message:
        self._mail_at = time.monotonic()
        bunch = self.briefs.bunch(assign, self.leaders.bar() if self.leaders else None)
        peers = self.chain.link(assign.runner, self.core.fleet.runners)
        return bunch if peers is None else {**bunch, "peers": peers}

    def _send(self, runner: str, message: Message) -> None:
        self.office.send(runner, message)
        if known := self.core.fleet.runners.get(runner):
            self.pool.ring(known.job)

    def _submit(self, submit: model.Submit) -> None:
        if submit.wave:
            bunch = self._bunch(submit.wave)
            entries = [entry for each in (self.plan.inputs, *bunch.get("input_sets", ())) for entry in each]
            self.office.pack_wave(
                submit.wave.runner, bunch, [self.run.layout.blobs / name for name in blobs_in(entries)]
            )
        try:
            self.core.on_submitted(submit, self.pool.submit(submit))
        except Refused as error:
            self.core.on_submitted(submit, [], str(error))

    def facts(self) -> Message:
        """For the status, during the run and after it."""
        return {"avoided": dict(self.core.hosts.banned), **self._traffic.facts(self.core.fleet.runners)}

    def report_progress(self) -> None:
        core, ledger = self.core, self.journal.ledger
        running: Counter[str] = Counter()
        for runner in core.fleet.runners.values():
            if runner.host:
                running[runner.host] += min(runner.slots, len(ledger.held.get(runner.id, ())))
        waits = [*filter(None, [self._pool_trouble]), *core.waits()]
        waits += [
            f"the turnstile {name} is full, with {counted(count, 'task')} waiting"
            for name, count in self.turnstiles.waiting.items()
        ]
        unready = [each for each in core.fleet.runners.values() if each.accepting and not each.ready]
        if hosts := {each.host for each in unready if core.board.now > each.joined_at + 1}:
            waits.append(f"inputs are being fetched or setup is running on {', '.join(sorted(hosts)[:5])}")
        with suppress(OSError):  # the journal's writes are the ones that must report a full disk
            self.progress.count(
                ledger,
                core.board.unfinished + self.held_back,
                sum(running.values()),
                hosts=dict(running),
                waits=waits,
                needed={name: core.needs_host(name) for name in core.hosts.draining},
                **self.facts(),
            )


def _is_routine(message: Message) -> bool:
    failed = any(has_failed(row) for row in message["rows"])
    return not (failed or message["pieces"] or message["tickets"] or "left" in message)
