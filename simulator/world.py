"""An imitation of HTCondor and its hosts. It is the steward's `Pool`, and time passes whenever the steward waits."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from roost.common.resources import Resources
from roost.protocol.config import NO_CHIRP
from roost.protocol.mailbox import Mailbox
from roost.protocol.reports import Report
from roost.scheduler.actions import Submit
from roost.scheduler.model import JobNews, JobState, Machine, PoolSnapshot, Profile, Slot
from roost.steward.pool import JobSettings, Refused
from roost.store.layout import Layout
from simulator.runner import SimulatedRunner
from simulator.schedule import Schedule

IDLE, RUNNING, HELD, GONE = JobState.IDLE, JobState.RUNNING, JobState.HELD, JobState.GONE
_MEMORY = 64 << 30
_AD_LIFETIME = 60.0
_LONGEST_RUN = 9_000.0


class Hang(BaseException):
    """The run has gone on for far longer than its tasks and faults can explain."""


@dataclass
class SimulatedJob:
    id: str
    submit: Submit
    kind: str
    state: JobState = IDLE
    host: str = ""
    cores: int = 0
    memory: int = 0
    runner: SimulatedRunner | None = None
    out_of_memory: bool = False
    started_at: float = 0.0
    outlasted: float = 0.0  # the time limit, if it was held for that

    @property
    def wave(self) -> str:
        return self.submit.wave.runner if self.submit.wave else ""

    def news(self) -> JobNews:
        cause = "held" if self.state is HELD else ""
        news = JobNews(self.id, self.state, self.host, cause, False, self.out_of_memory, self.wave, self.submit.request)
        return news._replace(age=self.outlasted, out_of_time=bool(self.outlasted))


class World:
    is_local = False

    def __init__(self, schedule: Schedule, layout: Layout) -> None:
        self.schedule = schedule
        self.layout = layout
        self.chance = random.Random(schedule.seed)
        self.now = 1000.0
        self.queue: dict[str, SimulatedJob] = {}
        self.zombies: list[SimulatedJob] = []  # removed while cut off, and still working
        self.steward_alive = True
        self.power_cut_due = False
        self.starts: Counter[tuple[str, int]] = Counter()  # of each step's tasks
        self.jobs_started = 0
        self.stores: list[Any] = []  # each runner's held files, by its port
        self.sent_home = 0  # files
        self.looks = 0  # by runners, in empty mailboxes
        self.negotiations_used = 0
        self.watch: Callable[[], None] = lambda: None  # called whenever time has passed
        self._runners: dict[str, SimulatedRunner] = {}
        self._faults = [(self.now + at, kind) for at, kind in schedule.faults]
        self._away: dict[str, tuple[float, float]] = {}  # by host: since when, and until when
        self._gone: list[JobNews] = []
        self._changed = False
        self._repeats: list[tuple[float, Mailbox, Report, bytes]] = []
        self._numbers = itertools.count(1)
        self._negotiate_at = self.now + 1

    # What the steward sees

    def monotonic(self) -> float:
        return self.now

    def snapshot(self, profile: Profile, settings: JobSettings, timeout: float = 60) -> PoolSnapshot:
        machines = {}
        for host, (cores, _) in self.schedule.hosts.items():
            quiet_for = self.now - self._away.get(host, (self.now,))[0]
            if quiet_for < _AD_LIFETIME and host != self.schedule.unlisted:
                machines[host] = Machine([Slot(Resources(cores, 0, _MEMORY, 1 << 40), Resources(0))], quiet_for)
        return PoolSnapshot(machines, unlisted="jobs flock" if self.schedule.unlisted else "")

    def on_new_steward(self) -> None:
        self.steward_alive = self._changed = True
        self._gone = [news for news in self._gone if news.fault]  # of the others it never hears

    def submit(self, submit: Submit, settings: JobSettings) -> list[str]:
        if self.schedule.job_cap and len(self.queue) + submit.jobs > self.schedule.job_cap:
            raise Refused("the queue is full")
        kind = settings.condor.get("accounting_group", "")
        jobs = [SimulatedJob(f"{next(self._numbers)}.0", submit, kind) for _ in range(submit.jobs)]
        self.queue.update({job.id: job for job in jobs})
        return [job.id for job in jobs]

    def has_news(self) -> bool:
        return self._changed

    def jobs(self) -> Sequence[JobNews]:
        gone, self._gone, self._changed = self._gone, [], False
        return gone + [job.news() for job in self.queue.values()]

    def remove(self, jobs: Sequence[str]) -> None:
        for job in filter(None, (self.queue.pop(name, None) for name in jobs)):
            if job.runner and job.host in self._away and not job.wave:
                self.zombies.append(job)
            else:
                self._stop(job)

    def owns(self, job: str) -> bool:
        return True

    def notify(self, job: str) -> None:
        pass

    def descriptors(self) -> list[int]:
        return []

    def on_mail(self, name: str) -> None:
        """Spares the runners their polling, unless the schedule has them poll."""
        if runner := self._runners.get(name):
            runner.has_mail = True

    def close(self) -> None:
        if self.steward_alive:
            self.remove(list(self.queue))

    def wait(self, until: float) -> None:
        if self.schedule.tick:
            return self.advance(min(self.schedule.tick, until - self.now))
        runners = [job.runner for job in self.queue.values() if job.runner and job.host not in self._away]
        events = [runner.next_event() for runner in runners] + [at for at, _ in self._faults[:1]] + [until]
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
            self._negotiate_at = self.now + self.schedule.negotiation
            self._negotiate()
        for job in [*self.queue.values(), *self.zombies]:
            if job.runner and self.now >= job.runner.next_event():
                self._work(job, job.runner)
            if job.runner and self.schedule.time_limit and self.now > job.started_at + self.schedule.time_limit:
                self._stop(job)
                self.hold(job)
                job.outlasted = self.now - job.started_at
        while self._repeats and self._repeats[0][0] <= self.now:
            _, mailbox, report, body = self._repeats.pop(0)
            if self.layout.mail.exists():
                mailbox.post(report, body)
        self.watch()

    def is_answering(self, store: object) -> bool:
        running = [job.runner for job in self.queue.values() if job.runner and job.host not in self._away]
        return any(runner.files is store for runner in running)

    def duration(self, host: str) -> float:
        return (
            0.01 if host == self.schedule.black_hole else self.schedule.hosts[host][1] * self.chance.uniform(0.5, 1.5)
        )

    def repeat_later(self, mailbox: Mailbox, report: Report, body: bytes) -> None:
        again = copy(mailbox)
        again.posted -= 1
        self._repeats.append((self.now + self.chance.uniform(0, 3), again, report, body))

    def hold(self, job: SimulatedJob, out_of_memory: bool = False) -> None:
        job.state, job.runner, job.out_of_memory, self._changed = HELD, None, out_of_memory, True

    def _work(self, job: SimulatedJob, runner: SimulatedRunner) -> None:
        connected = job.host not in self._away
        if connected or not job.wave:
            runner.work(connected)
        if runner.stopped and job.runner:
            self._bring_mail_home(job)
            job.runner = None
            self._depart(job, JobNews(job.id, GONE))

    def _bring_mail_home(self, job: SimulatedJob) -> None:
        if job.wave:
            for message in (self.layout.jobs / job.wave / "mail/up").glob("w*"):
                message.rename(self.layout.mail / "up" / message.name)

    def _depart(self, job: SimulatedJob, news: JobNews) -> None:
        if self.queue.pop(job.id, None):
            self._gone.append(news)
            self._changed = True

    def _stop(self, job: SimulatedJob) -> None:
        if job.runner and job.host not in self._away and (job.id in self.queue or not job.wave):
            job.runner.leave()
            self._bring_mail_home(job)
        job.runner = None

    def _negotiate(self) -> None:
        free = {host: cores for host, (cores, _) in self.schedule.hosts.items() if host not in self._away}
        for job in self.queue.values():
            if job.state is RUNNING and job.host in free:
                free[job.host] -= job.cores
        started_before = self.jobs_started
        for job in [job for job in self.queue.values() if job.state is IDLE]:
            request, size = job.submit.request, job.submit.size
            allowed = [host for host in free if request.host in (None, host) and host not in request.avoid]
            if hosts := [host for host in allowed if free[host] >= size.cpus]:
                job.state, job.host, self._changed = RUNNING, self.chance.choice(hosts), True
                job.cores, job.memory = size.cpus, size.memory
                free[job.host] -= job.cores
                self.jobs_started += 1
                self._start(job)
        self.negotiations_used += self.jobs_started > started_before

    def _start(self, job: SimulatedJob) -> None:
        job.started_at = self.now
        if job.wave:
            job.runner = SimulatedRunner(self, job, job.wave, str(self.layout.jobs / job.wave / "mail"))
            job.runner.mailbox.files.unlink = lambda path: None  # type: ignore[method-assign]  # it has a copy
        elif self.schedule.chirp and job.host != self.schedule.without_chirp:
            name = f"r{next(self._numbers)}"
            job.runner = self._runners[name] = SimulatedRunner(self, job, name, str(self.layout.mail))
        else:
            self._depart(job, JobNews(job.id, GONE, job.host, NO_CHIRP, fault=True))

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
                victim.runner, victim.cores = None, 0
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
            self._depart(job, JobNews(job.id, GONE))
