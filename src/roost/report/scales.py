"""Axes: where along one a value lies, from 0 to 1, and which ticks it has."""

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

Ticks = list[tuple[float, str]]


def number(value: float, digits: int = 6) -> str:
    if value.is_integer() and abs(value) < 1e7:
        return f"{int(value):,}"
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def wants_log(ordered: Sequence[float]) -> bool:
    """Whether a linear axis would crowd most values into its start. 1 to 100,000 is wide, but evenly spread."""
    low, middle, high = ordered[0], ordered[(len(ordered) - 1) // 2], ordered[-1]
    return len(ordered) > 2 and low > 0 and high >= 30 * low and middle - low < 0.15 * (high - low)


class Scale:
    """For finite numbers, however close together or far apart."""

    def __init__(self, low: float, high: float, log: bool = False) -> None:
        self.low, self.high, self.log = low, high, log
        self.offset = ""  # what has been taken from the ticks, if they would be too long to tell apart

    def places(self, values: Iterable[float]) -> list[float]:
        """NaN for what isn't finite."""
        convert: Callable[[float], float] = math.log10 if self.log else float
        if not math.isfinite(self.high - self.low):
            convert = (0.5).__mul__
        low, finite = convert(self.low), math.isfinite
        span = convert(self.high) - low
        if not span:
            return [0.5 if finite(value) else math.nan for value in values]
        return [(convert(value) - low) / span if finite(value) else math.nan for value in values]

    def ticks(self, most: int = 5) -> Ticks:
        if self.low == self.high:
            return [(0.5, number(self.low))]
        if self.log:
            first, last = math.floor(math.log10(self.low)), math.floor(math.log10(self.high))
            stride = math.ceil((last - first + 1) / (most + 1))
            factors = (1, 3) if last - first < 3 else (1,)
            powers = [power for power in range(first, last + 1) if power % stride == 0]
            return self.labelled([float(f"{factor}e{power}") for power in powers for factor in factors], number)
        low, high = Decimal(repr(self.low)), Decimal(repr(self.high))
        rough = max((high - low) / most, Decimal("5e-324"))  # no float is finer
        step = next(step for factor in (1, 2, 5, 10) if (step := Decimal(factor).scaleb(rough.adjusted())) >= rough)
        if self.low.is_integer() and self.high.is_integer() and high - low > 1:
            step = max(step, Decimal(1))
        marks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
        base = marks[0] if max(abs(low), abs(high)) > step * 100_000 else 0
        self.offset = number(float(base), 16) if base else ""
        places = self.places(map(float, marks))
        return [(place, number(float(mark - base))) for place, mark in zip(places, marks, strict=True)]

    def labelled(self, marks: Iterable[float], spell: Callable[[float], str]) -> Ticks:
        inside = [float(mark) for mark in marks if self.low <= mark <= self.high]
        return list(zip(self.places(inside), map(spell, inside), strict=True))
