"""Turnstiles across a whole run. Its stewards share one table, which each changes only under a lock."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roost.errors import suggestion
from roost.files import locked, read_json, write_json
from roost.protocol.messages import Message
from roost.runner.tickets import COPY_TURNSTILE

_COPIES_AT_ONCE = 4
_MARGIN = 1.3  # a holder stops at the end of its lease; its place is kept a little longer

Table = dict[str, list[Any]]  # by ticket, oldest first: its turnstile, when it lapses, and whether it is admitted


class Turnstiles:
    def __init__(self, folder: Path, sizes: Mapping[str, int], lease: float) -> None:
        self.folder = folder
        self.sizes = {COPY_TURNSTILE: _COPIES_AT_ONCE, **sizes}
        self.lease = lease
        self.waiting: Counter[str] = Counter()
        self._asked: dict[str, tuple[dict[str, str], float]] = {}  # by runner: its tickets, and its stamp
        self._fresh: set[str] = set()
        self._told: dict[str, list[str]] = {}
        self._looked_at = 0.0

    def hear(self, runner: str, tickets: dict[str, str], stamp: float) -> None:
        """A runner's every message lists all its tickets."""
        if tickets or runner in self._asked:
            self._asked[runner] = (tickets, stamp)
            self._fresh.add(runner)

    def answers(self) -> list[tuple[str, Message]]:
        now = time.time()
        if not self._fresh and not (self.waiting and now > self._looked_at + 0.05):
            return []
        self._looked_at = now
        self.folder.mkdir(exist_ok=True)
        with locked(self.folder / "lock", 60):
            before = read_json(self.folder / "table.json") or {}
            table = self._updated(before, now)
            if table != before:
                write_json(self.folder / "table.json", table)
        answers = []
        self.waiting = Counter()
        for runner, (tickets, stamp) in list(self._asked.items()):
            listed = {ticket: table[key] for ticket in tickets if (key := f"{runner}/{ticket}") in table}
            granted = [ticket for ticket, entry in listed.items() if entry[2]]
            self.waiting.update(tickets[ticket] for ticket in listed.keys() - granted)
            refused = {ticket: self._refusal(name) for ticket, name in tickets.items() if name not in self.sizes}
            if (granted or refused) and (runner in self._fresh or granted != self._told.get(runner)):
                answers.append((runner, {"granted": granted, "refused": refused, "stamp": stamp}))
            self._told[runner] = granted
            if not listed:
                del self._asked[runner], self._told[runner]
        self._fresh.clear()
        return answers

    def _updated(self, before: Table, now: float) -> Table:
        table = {key: list(entry) for key, entry in before.items() if entry[1] > now}
        for runner in self._fresh:
            wanted = {
                f"{runner}/{ticket}": name for ticket, name in self._asked[runner][0].items() if name in self.sizes
            }
            table = {key: entry for key, entry in table.items() if key in wanted or not key.startswith(f"{runner}/")}
            for key, name in wanted.items():
                table.setdefault(key, [name, 0, False])[1] = now + self.lease * _MARGIN
        inside = Counter(entry[0] for entry in table.values() if entry[2])
        for entry in table.values():
            if not entry[2] and inside[entry[0]] < self.sizes.get(entry[0], 0):
                entry[2] = True
                inside[entry[0]] += 1
        return table

    def _refusal(self, name: str) -> str:
        return f"there is no turnstile {name!r} in [turnstiles]. {suggestion(name, self.sizes)}"
