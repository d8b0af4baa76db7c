"""What is known of the hosts: which are there, which are broken, and which are being drained."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from roost.common.hosts import aliases
from roost.humanize import duration, listed
from roost.scheduler.hosts.sizing import jobs_in, shortfall
from roost.scheduler.model import NO_LIST, JobRequest, PoolSnapshot, Slot

_STRIKES_TO_BAN = 3


class HostRoom(NamedTuple):
    """What a host can do for one step."""

    jobs: int  # how many it takes to fill it
    memory: int  # the most that one job can have
    has_room: bool = False  # for a job, when the pool was last asked
    slots: Sequence[Slot] = ()  # those that could hold a job


class Strikes(Counter[str]):
    """Counts, by host, trouble that may or may not be the host's doing."""

    def add_and_check(self, host: str) -> bool:
        """Add one. Returns whether the host now has enough to be avoided."""
        self[host] += 1
        return self[host] >= _STRIKES_TO_BAN


class SharedHosts:
    """What holds for every step."""

    def __init__(self) -> None:
        self.draining: frozenset[str] = frozenset()
        self.silent: dict[str, float] = {}  # since when: a dead host stays in the pool's list for a while
        self.banned: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by kind of job, with the cause
        self.strikes = Strikes()
        self.cached_on: defaultdict[str, set[str]] = defaultdict(set)  # the hosts that have each large input

    def hear_of(self, snapshot: PoolSnapshot, now: float) -> None:
        for host, since in list(self.silent.items()):
            if host in snapshot.machines and now - snapshot.machines[host].quiet_for > since:
                del self.silent[host]

    def is_draining(self, host: str) -> bool:
        return bool(self.draining) and not self.draining.isdisjoint(aliases(host))


class StepHosts:
    def __init__(self, shared: SharedHosts, request: JobRequest) -> None:
        self.shared = shared
        self.are_listed = False  # or else the list has been waited for long enough
        self.are_known = False  # whether the pool has really given a list
        self.unlisted = ""  # why jobs may run on other machines than these
        self.may_grow = False
        self.usable: dict[str, HostRoom] = {}
        self.banned = dict(shared.banned[request.profile.kind])  # with the cause
        self.strikes = Strikes()
        self._request = request
        self._matching: dict[str, HostRoom] = {}
        self._others: dict[str, str] = {}  # why each doesn't match
        self._with_runners: dict[str, HostRoom] = {}  # which the pool's list may not show
        self._ever_matched: set[str] = set()
        self._full_names: dict[str, str] = {}
        self._absent_since: dict[str, float] = {}

    def on_snapshot(self, snapshot: PoolSnapshot) -> None:
        self.are_listed, self.may_grow = True, snapshot.may_grow
        self.are_known, self.unlisted = snapshot is not NO_LIST, snapshot.unlisted
        self._matching, self._others = {}, dict(snapshot.others)
        for host, machine in snapshot.machines.items():
            fitting = [slot for slot in machine.slots if jobs_in(slot.total, self._request)]
            if fitting:
                memory = max(slot.total.memory for slot in fitting)
                has_room = any(jobs_in(slot.free, self._request) for slot in fitting)
                jobs = sum(jobs_in(slot.total, self._request) for slot in fitting)
                self._matching[host] = HostRoom(jobs, memory, has_room, fitting)
            else:
                self._others[host] = shortfall(machine.slots[-1].total, self._request)
        self._ever_matched.update(self._matching)
        self.refresh()

    def add_runner(self, host: str, memory: int) -> None:
        self._with_runners[host] = HostRoom(1, memory)
        if host not in self.usable:
            self.refresh()

    def drop_runners(self, host: str) -> None:
        """Its last one has gone."""
        self._with_runners.pop(host, None)
        if host in self.shared.silent or host not in self._matching:
            self.refresh()

    def ban(self, host: str, cause: str) -> None:
        self.banned.setdefault(host, cause)
        self.refresh()

    def refresh(self) -> None:
        there = {**self._with_runners, **self._matching}
        unusable = self.banned.keys() | self.shared.silent.keys()
        self.usable = {host: room for host, room in there.items() if host not in unusable}
        self._full_names = {name: host for host in self.usable for name in aliases(host)}
        present = {*self._full_names, ""} if self.usable else set()
        self._absent_since = {name: since for name, since in self._absent_since.items() if name not in present}

    def find(self, name: str) -> str | None:
        """The full name of a usable host."""
        return self._full_names.get(name)

    def most_memory(self, default: int) -> int:
        """That one job could have."""
        return max((room.memory for room in self.usable.values()), default=default)

    def among(self, names: Iterable[str] | None) -> Iterable[str]:
        """The usable hosts with these names. None stands for all."""
        return self.usable if names is None else filter(None, map(self.find, names))

    def allowed_by(self, request: JobRequest) -> list[str]:
        return [host for host in self.usable if request.host in (None, host) and host not in request.avoid]

    def slots(self, request: JobRequest) -> list[Slot]:
        """Those that the pool has listed, on the hosts that the request allows."""
        return self._slots_on(self.allowed_by(request))

    def slots_among(self, names: Iterable[str] | None) -> list[Slot]:
        return self._slots_on(self.among(names))

    def _slots_on(self, hosts: Iterable[str]) -> list[Slot]:
        return [slot for host in hosts for slot in self.usable[host].slots]

    def has_another(self, among: Iterable[str] | None, besides: Collection[str]) -> bool:
        """Whether a host that isn't being drained could take a task instead."""
        return any(host not in besides and not self.shared.is_draining(host) for host in self.among(among))

    def absent_for(self, name: str, now: float) -> float:
        """Since it was first found missing. The empty name stands for every host."""
        return now - self._absent_since.setdefault(name, now)

    def forget_absences(self, names: Iterable[str]) -> None:
        for name in names:
            self._absent_since.pop(name, None)

    def is_banned(self, name: str) -> bool:
        return any(name in aliases(host) for host in self.banned)

    def are_all_banned(self) -> bool:
        """Of those that the pool has listed."""
        if self.unlisted and not self._ever_matched:
            return False
        return bool(self.banned) and self._ever_matched <= self.banned.keys()

    def may_be_alive(self, host: str) -> bool:
        """A host that was never in the list can't be missed from it."""
        return host in self.usable or (bool(self.unlisted) and host not in self._ever_matched)

    def trouble_with(self, name: str, now: float) -> str:
        for host, cause in self.banned.items():
            if name in aliases(host):
                return f"{host} can't be used: {cause}"
        for host, cause in self._others.items():
            if name in aliases(host):
                return f"{host} doesn't match the step: {cause}"
        if not self.are_known:
            return f"tasks wait for {name}, and {self.unlisted}"
        absent = self.absent_for(name, now)
        return f"{name} has been absent for {duration(absent)}" if absent >= 1 else f"{name} is absent"

    def why_none(self) -> str:
        hosts_by_cause: dict[str, list[str]] = {}
        for host, cause in {**self._others, **self.banned}.items():
            hosts_by_cause.setdefault(cause, []).append(host)
        if not hosts_by_cause:
            return "the pool shows no machine"
        commonest = sorted(hosts_by_cause.items(), key=lambda item: -len(item[1]))[:3]
        causes = "; ".join(f"{cause} ({listed(hosts, 3)})" for cause, hosts in commonest)
        return f"no {'listed ' if self.unlisted else ''}machine can run it: {causes}"


def hosts_for(request: JobRequest, snapshot: PoolSnapshot) -> StepHosts:
    """As a run would see them at its start."""
    hosts = StepHosts(SharedHosts(), request)
    hosts.on_snapshot(snapshot)
    return hosts
