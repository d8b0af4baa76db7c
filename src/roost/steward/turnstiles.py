"""Turnstiles across a whole run. The table of places is a file, so that it outlasts a steward."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from roost.errors import suggestion
from roost.files import read_json, write_json
from roost.protocol.config import COPY_TURNSTILE
from roost.protocol.orders import Grants
from roost.protocol.reports import Report

_COPIES_AT_ONCE = 4
_MARGIN = 1.3  # a holder stops at the end of its lease; its place is kept a little longer


class Ticket(NamedTuple):
    runner: str
    step: str
    id: str
    turnstile: str


class Claim(NamedTuple):
    until: float  # when it lapses
    stamp: float  # of the last report that listed it; an older one that comes again can't withdraw it


class Turnstiles:
    """`sizes_for` gives the turnstiles that a step may use, which differ among nested experiments."""

    def __init__(
        self,
        path: Path,
        lease: float,
        sizes_for: Callable[[str], Mapping[str, int]],
        now: Callable[[], float] = time.time,
    ) -> None:
        self._path = path
        self._lease = lease
        self._sizes_for = sizes_for
        self._now = now
        self._admitted = {Ticket(*ticket): Claim(*claim) for ticket, claim in read_json(path) or ()}
        self._waiting: dict[Ticket, Claim] = {}  # oldest first
        self._unanswered: set[Ticket] = set()
        self._has_changed = False

    def hear(self, runner: str, report: Report) -> None:
        """Each report lists all of its runner's tickets."""
        tickets = [Ticket(runner, part.step, *each) for part in report.steps for each in part.tickets.items()]
        if not (tickets or self._admitted or self._waiting):
            return
        for table in (self._admitted, self._waiting):
            for ticket in [ticket for ticket in table if ticket.runner == runner and ticket not in tickets]:
                if table[ticket].stamp <= report.stamp:
                    del table[ticket]
                    self._has_changed = True
        for ticket in tickets:
            table = self._admitted if ticket in self._admitted else self._waiting
            stamp = max(report.stamp, table[ticket].stamp) if ticket in table else report.stamp
            table[ticket] = Claim(self._now() + self._lease * _MARGIN, stamp)
        self._unanswered.update(tickets)

    def waiting(self, step: str) -> Counter[str]:
        return Counter(ticket.turnstile for ticket in self._waiting if ticket.step == step)

    def answers(self) -> Iterator[tuple[str, Grants]]:
        """For each runner and step whose tickets were renewed, admitted or refused."""
        if not (self._waiting or self._unanswered or self._has_changed):
            return
        refused = self._admit()
        answered = [ticket for ticket in self._unanswered if ticket in self._admitted or ticket in refused]
        if answered or self._has_changed:
            write_json(self._path, list(self._admitted.items()))
        self._unanswered, self._has_changed = set(), False
        for runner, step in {(ticket.runner, ticket.step) for ticket in answered}:
            own = [ticket for ticket in answered if (ticket.runner, ticket.step) == (runner, step)]
            granted = sorted(ticket.id for ticket in own if ticket not in refused)
            refusals = {ticket.id: refused[ticket] for ticket in own if ticket in refused}
            stamp = min((self._admitted[ticket].stamp for ticket in own if ticket not in refused), default=0)
            yield runner, Grants(step, granted, refusals, stamp)

    def release_all(self) -> None:
        """Every runner has been stopped."""
        self._path.unlink(missing_ok=True)

    def _admit(self) -> dict[Ticket, str]:
        """Returns the tickets for turnstiles that don't exist, with the message."""
        now, refused = self._now(), {}
        self._admitted = {ticket: claim for ticket, claim in self._admitted.items() if claim.until > now}
        inside = Counter(ticket.turnstile for ticket in self._admitted)
        for ticket, claim in list(self._waiting.items()):
            name, sizes = ticket.turnstile, {COPY_TURNSTILE: _COPIES_AT_ONCE, **self._sizes_for(ticket.step)}
            if name not in sizes:
                refused[ticket] = f"there is no turnstile {name!r} in [turnstiles]. {suggestion(name, sizes)}"
            elif claim.until > now and inside[name] < sizes[name]:
                self._admitted[ticket] = claim
                inside[name] += 1
            elif claim.until > now:
                continue
            del self._waiting[ticket]
            self._unanswered.add(ticket)
        return refused
