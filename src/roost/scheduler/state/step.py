"""Where each task of an open step stands: waiting, held by a runner, or settled."""

from collections.abc import Iterable
from itertools import groupby

from roost.common import failure
from roost.common.failure import Failure
from roost.common.hosts import aliases
from roost.common.resources import Resources
from roost.protocol.config import NO_CHIRP
from roost.scheduler.actions import Assign, Note, TakeBack, Write
from roost.scheduler.events import StepOpened
from roost.scheduler.held.reading import Reading
from roost.scheduler.hosts.known import StepHosts
from roost.scheduler.hosts.sizing import runner_slots
from roost.scheduler.model import NO_LIMIT, JobRequest, Profile
from roost.scheduler.state.backlog import Backlog, Place
from roost.scheduler.state.bad_hosts import BadHostDetector
from roost.scheduler.state.context import Context
from roost.scheduler.state.job_troubles import FruitlessJobs, Refusals
from roost.scheduler.state.runner import Runner, Share
from roost.store.records import FIRST_TRY, FailRecord, Record, ReleaseRecord, RetryState

FIRST_WAVE_TURNS = 4  # tasks for each slot, before their pace is known
_ANYWHERE = Place()
_MOST_FILES_NAMED = 20
_LEEWAY = 2.0  # seconds by which news of a task may be late


