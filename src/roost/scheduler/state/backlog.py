"""Tasks that no runner holds, grouped by where they may run."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from roost.common.hosts import aliases
from roost.common.resources import Resources
from roost.scheduler.model import NOWHERE


class Place(NamedTuple):
    """Where some tasks may run, and had best run."""

    hosts: frozenset[str] | None = None  # None: anywhere
    input: str = ""  # a large input that some hosts may hold already
    avoid: frozenset[str] = NOWHERE
    memory: int = 0
    alone: bool = False
    near: str = ""  # the host that has most of their held files
    holder: str = ""  # and the runner there that has
    need: Resources | None = None  # of each, where tasks choose

    @property
    def exclusive(self) -> bool:
        """Whether its tasks need a runner that has no others."""
        return self.alone or bool(self.memory)


class Demand(NamedTuple):
    """What some of a step's waiting tasks need of a job, beyond what all its tasks do."""

    host: str | None = None
    avoid: frozenset[str] = NOWHERE
    memory: int = 0
    alone: bool = False
    need: Resources | None = None


Lane = OrderedDict[Place, None]


class Backlog:
    """A host looks first at retries, then at what only it can run, what few can, what it has the inputs for, and
    what nobody has them for. Lanes may still list places that have emptied."""

    def __init__(self, cached_on: defaultdict[str, set[str]]) -> None:
        self.queues: dict[Place, deque[int]] = {}
        self.demand: Counter[Demand] = Counter()
        self.size = 0
        self._retries: Lane = OrderedDict()
        self._sole: defaultdict[str, Lane] = defaultdict(OrderedDict)
        self._shared: defaultdict[str, Lane] = defaultdict(OrderedDict)
        self._has_inputs: defaultdict[str, Lane] = defaultdict(OrderedDict)
        self._uncached: Lane = OrderedDict()
        self._anywhere: Lane = OrderedDict()
        self._cached_on = cached_on  # the hosts that have each large input

    def add(self, place: Place, tasks: list[int], first: bool = False) -> None:
        if place not in self.queues:
            self.queues[place] = deque()
            for lane in self._lanes_of(place):
                lane[place] = None
        if first:
            self.queues[place].extendleft(reversed(tasks))
        else:
            self.queues[place].extend(tasks)
        self._count(place, len(tasks))

    def take(self, place: Place, count: int | None = None) -> list[int]:
        queue = self.queues[place]
        if count is None or count >= len(queue):
            tasks = list(self.queues.pop(place))
        else:
            tasks = [queue.popleft() for _ in range(count)]
        self._count(place, -len(tasks))
        return tasks

    def take_last(self, place: Place) -> int:
        self.queues[place].rotate(1)
        return self.take(place, 1)[0]

    def next_for(self, host: str, allowed: Callable[[Place], bool]) -> Place | None:
        names = aliases(host)
        pinned = [lanes[name] for lanes in (self._sole, self._shared) for name in names if name in lanes]
        for lane in (self._retries, *pinned, self._has_inputs[host], self._uncached):
            if place := self._first(lane, iter(lane), allowed):
                return place
        # From the end, as the hosts that hold their inputs work from the start.
        return self._first(self._anywhere, reversed(self._anywhere), allowed)

    def note_cached(self, host: str, inputs: Iterable[str]) -> None:
        for key in inputs:
            self._cached_on[key].add(host)
            if (place := Place(input=key)) in self.queues:
                self._has_inputs[host][place] = None
                self._uncached.pop(place, None)

    def pinned_to(self, name: str) -> list[Place]:
        lanes = (self._retries, self._sole.get(name, ()), self._shared.get(name, ()))
        return [place for lane in lanes for place in lane if place in self.queues and name in (place.hosts or ())]

    def may_run_anywhere(self) -> bool:
        """Whether any of its tasks needs no particular host."""
        return any(demand.host is None for demand in self.demand)

    def retries(self) -> list[Place]:
        return [place for place in self._retries if place in self.queues]

    def _first(self, lane: Lane, places: Iterator[Place], allowed: Callable[[Place], bool]) -> Place | None:
        emptied, found = [], None
        for place in places:
            if place not in self.queues:
                emptied.append(place)
            elif allowed(place):
                found = place
                break
        for place in emptied:
            del lane[place]
        return found

    def _lanes_of(self, place: Place) -> list[Lane]:
        if place.avoid or place.exclusive:
            return [self._retries]
        if place.hosts is not None:
            return [(self._sole if len(place.hosts) == 1 else self._shared)[host] for host in place.hosts]
        if place.near:
            return [self._anywhere, self._has_inputs[place.near]]
        if hosts := self._cached_on.get(place.input):
            return [self._anywhere, *(self._has_inputs[host] for host in hosts)]
        return [self._anywhere, self._uncached]

    def _count(self, place: Place, change: int) -> None:
        self.size += change
        for host in place.hosts or (None,):
            if host not in place.avoid:
                demand = Demand(host, NOWHERE if host else place.avoid, place.memory, place.alone, place.need)
                self.demand[demand] += change
                if not self.demand[demand]:
                    del self.demand[demand]
