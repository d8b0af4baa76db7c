"""An imitation of HTCondor and its hosts. It is the steward's `Pool`, and time passes whenever the steward waits."""

import itertools
import random
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

from roost.protocol.mailbox import Mailbox
from roost.protocol.messages import NO_CHIRP, Message
from roost.steward.core.model import GONE, HELD, IDLE, RUNNING, Census, Job, Machine, Submit
from roost.store.layout import StepLayout
from simulator.runner import SimulatedRunner
from simulator.schedule import Schedule

_NEGOTIATION = 2.0
_AD_LIFETIME = 60.0
_LONGEST_RUN = 5_000.0


class Hang(BaseException):
    """The run has gone on for far longer than its tasks and faults can explain."""


@dataclass
class SimulatedJob:
    id: str
    submit: Submit
    state: str = IDLE
    host: str = ""
    slots: int = 0
    runner: SimulatedRunner | None = None
    out_of_memory: bool = False

    @property
    def wave(self) -> str:
        return self.submit.wave.runner if self.submit.wave else ""


class World:
    is_local = False
    session = "simulated"

    def __init__(self, schedule: Schedule, layout: StepLayout) -> None:
        self.schedule = schedule
        self.layout = layout
        self.chance = random.Random(schedule.seed)
        self.now = 1000.0
        self.queue: dict[str, SimulatedJob] = {}
        self.zombies: list[SimulatedJob] = []  # removed while cut off, and still working
        self.steward_alive = True
        self.power_cut_due = False
        self.most_jobs = 0
        self._faults = [(self.now + at, kind) for at, kind in schedule.faults]
        self._away: dict[str, tuple[float, float]] = {}  # by host: since when, and until when
        self._gone: list[Job] = []
        self._changed = False
        self._repeats: list[tuple[float, Mailbox, Message, bytes]] = []
        self._numbers = itertools.count(1)
        self._negotiate_at = self.now + 1

    # What the steward sees

    def monotonic(self) -> float:
        return self.now

    def census(self) -> Census:
        heard = {host: self._away.get(host, (self.now,))[0] for host in self.schedule.hosts}
        listed = {host: last for host, last in heard.items() if last > self.now - _AD_LIFETIME}
        return Census(
            {host: Machine(1, self.schedule.hosts[host][0], 4 << 30, self.now - last) for host, last in listed.items()},
            {},
        )

    def open(self, config: Message, lock: int) -> None:
        self._changed = True
        for job in [*self.queue.values(), *self.zombies]:
            if job.runner:
                job.runner.has_mail = True

    def submit(self, submit: Submit) -> list[str]:
        jobs = [SimulatedJob(f"{next(self._numbers)}.0", submit) for _ in range(submit.jobs)]
        self.queue.update({job.id: job for job in jobs})
        self.most_jobs = max(self.most_jobs, len(self.queue))
        return [job.id for job in jobs]

    def jobs(self) -> Sequence[Job]:
        if not self._changed:
            return []
        gone, self._gone, self._changed = self._gone, [], False
        cause = {HELD: "held"}
        queued = self.queue.values()
        return gone + [
            Job(j.id, j.state, j.host, cause.get(j.state, ""), False, j.out_of_memory, j.wave, j.submit.ask)
            for j in queued
        ]

    def remove(self, jobs: Sequence[str]) -> None:
        for job in filter(None, (self.queue.pop(name, None) for name in jobs)):
            if job.runner and job.host in self._away and not job.wave:
                self.zombies.append(job)
            else:
                self._stop(job)

    def shrink(self, job: str, slots: int) -> None:
        raise AssertionError("nothing contends for this pool")

    def is_contended(self) -> bool:
        return False

    def ring(self, job: str) -> None:
        if (found := self.queue.get(job)) and found.runner:
            found.runner.has_mail = True

    def close(self) -> None:
        if self.steward_alive:
            self.remove(list(self.queue))

    def wait(self, quiet_for: float) -> None:
        if self.schedule.tick:
            return self.advance(self.schedule.tick)
        runners = [job.runner for job in self.queue.values() if job.runner and job.host not in self._away]
        events = [runner.next_event() for runner in runners] + [at for at, _ in self._faults[:1]]
        events += [self._negotiate_at] if any(job.state == IDLE for job in self.queue.values()) else []
        self.advance(min(4.0, max(0.1, min(events, default=self.now + 4) - self.now)))

    # What happens

    def advance(self, seconds: float) -> None:
        self.now += seconds
        if self.now > _LONGEST_RUN:
            raise Hang
        self._away = {host: span for host, span in self._away.items() if span[1] > self.now}
        while self._faults and self._faults[0][0] <= self.now:
            self._strike(self._faults.pop(0)[1])
        if self.now >= self._negotiate_at:
            self._negotiate_at = self.now + _NEGOTIATION
            self._negotiate()
        for job in [*self.queue.values(), *self.zombies]:
            if job.runner and (self.now >= job.runner.next_event() or job in self.zombies):
                job.runner.has_mail |= job in self.zombies
                self._work(job, job.runner)
        while self._repeats and self._repeats[0][0] <= self.now:
            _, mailbox, message, body = self._repeats.pop(0)
            mailbox.post(message, body)

    def duration(self, host: str) -> float:
        return (
            0.01 if host == self.schedule.black_hole else self.schedule.hosts[host][1] * self.chance.uniform(0.5, 1.5)
        )

    def repeat_later(self, mailbox: Mailbox, message: Message, body: bytes) -> None:
        again = copy(mailbox)
        again.posted -= 1
        self._repeats.append((self.now + self.chance.uniform(0, 3), again, message, body))

    def hold(self, job: SimulatedJob, out_of_memory: bool = False) -> None:
        job.state, job.runner, job.out_of_memory, self._changed = HELD, None, out_of_memory, True

    def _work(self, job: SimulatedJob, runner: SimulatedRunner) -> None:
        connected = job.host not in self._away
        if connected or not job.wave:
            runner.step(connected)
        if runner.stopped and job.runner:
            for letter in (self.layout.jobs / job.wave / "mail/up").glob("w*") if job.wave else ():
                letter.rename(self.layout.mail / "up" / letter.name)
            job.runner = None
            self._depart(job, Job(job.id, GONE))

    def _depart(self, job: SimulatedJob, news: Job) -> None:
        if self.queue.pop(job.id, None):
            self._gone.append(news)
            self._changed = True

    def _stop(self, job: SimulatedJob) -> None:
        if job.runner and not job.wave and job.host not in self._away:
            job.runner.leave()
        job.runner = None

    def _negotiate(self) -> None:
        free = {host: slots for host, (slots, _) in self.schedule.hosts.items() if host not in self._away}
        for job in self.queue.values():
            if job.state == RUNNING and job.host in free:
                free[job.host] -= job.slots
        for job in [job for job in self.queue.values() if job.state == IDLE]:
            ask = job.submit.ask
            hosts = [
                host for host, slots in free.items() if slots > 0 and ask.host in (None, host) and host not in ask.avoid
            ]
            if hosts:
                job.host = self.chance.choice(hosts)
                job.state, job.slots, self._changed = RUNNING, min(free[job.host], job.submit.slots), True
                free[job.host] -= job.slots
                self._start(job)

    def _start(self, job: SimulatedJob) -> None:
        if job.wave:
            job.runner = SimulatedRunner(self, job, job.wave, str(self.layout.jobs / job.wave / "mail"))
            job.runner.mailbox.files.unlink = lambda path: None  # type: ignore[method-assign]  # it has a copy
        elif self.schedule.chirp:
            job.runner = SimulatedRunner(self, job, f"r{next(self._numbers)}", str(self.layout.mail))
        else:
            self._depart(job, Job(job.id, GONE, job.host, NO_CHIRP, fault=True))

    def _strike(self, kind: str) -> None:
        self.power_cut_due |= kind == "power cut"
        running = [job for job in self.queue.values() if job.runner and job.host not in self._away]
        if not running:
            return
        job = self.chance.choice(running)
        if kind in ("crash", "unplug"):
            self._away[job.host] = (self.now, self.now + self.chance.choice([5, 40, 100]))
            for victim in [each for each in running if each.host == job.host and kind == "crash"]:
                # The schedd learns of it when the lease runs out, and the host comes back empty.
                victim.runner, victim.slots = None, 0
                if victim.wave:
                    victim.state, victim.host, self._changed = IDLE, "", True
        elif kind == "garble" and job.runner:
            job.runner.garbles = True
        elif kind == "evict":
            self._stop(job)
            job.state, job.host, self._changed = IDLE, "", True
        elif kind == "hold":
            self._stop(job)
            self.hold(job)
        elif kind == "remove":
            self._stop(job)
            self._depart(job, Job(job.id, GONE))
