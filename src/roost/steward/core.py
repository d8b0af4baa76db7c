"""The steward's decisions. Events go in and actions come out; there is no clock or I/O in here.

Every change to what is known of tasks is a record, applied to the ledger and returned as a `Write` ahead of the
actions that depend on it. A new core on a replayed ledger therefore carries on where the last one stopped.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Protocol

from roost.plan.hosts import aliases
from roost.results.ledger import NO_SETBACKS, Ledger, Record, Setbacks
from roost.runner import failure
from roost.runner.failure import Failure
from roost.spec.limits import MAX_POINTS
from roost.steward.backlog import Backlog, Place
from roost.steward.fleet import Fleet, Loss
from roost.steward.hosts import Hosts
from roost.steward.model import Action, Assign, Census, Job, Policy, Report, Submit, TakeBack, Write
from roost.steward.pacing import Runner, top_up
from roost.steward.setbacks import Suspicions, after_death, after_error
from roost.words import counted, listed

_ANYWHERE = Place()
_ELSEWHERE_WAIT = 60.0  # how long a retry waits for another host
_WAVE_SECONDS = 300.0


class Needs(Protocol):
    """Where tasks can run."""

    @property
    def uniform(self) -> bool:
        """Whether every task can run anywhere equally well."""

    def homes(self, task: int) -> frozenset[str] | None: ...
    def large_input(self, task: int) -> str: ...
    def has_urls(self, task: int) -> bool: ...
    def subject(self, task: int) -> str: ...


class Core:
    def __init__(self, ledger: Ledger, policy: Policy, needs: Needs, now: float) -> None:
        self.ledger = ledger
        self.policy = policy
        self.needs = needs
        self.now = now
        self.backlog = Backlog()
        self.hosts = Hosts()
        self.fleet = Fleet(policy, self.hosts, now, adopted=ledger.held)
        self.suspicions = Suspicions()
        self.waves = False  # whether bunches must travel with their jobs
        self._actions: list[Action] = []
        self._avoiding_since: dict[Place, float] = {}
        self._patrol_at = now
        self._wave_pace: float | None = None
        self._wave_limit = MAX_POINTS

    @property
    def unfinished(self) -> int:
        return self.backlog.size + sum(map(len, self.ledger.held.values()))

    def add(self, tasks: Iterable[int]) -> None:
        """Queue tasks that have no result and that no runner holds."""
        self._queue(list(tasks), first=False)
        self._patrol_at = self.now

    def task_of(self, runner: str, attempt: int) -> int | None:
        """None unless this is the task's current attempt."""
        return self.ledger.held[runner].get(attempt) if runner in self.ledger.held else None

    def on_time(self, now: float) -> None:
        self.fleet.on_time(now)
        self.now = now

    def on_census(self, census: Census) -> None:
        self.hosts.on_census(census, self.now)
        self._patrol_at = self.now

    def on_draining(self, hosts: frozenset[str]) -> None:
        before, self.hosts.draining = self.hosts.draining, hosts
        for runner in self.fleet.runners.values():
            if hosts != before and self.hosts.is_draining(runner.host) and not runner.wave:
                self._take_back(runner, len(self._held(runner)))

    def on_jobs(self, jobs: Sequence[Job]) -> None:
        self._suffer(self.fleet.on_jobs(jobs))

    def on_submitted(self, submit: Submit, jobs: Sequence[str], refusal: str = "") -> None:
        self._suffer(self.fleet.on_submitted(submit, jobs, refusal))

    def on_garbled(self, runner: str, cause: str) -> None:
        """What it sent can't be trusted, or some of it is lost."""
        self._suffer(self.fleet.expel(runner, cause))

    def on_report(self, report: Report) -> None:
        runner, losses = self.fleet.on_report(report)
        if runner:
            self.backlog.note_held(runner.host, report.cached)
            if report.rows:
                self._on_rows(runner, report)
            if report.returned is not None:
                runner.giving_back = False
                self._release(runner.id, report.returned)
            if report.holding is not None:
                kept, epoch = set(report.holding), self.ledger.epoch
                self._release(
                    runner.id, [each for each in self._held(runner) if each >> 32 < epoch and each not in kept]
                )
        self._suffer(losses)

    def decide(self) -> list[Action]:
        if self.now >= self._patrol_at:
            self._patrol_at = self.now + 0.5
            self._patrol()
        self._feed()
        self._rebalance()
        self._staff()
        return self.written()

    def written(self) -> list[Action]:
        """The actions that events have called for, without deciding anything more."""
        actions, self._actions = self._actions + self.fleet.actions, []
        self.fleet.actions = []
        return actions

    def needs_host(self, name: str) -> bool:
        """Whether work is under way there, or waits that no other host can do."""
        busy = (runner for runner in self.fleet.runners.values() if self._held(runner))
        if any(name in aliases(runner.host) or not runner.host for runner in busy):
            return True
        host = self.hosts.find(name) or name
        pinned = [place for alias in aliases(host) for place in self.backlog.pinned_to(alias)]
        if any(not self.hosts.another(place.hosts, [host]) for place in pinned):
            return True
        anywhere = any(ask.host is None for ask in self.backlog.demand)
        return anywhere and host in self.hosts.usable and not self.hosts.another(None, [host])

    def waits(self) -> list[str]:
        """Why tasks aren't running, in plain words."""
        absent = sorted({ask.host for ask in self.backlog.demand if ask.host and not self.hosts.find(ask.host)})
        reasons = [self.hosts.trouble_with(name, self.now) for name in absent[:5]] if self.hosts.census else []
        if self.backlog.size and self.hosts.census and not self.hosts.usable:
            reasons.append(self.hosts.why_none())
        if self.suspicions.trials:
            reasons.append(
                f"tasks keep failing on {listed(set(self.suspicions.trials.values()))}; trying one elsewhere"
            )
        return reasons + self.fleet.waits(bool(self.backlog.size))

    # Results

    def _record(self, record: Record) -> None:
        self.ledger.apply(record)
        self._actions.append(Write(record))

    def _held(self, runner: Runner) -> dict[int, int]:
        return self.ledger.held.get(runner.id) or {}

    def _on_rows(self, runner: Runner, report: Report) -> None:
        held = self._held(runner)
        rows = list({row[0]: row for row in report.rows if row[0] in held}.values())
        if not rows:
            return
        runner.time(sum([row[2] for row in rows]) / 1e6, len(rows), self.now)
        if runner.wave:
            self._wave_pace = runner.pace
        failed = [row for row in rows if row[7] and "error" in row[7]]
        if failed:
            rows = [row for row in rows if not (row[7] and "error" in row[7])]
        succeeded = [held[row[0]] for row in rows]
        rows += [row for row in failed if self._is_final(runner, row)]
        if rows:
            self._record({"is": "results", "runner": runner.id, "host": runner.host, "skew": report.skew, "rows": rows})
            self.fleet.on_progress()
        if succeeded:
            self.hosts.pardon(runner.host)
            for host, tasks in self.suspicions.on_successes(succeeded, runner.host):
                self._convict(host, tasks)
        for host, tasks in self.suspicions.unsettled():
            self._retry_elsewhere(host, tasks)

    def _is_final(self, runner: Runner, row: list[Any]) -> bool:
        """Deal with a failed attempt."""
        task, error = self._held(runner)[row[0]], row[7]["error"]
        before = self.ledger.setbacks.get(task, NO_SETBACKS)
        setbacks = None
        if error["kind"] == failure.HOST_FAULT:
            self.hosts.strike(runner.host, error["message"])
        if error["kind"] in (
            failure.EXIT,
            failure.EXCEPTION,
            failure.CRASH,
            failure.OUTPUTS,
            failure.COLUMNS,
            failure.DISK,
        ):
            setbacks = self._second_opinion(task, before, runner.host)
        if setbacks is None:
            self.suspicions.acquit(task)
            had = before.memory or self.policy.memory or max(row[3] << 10, runner.memory // runner.slots)
            most = max((machine.memory for machine in self.hosts.usable.values()), default=had)
            setbacks = after_error(before, error, runner.host, self.policy, had, most)
        if setbacks:
            self._release(runner.id, [row[0]], setbacks)
        return setbacks is None

    def _second_opinion(self, task: int, before: Setbacks, host: str) -> Setbacks | None:
        """A free try on another host, where this one may be to blame."""
        tried = (*before.failed_on, host)
        suspected = host in self.hosts.banned or self.suspicions.on_failure(task, host)
        if not suspected or len(set(tried)) > 3 or not self.hosts.another(self.needs.homes(task), tried):
            return None
        if host not in self.hosts.banned:
            self.suspicions.trials.setdefault(task, host)
        return before._replace(failed_on=tried)

    def _retry_elsewhere(self, host: str, tasks: list[int]) -> None:
        """Take back one failure, as a further trial of its host."""
        for task in tasks:
            result, homes = self.ledger.result(task), self.needs.homes(task)
            if result and result.error and result.host == host and self.hosts.another(homes, [host]):
                self.suspicions.trials[task] = host
                self._record({"is": "forget", "points": [self.ledger.points[task]]})
                self.backlog.add(Place(homes, avoid=frozenset([host])), [task])
                return

    def _convict(self, host: str, tasks: list[int]) -> None:
        results = [(task, self.ledger.result(task)) for task in dict.fromkeys(tasks)]
        wronged = {task: result.error for task, result in results if result and result.error and result.host == host}
        example = f" ({next(iter(wronged.values()))['message']})" if wronged else ""
        self.hosts.ban(
            host, f"{counted(len(tasks), 'task')} in a row failed there{example}, and one then worked elsewhere"
        )
        self._record({"is": "forget", "points": [self.ledger.points[task] for task in wronged]})
        self._queue(list(wronged), first=True)

    def _release(self, runner: str, attempts: Iterable[int], setbacks: Setbacks | None = None) -> None:
        held = self.ledger.held.get(runner, {})
        tasks = {attempt: held[attempt] for attempt in attempts if attempt in held}
        if tasks:
            record = {"is": "release", "runner": runner, "attempts": list(tasks)}
            self._record({**record, "setbacks": setbacks} if setbacks else record)
            self._queue(sorted(tasks.values()), first=True)

    def _fail(self, tasks: list[int], message: str, kind: str = failure.HOST, **release: object) -> None:
        for task in tasks if self.suspicions.trials else ():
            self.suspicions.acquit(task)
        error = Failure(kind, message).as_dict()
        self._record({"is": "fail", "plan": self.ledger.plan_mark(), "tasks": tasks, "error": error, **release})

    def _suffer(self, losses: Iterable[Loss]) -> None:
        for loss in losses:
            held = self.ledger.held.get(loss.runner.id, {})
            # Its last word on what was running may be out of date, so the next in line are suspects too.
            suspects = [*loss.runner.running, *list(held)[: 2 * loss.runner.slots]] if loss.unexplained else []
            if loss.runner.wave and loss.unexplained:
                # A wave says nothing of how far it got, so waves shrink until one has few enough to suspect.
                few = len(held) <= 4 * max(1, loss.runner.slots)
                suspects, self._wave_limit = (list(held), MAX_POINTS) if few else ([], len(held) // 4)
            for attempt in [attempt for attempt in dict.fromkeys(suspects) if attempt in held]:
                self._blame(loss, attempt)
            self._release(loss.runner.id, list(held))

    def _blame(self, loss: Loss, attempt: int) -> None:
        runner = loss.runner
        task = self._held(runner)[attempt]
        before = self.ledger.setbacks.get(task, NO_SETBACKS)
        if loss.out_of_memory and before.alone:
            kind, message = failure.MEMORY, f"it outgrew its job's memory on {runner.host}: {loss.cause}"
            most = max((machine.memory for machine in self.hosts.usable.values()), default=runner.memory)
            setbacks = after_error(before, {"kind": kind}, runner.host, self.policy, runner.memory, most)
        else:
            kind, message = failure.CRASH, f"its runner died each time it ran, last on {runner.host}: {loss.cause}"
            setbacks = after_death(before, loss.out_of_memory)
        if setbacks:
            self._release(runner.id, [attempt], setbacks)
        else:
            self._fail([task], message, kind, runner=runner.id, attempts=[attempt])

    # Placing tasks

    def _queue(self, tasks: list[int], first: bool) -> None:
        if self.needs.uniform and not self.ledger.setbacks:
            if tasks:
                self.backlog.add(_ANYWHERE, tasks, first)
            return
        for place, alike in groupby(tasks, self._place_of):
            if place.hosts is not None and not place.hosts:
                self._strand(place, list(alike))
            else:
                self.backlog.add(place, list(alike), first)

    def _place_of(self, task: int) -> Place:
        homes = self.needs.homes(task)
        setbacks = self.ledger.setbacks.get(task)
        if setbacks is None:
            return Place(homes) if homes is not None else Place(input=self.needs.large_input(task))
        if homes is not None:
            homes = homes.difference(*map(aliases, setbacks.lacking))
        avoid = frozenset(setbacks.failed_on if self.hosts.another(homes, setbacks.failed_on) else ())
        return Place(homes, "", avoid, setbacks.memory, setbacks.alone)

    def _strand(self, place: Place, tasks: list[int], give_up: bool = True) -> None:
        """No host that holds their files is left. Those with URLs can run anywhere."""
        troubles = [self.hosts.trouble_with(name, self.now) for name in sorted(place.hosts or ())]
        for has_urls, alike in groupby(tasks, self.needs.has_urls):
            if has_urls or not give_up:
                self.backlog.add(place._replace(hosts=None) if has_urls else place, list(alike))
                continue
            for task in alike:
                lacking = [f"{host} lacks it" for host in self.ledger.setbacks.get(task, NO_SETBACKS).lacking]
                self._fail([task], self.needs.subject(task) + ("; ".join(lacking + troubles) or "no host holds it"))

    def _may_run(self, runner: Runner, holding: int, place: Place) -> bool:
        host = runner.host
        if host in place.avoid or (place.hosts is not None and place.hosts.isdisjoint(aliases(host))):
            return False
        if place.exclusive and (holding or runner.memory < place.memory):
            return False
        if self.suspicions.paused(host) and not place.avoid and self.hosts.another(place.hosts, [host]):
            return False
        return not (self.hosts.is_draining(host) and self.hosts.another(place.hosts, [host]))

    def _feed(self) -> None:
        runners = [runner for runner in self.fleet.runners.values() if runner.accepting]
        if not (self.backlog.size and runners):
            return
        left, total_rate = self.unfinished, sum(runner.rate(self.now) for runner in runners)
        # Empty slots everywhere are filled before anyone gets tasks to keep in hand.
        for filling in (True, False):
            for runner in sorted(
                runners, key=lambda runner: (not runner.ready, len(self._held(runner)) - runner.slots)
            ):
                holding = len(self._held(runner))
                runner.exclusive &= bool(holding)
                if self.backlog.size and not runner.exclusive and runner.host not in self.hosts.banned:
                    count = top_up(runner, holding, left, total_rate, self.now)
                    if filling or self.hosts.is_draining(runner.host):
                        count = min(count, runner.slots - holding)
                    if count > 0 and (assign := self._assign(runner, self._pick(runner, holding, count))):
                        self._actions.append(assign)

    def _pick(self, runner: Runner, holding: int, count: int) -> list[int]:
        tasks: list[int] = []
        while len(tasks) < count:
            place = self.backlog.next_for(runner.host, partial(self._may_run, runner, holding + len(tasks)))
            if place is None:
                break
            if place.exclusive:
                runner.exclusive = True
                return self.backlog.take(place, 1 if place.alone else min(count, runner.memory // place.memory))
            if place.input:
                self.backlog.note_held(runner.host, [place.input])
            tasks += self.backlog.take(place, count - len(tasks))
        return tasks

    def _assign(self, runner: Runner, tasks: list[int]) -> Assign | None:
        if not tasks:
            return None
        first, plan = self.ledger.next_attempt, self.ledger.plan_mark()
        self._record({"is": "assign", "plan": plan, "runner": runner.id, "first": first, "tasks": tasks})
        return Assign(runner.id, runner.host, first, tasks)

    def _spare(self, runner: Runner) -> int:
        """Tasks that it holds and has no slot for."""
        return 0 if runner.wave or not runner.slots else len(self._held(runner)) - runner.slots

    def _unstarted(self, runner: Runner) -> int:
        """Tasks that would start sooner on a runner with a free slot."""
        is_slow_to_start = runner.accepting and not runner.ready and self.now > runner.joined_at + 1
        return len(self._held(runner)) if is_slow_to_start else self._spare(runner)

    def _rebalance(self) -> None:
        runners = self.fleet.runners.values()
        able = [runner for runner in runners if runner.accepting and runner.ready and not runner.exclusive]
        hungry = [runner for runner in able if self._spare(runner) < 0]
        if not hungry:
            return
        laden = sorted(
            (each for each in runners if self._unstarted(each) > 0 and not each.giving_back), key=self._unstarted
        )
        left, total_rate = self.unfinished, sum(runner.rate(self.now) for runner in runners)
        for runner in hungry if laden else ():
            holding = len(self._held(runner))
            if runner.host in self.hosts.banned or not top_up(runner, holding, left, total_rate, self.now):
                continue
            for other in reversed(laden[-8:]):
                if self._may_run(runner, holding, self._place_of(next(reversed(self._held(other).values())))):
                    self._take_back(other, math.ceil(self._unstarted(other) / 2))
                    laden.remove(other)
                    break

    def _take_back(self, runner: Runner, count: int) -> None:
        if count and not runner.giving_back:
            runner.giving_back = True
            self._actions.append(TakeBack(runner.id, count))

    # Runners and hosts

    def _staff(self) -> None:
        spare = sum(max(0, self._spare(runner)) for runner in self.fleet.runners.values())
        for submit in self.fleet.staff(self.backlog.demand, spare if self.needs.uniform else 0):
            if not self.waves:
                self._actions.append(submit)
                continue
            tasks_each = math.ceil(submit.slots / submit.jobs)
            for _ in range(submit.jobs):
                self._send_wave(submit, tasks_each)

    def _send_wave(self, submit: Submit, share: int) -> None:
        ask = submit.ask
        machine = self.hosts.usable.get(ask.host or "") or next(iter(self.hosts.usable.values()), None)
        slots = math.ceil(machine.slots / machine.offers) if machine else 1
        count = min(
            share,
            self._wave_limit,
            slots * (4 if self._wave_pace is None else max(1, int(_WAVE_SECONDS / self._wave_pace))),
        )
        tasks: list[int] = []

        def fits(place: Place) -> bool:
            here = not place.hosts.isdisjoint(aliases(ask.host or "")) if place.hosts else ask.host is None
            avoided = ask.host not in place.avoid if ask.host else place.avoid <= ask.avoid or bool(self.hosts.draining)
            return here and avoided and (place.memory, place.alone) == (ask.memory, ask.alone)

        while len(tasks) < count and (place := self.backlog.next_for(ask.host or "", fits)):
            tasks += self.backlog.take(place, count - len(tasks))
        if tasks:
            runner = self.fleet.enlist_wave(f"w{self.ledger.next_attempt:x}", ask.host or "", slots)
            self._actions.append(Submit(ask, 1, len(tasks), self._assign(runner, tasks)))

    def _patrol(self) -> None:
        self.hosts.suspected = frozenset(self.suspicions.trials.values())
        self._suffer(self.fleet.patrol(self.ledger.held, bool(self.backlog.size)))
        for runner in self.fleet.runners.values():
            if runner.host in self.hosts.banned or self.suspicions.paused(runner.host):
                self._take_back(runner, max(0, self._spare(runner)))
        self._stop_avoiding()
        if self.hosts.census is not None:
            self._give_up_on_absent_hosts()
        if cause := self._hopeless():
            for place in list(self.backlog.queues):
                self._fail(self.backlog.take(place), cause)

    def _stop_avoiding(self) -> None:
        avoiding = [place for place in self.backlog.retries() if place.avoid]
        self._avoiding_since = {place: self._avoiding_since.get(place, self.now) for place in avoiding}
        for place, since in self._avoiding_since.items():
            is_trial = not self.suspicions.trials.keys().isdisjoint(self.backlog.queues[place])
            will_get_a_turn = any(
                each.host not in place.avoid and self._held(each) for each in self.fleet.runners.values()
            )
            if is_trial and will_get_a_turn and place.hosts is None:
                self._avoiding_since[place] = self.now  # or a bad host would eat the sweep during one long task
            elif self.now > since + _ELSEWHERE_WAIT or not self.hosts.another(place.hosts, place.avoid):
                tasks = self.backlog.take(place)
                for task in tasks:
                    self.suspicions.acquit(task)
                self.backlog.add(place._replace(avoid=frozenset()), tasks, first=True)

    def _give_up_on_absent_hosts(self) -> None:
        absent = {ask.host for ask in self.backlog.demand if ask.host and not self.hosts.find(ask.host)}
        patience = self.policy.host_wait
        expired = {
            name for name in absent if self.hosts.absent_for(name, self.now) >= patience or self.hosts.is_banned(name)
        }
        for name in sorted(absent):
            for place in self.backlog.pinned_to(name):
                if place.hosts and place.hosts <= absent and place in self.backlog.queues:
                    self._strand(place, self.backlog.take(place), give_up=place.hosts <= expired)

    def _hopeless(self) -> str | None:
        if not self.backlog.size or self.fleet.has_live_runner():
            return None
        if self.fleet.given_up:
            return self.fleet.given_up
        if self.hosts.census is None or self.hosts.usable or not any(ask.host is None for ask in self.backlog.demand):
            return None
        all_banned = self.hosts.banned and self.hosts.ever_seen <= self.hosts.banned.keys()
        waited = self.hosts.absent_for("", self.now) >= self.policy.host_wait
        return self.hosts.why_none() if all_banned or waited else None
