"""The timeline's axis, from which long idle gaps are cut: kept results may lie days apart."""

import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roost.report.tasks import Spans

_TICKS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800)
_LONG_TICKS = tuple(3600 * hours for hours in (1, 2, 3, 6, 12, 24, 48, 120, 240, 720, 2400))
_UNITS = ((86400, "d"), (3600, "h"), (60, "min"), (0.1, "s"), (0, "ms"))


class Stretch(NamedTuple):
    start: float
    seconds: float
    left: float
    width: float

    def ticks(self) -> Iterator[tuple[float, str]]:
        """Time since its start."""
        step = next((step for step in (*_TICKS, *_LONG_TICKS) if step / self.seconds * self.width >= 64), None)
        if step:
            length, unit = next(pair for pair in _UNITS if step >= pair[0])
            length = {"s": 1, "ms": 0.001}.get(unit, length)
            for count in range(int(self.seconds / step) + 1):
                yield (
                    self.left + count * step / self.seconds * self.width,
                    f"{count * step / length:g} {unit}" if count else "0",
                )


class Clock:
    def __init__(self, steps: Sequence[Spans], width: float) -> None:
        periods = _periods(steps)
        gap = min(16.0, width / 5 / len(periods))
        room = width - gap * (len(periods) - 1)
        least = min(110.0, room / 2 / len(periods))  # a short run beside a long one must still show
        total = sum(seconds for _, seconds in periods)
        self.stretches: list[Stretch] = []
        left = 0.0
        for start, seconds in periods:
            self.stretches.append(
                Stretch(start, seconds, left, least + (room - least * len(periods)) * seconds / total)
            )
            left += self.stretches[-1].width + gap
        self._starts = [start for start, _ in periods]

    def place(self, start: float, seconds: float) -> tuple[float, float]:
        """A task's left and right."""
        origin, length, left, width = self.stretches[bisect_right(self._starts, start) - 1]
        left += (start - origin) / length * width
        return left, left + seconds / length * width


def moment(when: float, pattern: str = "%Y-%m-%d %H:%M:%S %Z") -> str:
    return time.strftime(pattern, time.localtime(when))


def _periods(steps: Sequence[Spans]) -> list[tuple[float, float]]:
    """The start and length of each period of work."""
    pairs = sorted(pair for spans in steps for pair in zip(spans.starts, spans.seconds, strict=True))
    periods = _joined(pairs, 10.0)
    return _joined(periods, sum(seconds for _, seconds in periods) / 4)


def _joined(pairs: list[tuple[float, float]], patience: float) -> list[tuple[float, float]]:
    periods = []
    first = last = pairs[0][0]
    for start, seconds in pairs:
        if start > last + patience:
            periods.append((first, max(last - first, 1e-3)))
            first = start
        last = max(last, start + seconds)
    return [*periods, (first, max(last - first, 1e-3))]
