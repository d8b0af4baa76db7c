"""Where every task stands: waiting, held by a runner, or settled. The parts of the core share it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import Protocol

from roost.common import failure
from roost.common.failure import Failure
from roost.common.hosts import aliases
from roost.steward.core.backlog import Backlog, Place
from roost.steward.core.fleet import Fleet
from roost.steward.core.hosts import Hosts
from roost.steward.core.model import Action, Assign, Policy, TakeBack, Write
from roost.steward.core.pacing import Runner
from roost.steward.core.setbacks import Suspicions
from roost.store.ledger import Ledger
from roost.store.records import FIRST_TRY, FailRecord, Record, ReleaseRecord, RetryState

_ANYWHERE = Place()


class Needs(Protocol):
    """Where tasks can run."""

    @property
    def uniform(self) -> bool:
        """Whether every task can run anywhere equally well."""

    def homes(self, task: int) -> frozenset[str] | None: ...
    def large_input(self, task: int) -> str: ...
    def has_urls(self, task: int) -> bool: ...
    def subject(self, task: int) -> str: ...


class Board:
    def __init__(self, ledger: Ledger, policy: Policy, needs: Needs, now: float) -> None:
        self.ledger = ledger
        self.policy = policy
        self.needs = needs
        self.now = now
        self.backlog = Backlog()
        self.hosts = Hosts()
        self.fleet = Fleet(policy, self.hosts, now, adopted=ledger.held)
        self.suspicions = Suspicions()
        self.actions: list[Action] = []

    @property
    def unfinished(self) -> int:
        return self.backlog.size + sum(map(len, self.ledger.held.values()))

    def record(self, record: Record) -> None:
        self.ledger.apply(record)
        self.actions.append(Write(record))

    def held(self, runner: Runner) -> dict[int, int]:
        return self.ledger.held.get(runner.id) or {}

    def assign(self, runner: Runner, tasks: list[int]) -> Assign | None:
        if not tasks:
            return None
        first, plan = self.ledger.next_attempt, self.ledger.plan_mark()
        self.record({"is": "assign", "plan": plan, "runner": runner.id, "first": first, "tasks": tasks})
        return Assign(runner.id, runner.host, first, tasks)

    def release(self, runner: str, attempts: Iterable[int], setbacks: RetryState | None = None) -> None:
        held = self.ledger.held.get(runner, {})
        tasks = {attempt: held[attempt] for attempt in attempts if attempt in held}
        if tasks:
            record: ReleaseRecord = {"is": "release", "runner": runner, "attempts": list(tasks)}
            self.record({**record, "setbacks": setbacks} if setbacks else record)
            self.queue(sorted(tasks.values()), first=True)

    def fail(
        self, tasks: list[int], message: str, kind: str = failure.HOST, runner: str = "", attempts: Iterable[int] = ()
    ) -> None:
        for task in tasks if self.suspicions.trials else ():
            self.suspicions.acquit(task)
        error = Failure(kind, message).as_dict()
        record: FailRecord = {"is": "fail", "plan": self.ledger.plan_mark(), "tasks": tasks, "error": error}
        self.record({**record, "runner": runner, "attempts": list(attempts)} if runner else record)

    def queue(self, tasks: list[int], first: bool) -> None:
        if self.needs.uniform and not self.ledger.retries:
            if tasks:
                self.backlog.add(_ANYWHERE, tasks, first)
            return
        for place, alike in groupby(tasks, self.place_of):
            if place.hosts is not None and not place.hosts:
                self.strand(place, list(alike))
            else:
                self.backlog.add(place, list(alike), first)

    def place_of(self, task: int) -> Place:
        homes = self.needs.homes(task)
        setbacks = self.ledger.retries.get(task)
        if setbacks is None:
            return Place(homes) if homes is not None else Place(input=self.needs.large_input(task))
        if homes is not None:
            homes = homes.difference(*map(aliases, setbacks.lacking))
        avoid = frozenset(setbacks.failed_on if self.hosts.another(homes, setbacks.failed_on) else ())
        return Place(homes, "", avoid, setbacks.memory, setbacks.alone)

    def strand(self, place: Place, tasks: list[int], give_up: bool = True) -> None:
        """No host that holds their files is left. Those with URLs can run anywhere."""
        troubles = [self.hosts.trouble_with(name, self.now) for name in sorted(place.hosts or ())]
        for has_urls, alike in groupby(tasks, self.needs.has_urls):
            if has_urls or not give_up:
                self.backlog.add(place._replace(hosts=None) if has_urls else place, list(alike))
                continue
            for task in alike:
                lacking = [f"{host} lacks it" for host in self.ledger.retries.get(task, FIRST_TRY).lacking]
                self.fail([task], self.needs.subject(task) + ("; ".join(lacking + troubles) or "no host holds it"))

    def spare(self, runner: Runner) -> int:
        """Tasks that it holds and has no slot for."""
        return 0 if runner.wave or not runner.slots else len(self.held(runner)) - runner.slots

    def take_back(self, runner: Runner, count: int) -> None:
        if count and not runner.giving_back:
            runner.giving_back = True
            self.actions.append(TakeBack(runner.id, count))


class Part:
    """A part of the core, with short names for what is on the board."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.ledger = board.ledger
        self.policy = board.policy
        self.needs = board.needs
        self.backlog = board.backlog
        self.hosts = board.hosts
        self.fleet = board.fleet
        self.suspicions = board.suspicions
