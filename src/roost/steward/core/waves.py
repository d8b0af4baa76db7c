"""Where Chirp is off, each job carries one bunch with it: a wave."""

from __future__ import annotations

import math

from roost.common.hosts import aliases
from roost.spec.limits import MAX_POINTS
from roost.steward.core.backlog import Place
from roost.steward.core.board import Board, Part
from roost.steward.core.model import Ask, Submit
from roost.steward.core.pacing import Runner

_WAVE_SECONDS = 300.0


class Waves(Part):
    def __init__(self, board: Board) -> None:
        super().__init__(board)
        self.are_needed = False
        self.pace: float | None = None  # seconds a task, in the last wave
        self._limit = MAX_POINTS

    def send(self, submit: Submit) -> None:
        """In place of the jobs that it asks for."""
        for _ in range(submit.jobs):
            self._send_one(submit.ask, math.ceil(submit.slots / submit.jobs))

    def _send_one(self, ask: Ask, share: int) -> None:
        machine = self.hosts.usable.get(ask.host or "") or next(iter(self.hosts.usable.values()), None)
        slots = math.ceil(machine.slots / machine.offers) if machine else 1
        count = min(
            share,
            self._limit,
            slots * (4 if self.pace is None else max(1, int(_WAVE_SECONDS / self.pace))),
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
            self.board.actions.append(Submit(ask, 1, len(tasks), self.board.assign(runner, tasks)))

    def suspects(self, runner: Runner) -> list[int]:
        """A wave that dies says nothing of how far it got, so waves shrink until one has few enough to suspect."""
        held = list(self.board.held(runner))
        few = len(held) <= 4 * max(1, runner.slots)
        self._limit = MAX_POINTS if few else len(held) // 4
        return held if few else []
