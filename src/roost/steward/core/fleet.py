"""The part of the core that keeps track of jobs and runners. It knows nothing of tasks."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from roost.humanize import counted, duration, listed, size
from roost.steward.core.hosts import Hosts
from roost.steward.core.model import GONE, HELD, IDLE, Action, Ask, Dismiss, Job, Policy, Remove, Report, Shrink, Submit
from roost.steward.core.pacing import Runner
from roost.steward.core.staffing import Booking, jobs_wanted

_LINGER = 2.0  # before an idle runner or a needless job goes
_WARM_FOR = 900.0
_SERVES_FOR = 30.0  # while others may be fetching inputs from it
_MUTE_FOR = 900.0  # a job may take this long from starting to speaking, say to pull a container
_STALL = 5.0
_MOST_FRUITLESS = 10
_SAME_TROUBLE = 3.0


class Loss(NamedTuple):
    runner: Runner
    cause: str
    unexplained: bool = False  # so that one of its tasks may be to blame
    out_of_memory: bool = False


class Fleet:
    def __init__(self, policy: Policy, hosts: Hosts, now: float, adopted: Iterable[str]) -> None:
        self.policy = policy
        self.hosts = hosts
        self.now = self._began = self._next_staffing = now
        self.runners = {name: Runner(name, now) for name in adopted}
        self.bookings: dict[str, Booking] = {}
        self.actions: list[Action] = []
        self.contended = False  # whether another step waits for cores that this one could spare
        self.last_trouble = ""
        self._fruitless = 0  # times that jobs were lost since a task last finished
        self._trouble_at = now - _SAME_TROUBLE
        self._expelled: set[str] = set()
        self._demanded: Collection[Ask] = ()

    @property
    def given_up(self) -> str | None:
        if self._fruitless < _MOST_FRUITLESS:
            return None
        return f"{self._fruitless} times in a row, jobs ended before any task did. The last: {self.last_trouble}"

    def on_time(self, now: float) -> None:
        if now > self.now + _STALL:  # nobody was listening, so nobody was silent
            for runner in self.runners.values():
                runner.heard_at += now - self.now
        self.now = now

    def on_progress(self) -> None:
        self._fruitless = 0

    def on_report(self, report: Report) -> tuple[Runner | None, list[Loss]]:
        """The runner, unless it has been given up, and losses to suffer once its results are in."""
        if report.runner in self._expelled:
            if report.left is None:
                self.actions.append(Dismiss(report.runner, report.job))
            return None, []
        runner = self.runners.setdefault(report.runner, Runner(report.runner, self.now))
        booking = self.bookings.setdefault(report.job, Booking(None, self.now))
        losses = []
        if booking.runner != runner.id and not runner.wave:
            if earlier := self.runners.get(booking.runner or ""):
                losses.append(self._lose(earlier, "its job was restarted"))
            booking.runner, booking.has_spoken, booking.ending = runner.id, True, False
            self.hosts.seat(report.host, report.slots, report.memory)
        if not runner.slots or runner.wave:
            runner.slots, runner.accepting, runner.joined_at = report.slots, not runner.wave, self.now
        runner.job, runner.host, runner.memory, runner.heard_at = report.job, report.host, report.memory, self.now
        runner.ready = report.ready
        runner.accepting &= not report.closing
        runner.running = {int(attempt): self.now - age for attempt, age in report.running}
        if report.fault:
            self.hosts.ban(report.host, report.fault)
            self._count_fruitless(f"on {report.host}, {report.fault}")
        if report.left is not None:
            booking.has_spoken = True
            if runner.running and not report.fault:  # a site may stop a job gently for using too much memory
                runner.has_left, runner.accepting = True, False
            else:
                losses.append(self._lose(runner, report.left))
        return runner, losses

    def on_submitted(self, submit: Submit, jobs: Sequence[str], refusal: str) -> list[Loss]:
        for job in jobs:
            self.bookings[job] = Booking(submit.ask, self.now, runner=submit.wave and submit.wave.runner)
        if refusal:
            self._count_fruitless(refusal)
            self._next_staffing = self.now + 2 * self._fruitless
        if submit.wave and jobs:
            self.runners[submit.wave.runner].job = jobs[0]
        return [self._lose(self.runners[submit.wave.runner], refusal)] if submit.wave and not jobs else []

    def enlist_wave(self, name: str, host: str, slots: int) -> Runner:
        self.runners[name] = Runner(name, self.now, host=host, slots=slots, wave=True)
        return self.runners[name]

    def on_jobs(self, jobs: Sequence[Job]) -> list[Loss]:
        losses = []
        for job in jobs:
            booking = self.bookings.setdefault(job.id, Booking(job.ask, self.now))
            if job.wave in self.runners:
                booking.runner, self.runners[job.wave].wave, self.runners[job.wave].job = job.wave, True, job.id
            runner = self.runners.get(booking.runner or "")
            if job.state in (HELD, GONE):
                losses += self._on_ended(job, booking, runner)
                continue
            booking.host = job.host
            booking.started_at = None if job.state == IDLE else booking.started_at or self.now
            booking.suspended_at = (booking.suspended_at or self.now) if job.suspended else None
            if runner and runner.has_left and job.state == IDLE:
                losses.append(self._lose(runner, "it was evicted"))
            elif runner and runner.wave and job.host:
                runner.host = job.host
        return losses

    def _on_ended(self, job: Job, booking: Booking, runner: Runner | None) -> list[Loss]:
        cause = job.cause or "its job left the queue without a word"
        del self.bookings[job.id]
        self._next_staffing = min(self._next_staffing, self.now + self._fruitless)
        if job.state == HELD:
            self.actions.append(Remove(job.id))
        if job.fault:
            self.hosts.ban(job.host, cause)
        elif job.host and not (booking.has_spoken or booking.ending or job.out_of_memory):
            self.hosts.strike(job.host, cause)
        died = bool(runner and not runner.has_left)
        if not (booking.ending or job.out_of_memory) and (died or not booking.has_spoken):
            self._count_fruitless(f"on {job.host}, {cause}" if job.host else cause)
        return (
            [self._lose(runner, cause, job.out_of_memory or (died and not job.fault), job.out_of_memory)]
            if runner
            else []
        )

    def expel(self, name: str, cause: str, silent: bool = False) -> list[Loss]:
        runner = self.runners.get(name)
        self.actions.append(Dismiss(name, runner.job if runner else ""))
        self._expelled.add(name)
        if runner is None:
            return []
        self._remove(runner.job)
        self._count_fruitless(f"on {runner.host or 'an unknown host'}, {cause}")
        return [self._lose(runner, cause, unexplained=True, silent=silent)]

    def patrol(self, held: Mapping[str, Collection[int]], work_waits: bool) -> list[Loss]:
        losses = []
        is_relaying = self.policy.relays and any(each.accepting and not each.ready for each in self.runners.values())
        linger = _SERVES_FOR if is_relaying else _LINGER
        # An adopted runner that has yet to speak may be in any job that has no known runner.
        frozen = next((each for each in self.bookings.values() if each.suspended_at and not each.runner), None)
        for runner in list(self.runners.values()):
            booking = self.bookings.get(runner.job) if runner.job or runner.wave else frozen
            # A wave can't speak, so it is taken to live as long as its host does.
            if runner.wave and booking and (not runner.host or runner.host in self.hosts.usable):
                runner.heard_at = self.now
            if runner.has_left:
                losses += [self._lose(runner, "it was told to stop")] if self.now > runner.heard_at + _STALL else []
            elif booking and booking.suspended_at:
                losses += self._bear_suspension(runner, booking.suspended_at)
            elif self.now > runner.heard_at + self.policy.silence:
                losses += self.expel(runner.id, f"it was silent for {duration(self.policy.silence)}", silent=True)
            elif runner.slots and not runner.wave:
                losses += self._let_go_if_idle(runner, len(held.get(runner.id, ())), work_waits, linger)
        for job, booking in list(self.bookings.items()):
            if booking.ending and self.now > booking.wanted_at + self.policy.silence:
                self._remove(job)
            elif not (booking.runner or booking.ending) and self.now > (booking.started_at or self.now) + _MUTE_FOR:
                self._count_fruitless(f"a job ran for {duration(_MUTE_FOR)} without starting its runner")
                self._remove(job)
        return losses

    def _bear_suspension(self, runner: Runner, since: float) -> list[Loss]:
        """Its tasks move, blameless, once the wait has cost more than starting them again would."""
        runner.heard_at = self.now
        invested = since - min(runner.running.values(), default=since)
        if self.now < since + max(invested, self.policy.host_wait):
            return []
        self._remove(runner.job)
        return [self._lose(runner, "its job stayed suspended")]

    def _let_go_if_idle(self, runner: Runner, holding: int, work_waits: bool, linger: float) -> list[Loss]:
        if holding:
            runner.idle_since = None
            if self.contended and not work_waits and holding < runner.slots:
                runner.slots, runner.accepting = holding, False
                self.actions.append(Shrink(runner.job, holding))
            return []
        runner.idle_since = runner.idle_since or self.now
        warm = self.policy.keep_warm and not work_waits and not self.hosts.is_draining(runner.host)
        patience = 0 if self.contended or not runner.accepting else _WARM_FOR if warm else linger
        # One that sits out the last tasks may yet be needed.
        if self.now < max(runner.idle_since, runner.finished_at + min(runner.pace or 0, 10) * work_waits) + patience:
            return []
        self.actions.append(Dismiss(runner.id, runner.job))
        if booking := self.bookings.get(runner.job):
            booking.ending, booking.wanted_at = True, self.now
            if booking.ask and booking.ask.memory > runner.memory:  # a site may overrule requests
                self._count_fruitless(f"it was given less than the {size(booking.ask.memory)} that it asked for")
        return [self._lose(runner, "it had nothing to do")]

    def staff(self, demand: Mapping[Ask, int], spare: int) -> list[Submit]:
        """`spare` tasks are held by runners that have no slot for them yet."""
        if self.hosts.census is None or self.given_up:
            return []
        if self.now < self._next_staffing and (self._fruitless or all(ask in self._demanded for ask in demand)):
            return []
        self._next_staffing, self._demanded = self.now + 0.25, set(demand)
        demand = Counter(demand) + Counter({Ask(): spare})
        seated = [runner for runner in self.runners.values() if runner.accepting or runner.wave or not runner.slots]
        wanted = jobs_wanted(demand, self.hosts, seated, self.now - self._began)
        queued = self._review_queued(wanted)
        room = (self.policy.max_runners or 10**9) - len(self.bookings)
        submits = []
        for ask, (jobs, slots) in wanted.items():
            if (count := min(jobs - queued[ask], room)) > 0:
                submits.append(Submit(ask, count, slots))
                room -= count
        return submits

    def _review_queued(self, wanted: Collection[Ask]) -> Counter[Ask | None]:
        """Count the jobs that have yet to bring a runner, and remove those that are no longer wanted."""
        queued: Counter[Ask | None] = Counter()
        for job, booking in list(self.bookings.items()):
            if booking.runner or booking.ending:
                continue
            if booking.ask in wanted or (self.policy.keep_warm and not wanted and booking.ask == Ask()):
                booking.wanted_at = self.now
            if booking.started_at is None and self.now > booking.wanted_at + _LINGER:
                self._remove(job)
            elif self.now < (booking.started_at or self.now) + self.policy.silence:
                queued[booking.ask] += 1
        return queued

    def waits(self, work_waits: bool) -> list[str]:
        reasons = []
        silent = [each for each in self.runners.values() if self.now > each.heard_at + self.policy.silence / 2]
        for runner in silent[:3]:
            reasons.append(
                f"the runner on {runner.host or 'a host'} has been silent for {duration(self.now - runner.heard_at)}"
            )
        if hosts := {each.host for each in self.bookings.values() if each.suspended_at}:
            reasons.append(f"HTCondor has suspended its jobs on {listed(hosts)}")
        speaking = {runner.id for runner in self.runners.values() if not runner.wave}
        queued = {
            job: each
            for job, each in self.bookings.items()
            if not (each.runner in speaking or each.started_at or each.ending)
        }
        if queued and self.hosts.usable and (work_waits or not speaking):
            reasons.append(self._why_queued(queued))
        elif work_waits and self.policy.max_runners and len(self.bookings) >= self.policy.max_runners:
            reasons.append(f"max_runners allows no more than {counted(self.policy.max_runners, 'job')}")
        if self._fruitless:
            reasons.append(f"jobs have ended early {counted(self._fruitless, 'time')}; the last: {self.last_trouble}")
        return reasons

    def _why_queued(self, queued: Mapping[str, Booking]) -> str:
        oldest, booking = min(queued.items(), key=lambda item: item[1].since)
        ask, age = booking.ask or Ask(), self.now - booking.since
        jobs = f"{counted(len(queued), 'job')} queued for {duration(age)}"
        roomy = [host for host, machine in self.hosts.usable.items() if machine.has_room and host not in ask.avoid]
        if (roomy := [host for host in roomy if ask.host in (None, host)]) and age > 3 * self.policy.silence:
            cause = f"a START policy or a quota may keep it out (`condor_q -better-analyze {oldest}` tells)"
            return f"{jobs}, although there is room on {listed(roomy, 3)}: {cause}"
        pinned = {each.ask.host for each in queued.values() if each.ask and each.ask.host}
        where = f"on {listed(pinned)}" if pinned else f"({counted(len(self.hosts.usable), 'host')} could run it)"
        return f"{jobs}, waiting for free cores {where}"

    def _remove(self, job: str) -> None:
        """The pool reports no more on a job once it has been told to remove it."""
        if self.bookings.pop(job, None):
            self.actions.append(Remove(job))

    def _count_fruitless(self, cause: str) -> None:
        """Jobs that go together, as when a network fails, count once."""
        if self.now >= self._trouble_at + _SAME_TROUBLE:
            self._fruitless, self._trouble_at = self._fruitless + 1, self.now
        self.last_trouble = cause

    def _lose(
        self, runner: Runner, cause: str, unexplained: bool = False, out_of_memory: bool = False, silent: bool = False
    ) -> Loss:
        del self.runners[runner.id]
        self._expelled.add(runner.id)
        booking = self.bookings.get(runner.job)
        if booking and booking.runner == runner.id:
            booking.runner, booking.wanted_at = None, self.now
        if not any(other.host == runner.host for other in self.runners.values()):
            self.hosts.unseat(runner.host, runner.heard_at + self.policy.silence / 2 if silent else None)
        return Loss(runner, cause, unexplained, out_of_memory)
