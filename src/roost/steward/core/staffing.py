"""How many jobs to ask the pool for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from roost.steward.core.hosts import Hosts
from roost.steward.core.model import Ask, Machine
from roost.steward.core.pacing import Runner

_MOST_QUEUED = 200
_PRESSURE = 8  # idle jobs that let a pool know it could grow
_PRESSURE_AFTER = 60.0


class Booking:
    """A job that is in the queue."""

    def __init__(self, ask: Ask | None, now: float, runner: str | None = None) -> None:
        self.ask = ask  # None if it spoke before the pool reported it
        self.since = self.wanted_at = now
        self.started_at: float | None = None
        self.suspended_at: float | None = None
        self.runner = runner
        self.host = ""
        self.has_spoken = False
        self.ending = False


def jobs_wanted(
    demand: Mapping[Ask, int], hosts: Hosts, runners: Iterable[Runner], age: float
) -> dict[Ask, tuple[int, int]]:
    """For each kind of runner, how many jobs should be waiting to start, and the most slots that each should take."""
    seated: dict[str, list[int]] = {}
    for runner in runners:
        seated.setdefault(runner.host, []).append(runner.slots)
    wanted: dict[Ask, tuple[int, int]] = {}
    for ask, tasks in demand.items():
        machines: dict[str, Machine]
        if ask.host is None:
            shunned = {*ask.avoid, *hosts.suspected, *filter(hosts.is_draining, hosts.usable)}
            avoid = frozenset(shunned if hosts.usable.keys() - shunned else ask.avoid) | frozenset(hosts.banned)
            machines = {host: machine for host, machine in hosts.usable.items() if host not in avoid}
            ask = ask._replace(avoid=avoid)
        elif host := hosts.find(ask.host):
            machines, ask = {host: hosts.usable[host]}, ask._replace(host=host)
        else:
            continue
        offers = sum(machine.offers for machine in machines.values())
        slots = sum(machine.slots for machine in machines.values())
        unplaced = [] if ask.host else [""]  # waves that haven't started
        taken = [each for host in (*machines, *unplaced) for each in seated.get(host, ())]
        if ask.alone or ask.memory:
            room, each = max(1, offers), 1.0
        else:
            room = max(offers - len(taken), int(sum(taken) < slots))
            each = slots / offers if offers else 1.0
            if ask.host is None and hosts.census and hosts.census.may_grow and (age > _PRESSURE_AFTER or not machines):
                room = max(room, _PRESSURE)
        if jobs := min(math.ceil(tasks / each), room, _MOST_QUEUED):
            wanted[ask] = max(wanted.get(ask, (0, 0)), (jobs, 1 if ask.alone else tasks))
    return wanted
