"""Ranges of numbers. Their size is known before they are built, and their arithmetic is exact."""

import math
from typing import Any, NamedTuple

from roost.spec.literals import float_text, tagged


class Span(NamedTuple):
    """The ends and the step are tagged values. Without a step, the points are spaced evenly from end to end."""

    start: str
    stop: str
    step: str | None
    size: int
    log: bool = False

    def values(self) -> list[str]:
        if self.step:
            return _stepped(self.start, self.step, self.size)
        numbers = _geometric(self) if self.log else _even(self)
        if self.start[0] == self.stop[0] == "i" and all(number == int(number) for number in numbers):
            return [f"i{int(number)}" for number in numbers]
        values = ["f" + float_text(number) for number in numbers]
        values[0] = self.start if self.start[0] == "f" else values[0]
        values[-1] = self.stop if self.stop[0] == "f" else values[-1]
        return values


def span_of(given: dict[str, Any]) -> Span:
    """From a table with `from` and `to`. Raises ValueError with a message for the user."""
    start, stop = tagged(given["from"]), tagged(given["to"])
    if "count" in given:
        if "step" in given:
            raise ValueError("step and count can't go together. Remove one.")
        if given["count"] == 1 and given["from"] != given["to"]:
            raise ValueError("one point can't include both ends. Raise count, or write a list.")
        ends = (given["from"], given["to"])
        if given.get("log") and min(ends) <= 0 <= max(ends):
            raise ValueError("a log scale can't touch or cross 0. Move the ends to one side of it.")
        return Span(start, stop, None, given["count"], given.get("log", False))
    if given.get("log"):
        raise ValueError("log needs the number of points. Write it like { from = 1, to = 100, count = 3, log = true }.")
    step = tagged(given.get("step", 1))
    (first, last, stride), _ = _scaled(start, stop, step)
    if not stride:
        raise ValueError("a step of 0 never arrives. Give it a size, like 1.")
    if (last - first) * stride < 0:
        sign = "negative" if stride > 0 else "positive"
        raise ValueError(f"steps of {step[1:]} from {start[1:]} never reach {stop[1:]}. Make step {sign}.")
    return Span(start, stop, step, (last - first) // stride + 1)


def _scaled(*values: str) -> tuple[list[int], int]:
    """Numbers as whole multiples of one decimal place, and which place that is."""
    digits, places = [], []
    for value in values:
        mantissa, _, exponent = value[1:].lower().partition("e")
        units, _, fraction = mantissa.partition(".")
        digits.append(int(units + fraction))
        places.append(len(fraction) - int(exponent or 0))
        if abs(places[-1]) > 400:
            raise ValueError(f"{value[1:]} is too extreme for a range. Write a list.")
    finest = max(0, *places)
    return [number * 10 ** (finest - place) for number, place in zip(digits, places, strict=True)], finest


def _stepped(start: str, step: str, size: int) -> list[str]:
    (first, stride), places = _scaled(start, step)
    numbers = range(first, first + stride * size, stride)
    if not places:
        tag = "i" if start[0] == step[0] == "i" else "f"
        return [f"{tag}{number}" for number in numbers]
    # The shortest spelling, so that a finer step keeps the old points; but 1.10 asks for two places throughout.
    padded = [value for value in (start, step) if value.endswith("0") and "e" not in value.lower()]
    kept = max([1, *(len(value.partition(".")[2]) for value in padded)])
    values = []
    for number in numbers:
        digits = str(abs(number)).zfill(places + 1)
        fraction = digits[-places:].rstrip("0").ljust(kept, "0")
        values.append(f"{'f-' if number < 0 else 'f'}{digits[:-places]}.{fraction}")
    return values


def _even(span: Span) -> list[float]:
    (first, last), places = _scaled(span.start, span.stop)
    gaps = max(span.size - 1, 1)
    if not places and (last - first) % gaps == 0 and span.start[0] == span.stop[0] == "i":
        return [first + (last - first) // gaps * index for index in range(span.size)]
    divisor = gaps * 10**places
    return [(first * gaps + (last - first) * index) / divisor for index in range(span.size)]


def _geometric(span: Span) -> list[float]:
    first, last = float(span.start[1:]), float(span.stop[1:])
    low, high = math.log10(abs(first)), math.log10(abs(last))
    gaps = max(span.size - 1, 1)
    # Twelve digits give 0.001 exactly, and the same points under any maths library.
    inner = [float(f"{10 ** (low + (high - low) * index / gaps):.12g}") for index in range(1, span.size - 1)]
    return [first, *(math.copysign(number, first) for number in inner), last][: span.size]