class StepTasks:
    """Every change to what is known of a task is a record, applied to the ledger and passed on as a `Write`.

    A new scheduler on a replayed ledger therefore carries on where the last one stopped.
    """

    def __init__(self, context: Context, opened: StepOpened) -> None:
        self.context = context
        self.name, self.ledger, self.policy, self.places = opened
        self.profile = self.policy.profile
        self.request = JobRequest(self.profile, self.policy.inputs)  # for a task with no history
        self.opened_at = context.now
        self.first_own_attempt = self.ledger.next_attempt  # earlier ones are an earlier steward's
        self.is_settled = True
        self.has_new_tasks = False  # since its deadlines were last checked
        self.backlog = Backlog(context.hosts.cached_on)
        self.hosts = StepHosts(context.hosts, self.request)
        self.reading = Reading(context.holdings, self.places)
        self.successes = 0
        self.bad_hosts = BadHostDetector()
        self.fruitless = FruitlessJobs()
        self.refusals = Refusals()
        self.shares: dict[str, Share] = {}  # by runner
        self.core_seconds = 0.0  # that its finished tasks have used
        self.finished, self.task_seconds = 0, 0.0  # attempts that have ended, and how long they took in all
        self.outgrown: set[int] = set()  # tasks that needed more than `request` had, where the step states no memory
        self.longest_task = 0.0  # in seconds
        self.has_checkpoints = False  # one of its tasks has saved one
        self.last_eviction = ""
        self.avoiding_since: dict[Place, float] = {}
        self.too_large: dict[Place, tuple[float, str]] = {}  # since when no host could run them, and why
        self.wave_pace: float | None = None  # seconds a task, in the last wave
        self.largest_wave: int | None = None
        self._capacities: dict[tuple[Resources, JobRequest], int] = {}  # by a runner's allocation and request

    @property
    def unfinished(self) -> int:
        return self.backlog.size + len(self.reading.parked) + sum(map(len, self.ledger.held.values()))

    def can_run(self) -> bool:
        """Whether it has unfinished tasks besides those whose files are lost."""
        return bool(self.backlog.size or self.ledger.held)

    def overdue(self) -> float:
        """How long its oldest running task has taken, if that is far longer than the finished ones did. Otherwise 0."""
        starts = [start for share in self.shares.values() for start in share.running.values()]
        if not (starts and self.finished):
            return 0.0
        age = self.context.now - min(starts)
        return age if age > 2 * self.task_seconds / self.finished + _LEEWAY else 0.0

    # Runners

    def capacity_on(self, runner: Runner) -> int:
        """How many of its tasks the runner could run at once. 0 until the runner's size is known."""
        if runner.request is None or not runner.allocation.cpus:
            return 0
        size = (runner.allocation, runner.request)
        if (capacity := self._capacities.get(size)) is None:
            request = self.request_for(self.profile_like(runner.request.profile).need)
            capacity = self._capacities[size] = runner_slots(*size, request)
        return capacity

    def raise_memory(self, memory: int) -> None:
        """For all its tasks from now on."""
        self.request = self.request._replace(memory=memory)
        self._capacities.clear()

    def request_for(self, need: Resources) -> JobRequest:
        return self.request._replace(profile=self.profile._replace(need=need))

    def profile_like(self, other: Profile) -> Profile:
        """Its own, with as much as the other has of the resources that its tasks choose."""
        if not self.policy.chosen:
            return self.profile
        need = self.profile.need
        amounts = {name: max(getattr(need, name), getattr(other.need, name)) for name in self.policy.chosen}
        return self.profile._replace(need=need._replace(**amounts))

    def owns(self, request: JobRequest) -> bool:
        """Whether it would ask for jobs with that profile."""
        return request.profile == self.profile_like(request.profile)

    def fits(self, need: Resources, runner: Runner) -> bool:
        """On a pool, each of the runner's slots must be large enough. A local one shares itself out task by task."""
        assert runner.request
        slots = runner_slots(runner.allocation, runner.request, self.request_for(need))
        return slots >= (1 if self.profile.is_local else self.capacity_on(runner))

    def more_runners(self) -> int:
        """How many `max_runners` allows besides those that hold its tasks."""
        return max(0, (self.policy.max_runners or NO_LIMIT) - len(self.ledger.held))

    def most_held(self, runner: Runner) -> int:
        """How many tasks a runner could finish within the site's time limit. A new one is always given a try."""
        limit = self.context.time_limits.get(self.profile.kind)
        if limit is None:
            return NO_LIMIT
        turns = limit.turns_left(self.context.now - runner.started_at, self.longest_task, self.has_checkpoints)
        return self.capacity_on(runner) * (turns if runner.has_had_tasks else max(1, turns))

    def may_use(self, runner: Runner) -> bool:
        if self.policy.max_runners and runner.id not in self.ledger.held and not self.more_runners():
            return False
        return self.capacity_on(runner) > 0 and self.most_held(runner) > 0 and runner.host not in self.hosts.banned

    def share_of(self, runner: Runner) -> Share:
        if runner.id not in self.shares:
            share = Share(runner, self.ledger, self.policy.upstream, self.context.now)
            self.shares[runner.id] = runner.shares[self.name] = share
            self.note_size(runner)
        return self.shares[runner.id]

    def drop_share(self, runner: Runner) -> None:
        del self.shares[runner.id], runner.shares[self.name]

    def note_size(self, runner: Runner) -> None:
        """Call it when a runner's size becomes known."""
        if capacity := self.capacity_on(runner):
            self.hosts.add_runner(runner.host, runner.allocation.memory)
            if share := self.shares.get(runner.id):
                share.capacity, share.need = capacity, self.need_on(runner)

    def need_on(self, runner: Runner) -> Resources:
        """As the runner counts it, which leaves out the disk."""
        profile = self.profile_like(runner.request.profile) if runner.request else self.profile
        return profile.need.within(runner.allocation)._replace(disk=0)

    def ban(self, host: str, cause: str) -> None:
        if host not in self.hosts.banned:
            self.hosts.ban(host, cause)
            self.context.actions.append(Note("host avoided", cause, self.name, host))

    def ban_hosts_without_chirp(self) -> None:
        if self.policy.needs_chirp and not self.profile.is_local:
            for host in sorted(self.context.chirp.lacking):
                self.ban(host, f"{NO_CHIRP}, which turnstiles and roost-cp need")

    def take_back(self, share: Share, count: int, reason: str) -> None:
        if count and not share.taking_back_for:
            share.taking_back_for = reason
            self.context.actions.append(TakeBack(self.name, share.runner.id, count, reason))

    # Tasks

    def record(self, record: Record, reason: str) -> None:
        self.ledger.apply(record)
        self.context.actions.append(Write(self.name, record, reason))

    def assign(self, runner: Runner, tasks: list[int], reason: str) -> Assign:
        runner.has_had_tasks = True
        first, plan = self.ledger.next_attempt, self.ledger.plan_mark()
        self.record({"is": "assign", "plan": plan, "runner": runner.id, "first": first, "tasks": tasks}, reason)
        copies = self.reading.bring(tasks, runner.id, self.context.now) if self.reading.wanted else frozenset()
        return Assign(self.name, runner.id, runner.host, first, tasks, reason, copies)

    def release(
        self, share: Share, attempts: Iterable[int], what: str, reason: str, retry: RetryState | None = None
    ) -> None:
        """Attempts end without a result, and their tasks wait again. `what` says so in the history."""
        held, runner = share.held, share.runner
        released = {attempt: held[attempt] for attempt in attempts if attempt in held}
        if released:
            record: ReleaseRecord = {"is": "release", "runner": runner.id, "attempts": list(released)}
            if retry:
                record["setbacks"] = retry
            self.record(record, reason)
            tasks = sorted(released.values())
            self.context.actions.append(Note(what, reason, self.name, runner.host, runner.job, tasks))
            self.queue(tasks, first=True)

    def fail(self, tasks: list[int], cause: str) -> None:
        """For tasks that no runner holds, and that no host can run."""
        self._fail(self._failure(tasks, Failure(failure.HOST, cause)))

    def fail_attempt(self, share: Share, attempt: int, error: Failure) -> None:
        record = self._failure([share.held[attempt]], error)
        record["runner"], record["attempts"] = share.runner.id, [attempt]
        self._fail(record)

    def _failure(self, tasks: list[int], error: Failure) -> FailRecord:
        return {"is": "fail", "plan": self.ledger.plan_mark(), "tasks": tasks, "error": error.as_dict()}

    def _fail(self, record: FailRecord) -> None:
        for task in self.bad_hosts.trials.keys() & record["tasks"]:
            self.bad_hosts.clear(task)
        self.reading.end(record["tasks"])
        self.record(record, record["error"]["message"])
        self.context.actions.append(Note("given up", record["error"]["message"], self.name, tasks=record["tasks"]))

    def queue(self, tasks: list[int], first: bool) -> None:
        """Have tasks wait for a runner. With `first`, ahead of those that wait already."""
        if self.places.uniform and not (self.ledger.retries or self.policy.chosen):
            if tasks:
                self.backlog.add(_ANYWHERE, tasks, first)
            return
        for place, alike in groupby(self.reading.admit(tasks), self.place_of):
            if place.hosts is not None and not place.hosts:
                self.reroute(place, list(alike), give_up=True)
            else:
                self.backlog.add(place, list(alike), first)

    def place_again(self) -> None:
        """Held files have been lost, or found."""
        tasks, self.reading.parked = self.reading.parked, []
        for place in [place for place in self.backlog.queues if not place.avoid]:
            tasks += self.backlog.take(place)
        self.queue(sorted(tasks), first=True)

    def need_of(self, task: int) -> Resources | None:
        """None where all tasks need the same."""
        return self.places.need(task) if self.policy.chosen else None

    def place_of(self, task: int) -> Place:
        place = self._place_of_any_size(task)
        return place._replace(need=self.places.need(task)) if self.policy.chosen else place

    def _place_of_any_size(self, task: int) -> Place:
        homes, retry = self.places.homes(task), self.ledger.retries.get(task)
        if retry is None:
            if homes is not None:
                return Place(homes)
            if nearest := self.reading.nearest(task):
                return Place(near=nearest[0], holder=nearest[1])
            return Place(input=self.places.large_input(task))
        if homes is not None:
            homes = homes.difference(*map(aliases, retry.lacking))
        avoid = frozenset(retry.failed_on if self.hosts.has_another(homes, retry.failed_on) else ())
        return Place(homes, "", avoid, retry.memory, retry.alone)

    def reroute(self, place: Place, tasks: list[int], give_up: bool) -> None:
        """None of the tasks' hosts is there. Those whose files have URLs can run anywhere; others wait or fail."""
        troubles = [self.hosts.trouble_with(name, self.context.now) for name in sorted(place.hosts or ())]
        for has_urls, alike in groupby(tasks, self.places.has_urls):
            if has_urls:
                self.backlog.add(place._replace(hosts=None), list(alike))
            elif not give_up:
                self.backlog.add(place, list(alike))
            else:
                for task in alike:
                    self.fail([task], self._why_unreachable(task, troubles))

    def _why_unreachable(self, task: int, troubles: list[str]) -> str:
        lacking = [f"{host} lacks it" for host in self.ledger.retries.get(task, FIRST_TRY).lacking]
        cause, names = "; ".join(lacking + troubles) or "no host holds it", self.places.file_names(task)
        if len(names) > _MOST_FILES_NAMED:
            names = [*names[:_MOST_FILES_NAMED], "..."]
        return f"{', '.join(names)} can't be reached: {cause}" if names else cause

    def absent_hosts(self) -> set[str]:
        """Those that waiting tasks need."""
        return {demand.host for demand in self.backlog.demand if demand.host and not self.hosts.find(demand.host)}
