"""Giving tasks to runners, and taking them back for idle ones."""

from __future__ import annotations

import math
from functools import partial

from roost.common.hosts import aliases
from roost.steward.core.backlog import Place
from roost.steward.core.board import Part
from roost.steward.core.pacing import Runner, top_up


class Dealer(Part):
    def _may_run(self, runner: Runner, holding: int, place: Place) -> bool:
        host = runner.host
        if host in place.avoid or (place.hosts is not None and place.hosts.isdisjoint(aliases(host))):
            return False
        if place.exclusive and (holding or runner.memory < place.memory):
            return False
        if self.suspicions.paused(host) and not place.avoid and self.hosts.another(place.hosts, [host]):
            return False
        return not (self.hosts.is_draining(host) and self.hosts.another(place.hosts, [host]))

    def feed(self) -> None:
        runners = [runner for runner in self.fleet.runners.values() if runner.accepting]
        if not (self.backlog.size and runners):
            return
        left, total_rate = self.board.unfinished, sum(runner.rate(self.board.now) for runner in runners)
        # Empty slots everywhere are filled before anyone gets tasks to keep in hand.
        for filling in (True, False):
            for runner in sorted(
                runners, key=lambda runner: (not runner.ready, len(self.board.held(runner)) - runner.slots)
            ):
                holding = len(self.board.held(runner))
                runner.exclusive &= bool(holding)
                if self.backlog.size and not runner.exclusive and runner.host not in self.hosts.banned:
                    count = top_up(runner, holding, left, total_rate, self.board.now)
                    if filling or self.hosts.is_draining(runner.host):
                        count = min(count, runner.slots - holding)
                    if count > 0 and (assign := self.board.assign(runner, self._pick(runner, holding, count))):
                        self.board.actions.append(assign)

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

    def _unstarted(self, runner: Runner) -> int:
        """Tasks that would start sooner on a runner with a free slot."""
        is_slow_to_start = runner.accepting and not runner.ready and self.board.now > runner.joined_at + 1
        return len(self.board.held(runner)) if is_slow_to_start else self.board.spare(runner)

    def rebalance(self) -> None:
        runners = self.fleet.runners.values()
        able = [runner for runner in runners if runner.accepting and runner.ready and not runner.exclusive]
        hungry = [runner for runner in able if self.board.spare(runner) < 0]
        if not hungry:
            return
        laden = sorted(
            (each for each in runners if self._unstarted(each) > 0 and not each.giving_back), key=self._unstarted
        )
        left, total_rate = self.board.unfinished, sum(runner.rate(self.board.now) for runner in runners)
        for runner in hungry if laden else ():
            holding = len(self.board.held(runner))
            if runner.host in self.hosts.banned or not top_up(runner, holding, left, total_rate, self.board.now):
                continue
            for other in reversed(laden[-8:]):
                if self._may_run(runner, holding, self.board.place_of(next(reversed(self.board.held(other).values())))):
                    self.board.take_back(other, math.ceil(self._unstarted(other) / 2))
                    laden.remove(other)
                    break
