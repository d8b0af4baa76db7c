"""What the steward knows of the hosts: which are there, which are broken, and which are being drained."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable

from roost.common.hosts import aliases
from roost.humanize import duration, listed
from roost.steward.core.model import Census, Machine


class Hosts:
    def __init__(self) -> None:
        self.census: Census | None = None
        self.draining: frozenset[str] = frozenset()
        self.ever_seen: set[str] = set()
        self.suspected: frozenset[str] = frozenset()
        self.banned: dict[str, str] = {}  # with the cause
        self.usable: dict[str, Machine] = {}
        self._full_names: dict[str, str] = {}
        self._seated: dict[str, Machine] = {}  # hosts with a runner, which the census may not show
        self._silent: dict[str, float] = {}  # since when: a dead host stays in the census for a while
        self._absent_since: dict[str, float] = {}
        self._strikes: Counter[str] = Counter()

    def on_census(self, census: Census, now: float) -> None:
        self.census = census
        self.ever_seen.update(census.machines)
        heard = {host: now - machine.quiet_for for host, machine in census.machines.items()}
        self._silent = {host: since for host, since in self._silent.items() if heard.get(host, since) <= since}
        self._refresh()

    def seat(self, host: str, slots: int, memory: int) -> None:
        self._silent.pop(host, None)
        self._seated[host] = Machine(1, slots, memory)
        if host not in self.usable:
            self._refresh()

    def unseat(self, host: str, silent_since: float | None) -> None:
        self._seated.pop(host, None)
        if silent_since:
            self._silent[host] = silent_since
        if silent_since or not (self.census and host in self.census.machines):
            self._refresh()

    def ban(self, host: str, cause: str) -> None:
        self.banned.setdefault(host, cause)
        self._refresh()

    def strike(self, host: str, cause: str) -> None:
        """Trouble that may or may not be the host's doing."""
        self._strikes[host] += 1
        if self._strikes[host] >= 3:
            self.ban(host, cause)

    def pardon(self, host: str) -> None:
        self._strikes.pop(host, None)

    def find(self, name: str) -> str | None:
        """The full name of a usable host."""
        return self._full_names.get(name)

    def most_memory(self, default: int) -> int:
        """That one job could have."""
        return max((machine.memory for machine in self.usable.values()), default=default)

    def is_draining(self, host: str) -> bool:
        return bool(self.draining) and not self.draining.isdisjoint(aliases(host))

    def another(self, among: Iterable[str] | None, besides: Collection[str]) -> bool:
        """Whether a host that isn't being drained could take a task instead."""
        hosts = self.usable if among is None else filter(None, map(self.find, among))
        return any(host not in besides and not self.is_draining(host) for host in hosts)

    def absent_for(self, name: str, now: float) -> float:
        """Since it was first found missing. The empty name stands for every host."""
        return now - self._absent_since.setdefault(name, now)

    def is_banned(self, name: str) -> bool:
        return any(name in aliases(host) for host in self.banned)

    def trouble_with(self, name: str, now: float) -> str:
        for host, cause in self.banned.items():
            if name in aliases(host):
                return f"{host} can't be used: {cause}"
        for host, cause in self.census.others.items() if self.census else ():
            if name in aliases(host):
                return f"{host} doesn't match the step: {cause}"
        absent = self.absent_for(name, now)
        return f"{name} has been absent for {duration(absent)}" if absent >= 1 else f"{name} is absent"

    def why_none(self) -> str:
        causes: dict[str, list[str]] = {}
        for host, cause in {**(self.census.others if self.census else {}), **self.banned}.items():
            causes.setdefault(cause, []).append(host)
        if not causes:
            return "the pool shows no machine"
        commonest = sorted(causes.items(), key=lambda item: -len(item[1]))[:3]
        return "no machine can run it: " + "; ".join(f"{cause} ({listed(hosts, 3)})" for cause, hosts in commonest)

    def _refresh(self) -> None:
        there = {**self._seated, **(self.census.machines if self.census else {})}
        self.usable = {
            host: each for host, each in there.items() if host not in self.banned and host not in self._silent
        }
        self._full_names = {name: host for host in self.usable for name in aliases(host)}
        back = {*self._full_names, *([""] if self.usable else [])}
        self._absent_since = {name: since for name, since in self._absent_since.items() if name not in back}
