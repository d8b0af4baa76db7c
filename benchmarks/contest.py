"""A contest is one piece of work, the programs that each try it, and what roost must achieve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.places import Place, Sample

ROOST = "roost"

Contender = Callable[[Place], Sample]
Results = Mapping[str, Sample]  # by contender


@dataclass(frozen=True)
class Sizes:
    """Chooses how big a workload is. Targets are judged at full size only."""

    quick: bool = False
    scale: float = 1

    def __call__(self, full: int, quick: int) -> int:
        return quick if self.quick else max(1, round(full * self.scale))


@dataclass(frozen=True)
class Target:
    what: str
    measure: Callable[[Results], float | None]  # None if no peer that it needs has run
    bound: float
    at_least: bool

    def is_met(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound


@dataclass(frozen=True)
class Contest:
    name: str  # WORKLOAD.CASE
    title: str
    contenders: Mapping[str, Contender]
    targets: Sequence[Target] = ()
    tasks: int = 0  # to show a rate
    site: Mapping[str, Any] | None = None  # keywords of the Pool; None runs here


def speedup(factor: float, *peers: str) -> Target:
    """roost is at least `factor` times as fast as the best of these peers."""

    def measure(results: Results) -> float | None:
        times = [results[peer].seconds for peer in peers if peer in results]
        return min(times) / results[ROOST].seconds if times else None

    return Target(f"speed against {peers[0] if len(peers) == 1 else 'the best peer'}", measure, factor, at_least=True)


def at_most(bound: float, figure: str) -> Target:
    return Target(figure, lambda results: results[ROOST].figures[figure], bound, at_least=False)


def at_least(bound: float, figure: str) -> Target:
    return Target(figure, lambda results: results[ROOST].figures[figure], bound, at_least=True)


def within(seconds: float) -> Target:
    return Target("seconds", lambda results: results[ROOST].seconds, seconds, at_least=False)
