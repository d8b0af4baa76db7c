"""A parameter or a column made ready to plot: each row's pixel along an axis."""

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

from roost.common.values import is_none
from roost.report.frame import Axis
from roost.report.scales import Scale, wants_log

NOWHERE = -1
_MOST_LABELS, _MOST_LEVELS = 12, 40


class Series(NamedTuple):
    axis: Axis
    pixels: Sequence[int]  # NOWHERE for a value that can't be drawn
    groups: dict[int, int]  # for a parameter with few values: from a pixel to its value's middle
    is_numeric: bool = True


def numbers_in(values: Sequence[str]) -> Sequence[float]:
    """NaN for what isn't a number. Going through the text, a huge integer becomes infinite and raises nothing."""
    return array("d", [float(value[1:]) if value and value[0] in "if" else math.nan for value in values])


def oddities(values: Sequence[str], numbers: Sequence[float]) -> str:
    """What can't be drawn, counted by kind."""
    kinds = Counter(_kind(value, each) for value, each in zip(values, numbers, strict=True) if not math.isfinite(each))
    return ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())


def _kind(value: str, amount: float) -> str:
    if not value or is_none(value):
        return "absent"
    if value[0] not in "if":
        return "not numeric"
    return "NaN" if math.isnan(amount) else f"{amount:+}" if "inf" in value[1:].lower() else "too large"


def numeric(name: str, numbers: Sequence[float], ordered: Sequence[float], length: int) -> Series:
    """`ordered` has the finite numbers."""
    scale = Scale(ordered[0], ordered[-1], wants_log(ordered))
    ticks = scale.ticks()
    title = f"{name} (log)" if scale.log else name
    if scale.offset:
        title = f"{name} - {scale.offset}".replace("- -", "+ ")
    pixels = array("h", [round(place * length) if place == place else NOWHERE for place in scale.places(numbers)])
    return Series(Axis(title, ticks), pixels, {})


def parameter(name: str, values: Sequence[str], length: int) -> Series | None:
    """None if it doesn't vary."""
    levels = list(dict.fromkeys(values))
    if len(levels) < 2:
        return None
    amounts = numbers_in(levels)
    ordered = sorted(set(filter(math.isfinite, amounts)))
    is_few = len(levels) <= _MOST_LEVELS
    # Among a few values, one that has no place on a number line (inf, "auto") deserves a place of its own.
    if len(ordered) < (len(levels) if is_few else len(levels) / 2):
        return _categorical(name, values, levels, length)
    series = numeric(name, amounts, ordered, length)
    pixel_of = dict(zip(levels, series.pixels, strict=True))
    if len(levels) <= 6 and min(b - a for a, b in pairwise(sorted(series.pixels))) > 36:  # room to label each value
        ticks = [(pixel / length, level[1:]) for level, pixel in pixel_of.items()]
        if all(len(text) <= 7 for _, text in ticks):
            series = series._replace(axis=Axis(f"{name} (log)" if wants_log(ordered) else name, ticks))
    groups = {pixel: pixel for pixel in series.pixels} if is_few else {}
    return Series(series.axis, array("h", map(pixel_of.__getitem__, values)), groups)


def _categorical(name: str, values: Sequence[str], levels: list[str], length: int) -> Series:
    band = length / len(levels)
    middles = {level: round(band * (place + 0.5)) for place, level in enumerate(levels)}
    stride = math.ceil(len(levels) / _MOST_LABELS)
    ticks = [(middles[level] / length, (level[1:] or '""') if level else "absent") for level in levels[::stride]]
    # Spread across the band, so that equal results don't hide each other.
    reach = min(int(band / 4), 14 if len(values) < 500 else 28) if len(values) > len(levels) else 0
    shake = Random(0).random
    pixels = array("h", [middles[value] + round(reach * (2 * shake() - 1)) for value in values])
    groups = {}
    if len(levels) <= _MOST_LEVELS:
        groups = {middle + shift: middle for middle in middles.values() for shift in range(-reach, reach + 1)}
    title = name if stride == 1 else f"{name} ({len(levels):,} values)"
    return Series(Axis(title, ticks), pixels, groups, is_numeric=False)
