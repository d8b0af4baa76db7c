"""The way into the core: it takes each event to the part that it concerns, and gathers the actions.

Every change to what is known of tasks is a record, applied to the ledger and returned as a `Write` ahead of the
actions that depend on it. A new core on a replayed ledger therefore carries on where the last one stopped.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from roost.common.hosts import aliases
from roost.humanize import listed
from roost.steward.core.backlog import Place
from roost.steward.core.board import Board, Needs, Part
from roost.steward.core.dealer import Dealer
from roost.steward.core.fleet import Loss
from roost.steward.core.model import Action, Census, Job, Policy, Report, Submit
from roost.steward.core.verdicts import Verdicts
from roost.steward.core.waves import Waves
from roost.store.ledger import Ledger

_ELSEWHERE_WAIT = 60.0  # how long a retry waits for another host


class Core(Part):
    def __init__(self, ledger: Ledger, policy: Policy, needs: Needs, now: float) -> None:
        super().__init__(Board(ledger, policy, needs, now))
        self.verdicts = Verdicts(self.board)
        self.dealer = Dealer(self.board)
        self.waves = Waves(self.board)
        self._avoiding_since: dict[Place, float] = {}
        self._patrol_at = self._deal_at = now

    def add(self, tasks: Iterable[int]) -> None:
        """Queue tasks that have no result and that no runner holds."""
        self.board.queue(list(tasks), first=False)
        self._patrol_at = self.board.now

    def task_of(self, runner: str, attempt: int) -> int | None:
        """None unless this is the task's current attempt."""
        return self.ledger.held[runner].get(attempt) if runner in self.ledger.held else None

    def on_time(self, now: float) -> None:
        self.fleet.on_time(now)
        self.board.now = now

    def on_census(self, census: Census) -> None:
        self.hosts.on_census(census, self.board.now)
        self._patrol_at = self.board.now

    def on_draining(self, hosts: frozenset[str]) -> None:
        before, self.hosts.draining = self.hosts.draining, hosts
        for runner in self.fleet.runners.values():
            if hosts != before and self.hosts.is_draining(runner.host) and not runner.wave:
                self.board.take_back(runner, len(self.board.held(runner)))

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
                self.verdicts.on_rows(runner, report)
                self.waves.pace = runner.pace if runner.wave else self.waves.pace
            if report.returned is not None:
                runner.giving_back = False
                self.board.release(runner.id, report.returned)
            if report.holding is not None:
                kept, epoch = set(report.holding), self.ledger.epoch
                self.board.release(
                    runner.id, [each for each in self.board.held(runner) if each >> 32 < epoch and each not in kept]
                )
        self._suffer(losses)

    def decide(self) -> list[Action]:
        if self.board.now >= self._patrol_at:
            self._patrol_at = self.board.now + 0.5
            self._patrol()
        if self.board.now >= self._deal_at:
            # Dealing looks at every runner, so a large fleet gets it less often. Each has work in hand meanwhile.
            self._deal_at = self.board.now + min(0.5, (len(self.fleet.runners) - 20) / 4000)
            self.dealer.feed()
            self.dealer.rebalance()
            self._staff()
        return self.written()

    def written(self) -> list[Action]:
        """The actions that events have called for, without deciding anything more."""
        actions, self.board.actions = self.board.actions + self.fleet.actions, []
        self.fleet.actions = []
        return actions

    def needs_host(self, name: str) -> bool:
        """Whether work is under way there, or waits that no other host can do."""
        busy = (runner for runner in self.fleet.runners.values() if self.board.held(runner))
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
        absent = sorted(self._absent_hosts())
        reasons = [self.hosts.trouble_with(name, self.board.now) for name in absent[:5]] if self.hosts.census else []
        if self.backlog.size and self.hosts.census and not self.hosts.usable:
            reasons.append(self.hosts.why_none())
        if self.suspicions.trials:
            reasons.append(
                f"tasks keep failing on {listed(set(self.suspicions.trials.values()))}; trying one elsewhere"
            )
        return reasons + self.fleet.waits(bool(self.backlog.size))

    def _staff(self) -> None:
        spare = sum(max(0, self.board.spare(runner)) for runner in self.fleet.runners.values())
        for submit in self.fleet.staff(self.backlog.demand, spare if self.needs.uniform else 0):
            if self.waves.are_needed:
                self.waves.send(submit)
            else:
                self.board.actions.append(submit)

    def _suffer(self, losses: Iterable[Loss]) -> None:
        for loss in losses:
            held = self.ledger.held.get(loss.runner.id, {})
            # Its last word on what was running may be out of date, so the next in line are suspects too.
            suspects = [*loss.runner.running, *list(held)[: 2 * loss.runner.slots]] if loss.unexplained else []
            if loss.runner.wave and loss.unexplained:
                suspects = self.waves.suspects(loss.runner)
            for attempt in [attempt for attempt in dict.fromkeys(suspects) if attempt in held]:
                self.verdicts.blame(loss, attempt)
            self.board.release(loss.runner.id, list(held))

    def _patrol(self) -> None:
        self.hosts.suspected = frozenset(self.suspicions.trials.values())
        self._suffer(self.fleet.patrol(self.ledger.held, bool(self.backlog.size)))
        for runner in self.fleet.runners.values():
            if runner.host in self.hosts.banned or self.suspicions.paused(runner.host):
                self.board.take_back(runner, max(0, self.board.spare(runner)))
        self._stop_avoiding()
        if self.hosts.census is not None:
            self._give_up_on_absent_hosts()
        if cause := self._hopeless():
            for place in list(self.backlog.queues):
                self.board.fail(self.backlog.take(place), cause)

    def _stop_avoiding(self) -> None:
        avoiding = [place for place in self.backlog.retries() if place.avoid]
        self._avoiding_since = {place: self._avoiding_since.get(place, self.board.now) for place in avoiding}
        for place, since in self._avoiding_since.items():
            is_trial = not self.suspicions.trials.keys().isdisjoint(self.backlog.queues[place])
            will_get_a_turn = any(
                each.host not in place.avoid and self.board.held(each) for each in self.fleet.runners.values()
            )
            if is_trial and will_get_a_turn and place.hosts is None:
                self._avoiding_since[place] = self.board.now  # or a bad host would eat the sweep during one long task
            elif self.board.now > since + _ELSEWHERE_WAIT or not self.hosts.another(place.hosts, place.avoid):
                tasks = self.backlog.take(place)
                for task in tasks:
                    self.suspicions.acquit(task)
                self.backlog.add(place._replace(avoid=frozenset()), tasks, first=True)

    def _absent_hosts(self) -> set[str]:
        return {ask.host for ask in self.backlog.demand if ask.host and not self.hosts.find(ask.host)}

    def _give_up_on_absent_hosts(self) -> None:
        absent = self._absent_hosts()
        patience = self.policy.host_wait
        expired = {
            name
            for name in absent
            if self.hosts.absent_for(name, self.board.now) >= patience or self.hosts.is_banned(name)
        }
        for name in sorted(absent):
            for place in self.backlog.pinned_to(name):
                if place.hosts and place.hosts <= absent and place in self.backlog.queues:
                    self.board.strand(place, self.backlog.take(place), give_up=place.hosts <= expired)

    def _hopeless(self) -> str | None:
        if not self.backlog.size or self.fleet.runners:
            return None
        if self.fleet.given_up:
            return self.fleet.given_up
        if self.hosts.census is None or self.hosts.usable or not any(ask.host is None for ask in self.backlog.demand):
            return None
        all_banned = self.hosts.banned and self.hosts.ever_seen <= self.hosts.banned.keys()
        waited = self.hosts.absent_for("", self.board.now) >= self.policy.host_wait
        return self.hosts.why_none() if all_banned or waited else None
