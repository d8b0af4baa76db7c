"""A step's numeric columns: their extremes, and plots against its parameters."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from markupsafe import Markup

from roost.humanize import counted, listed
from roost.report import series
from roost.report.frame import HEIGHT, WIDTH, Figure, framed
from roost.report.scales import number
from roost.report.series import NOWHERE, Series
from roost.report.svg import path, shortened, tag
from roost.report.tasks import Tasks

_MOST_TIPS, _MOST_DOTS, _MOST_PARAMETERS, _MOST_SUMMARIES = 40, 1500, 6, 40
_CELL, _SHADES = 4, 4

Spots = Counter[tuple[int, int]]  # rows at each pixel, from the bottom left


class Summary(NamedTuple):
    name: str
    oddities: str
    least: str = ""
    least_at: str = ""
    median: str = ""
    most: str = ""
    most_at: str = ""


class Results(NamedTuple):
    summaries: list[Summary]
    figures: list[Figure]
    left_out: str


def results_of(tasks: Tasks, most_plots: int) -> Results:
    parameters: dict[str, Series] = {}
    left_out = []
    for name, values in tasks.parameters.items():
        if len(parameters) >= min(_MOST_PARAMETERS, most_plots):
            left_out += [name] if len(set(values)) > 1 else []
        elif found := series.parameter(name, values, WIDTH):
            parameters[name] = found
    summaries: list[Summary] = []
    figures: list[Figure] = []
    for name, values in tasks.columns.items():
        if not any(value[0] in "if" for value in values if value):
            continue
        if len(summaries) >= _MOST_SUMMARIES:
            left_out.append(name)
            continue
        numbers = series.numbers_in(values)
        ordered = sorted(filter(math.isfinite, numbers))
        summaries.append(_summary(tasks, name, numbers, ordered))
        if len(figures) + len(parameters) > most_plots:
            left_out.append(name)
        elif ordered and parameters:
            y = series.numeric(name, numbers, ordered, HEIGHT)
            figures += [_plot(tasks, name, x, y) for x in parameters.values()]
    return Results(summaries, figures, listed(left_out, 12))


def _summary(tasks: Tasks, name: str, numbers: Sequence[float], ordered: Sequence[float]) -> Summary:
    values = tasks.columns[name]
    oddities = series.oddities(values, numbers) if len(ordered) < len(numbers) else ""
    if not ordered:
        return Summary(name, oddities)

    def extreme(amount: float) -> tuple[str, str]:
        row = numbers.index(amount)
        text = values[row][1:] if values[row][0] == "i" and len(values[row]) < 24 else number(amount)
        return text, shortened(tasks.name(tasks.rows[row]), 100)

    middle = ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2
    return Summary(name, oddities, *extreme(ordered[0]), number(middle), *extreme(ordered[-1]))


def _plot(tasks: Tasks, column: str, x: Series, y: Series) -> Figure:
    spots = Counter(zip(x.pixels, y.pixels, strict=True))
    for spot in [spot for spot in spots if NOWHERE in spot]:
        del spots[spot]
    drawn, notes = spots.total(), []
    if len(tasks.rows) <= _MOST_TIPS:
        marks = list(_dots_with_tips(tasks, column, x, y))
    elif drawn <= _MOST_DOTS:
        marks = [path("dots", (f"M{across} {HEIGHT - up}h0" for across, up in spots))]
    else:
        marks, fullest = _cells(spots)
        notes.append(f"{drawn:,} rows, binned: 1 (faint) to {fullest:,} a cell.")
    if medians := _medians(spots, x):
        marks.append(medians)
        notes.append("Orange: medians.")
    if drawn < len(tasks.rows):
        notes.append(f"{counted(len(tasks.rows) - drawn, 'row')} without a finite value can't be drawn.")
    return Figure(framed("scatter", x.axis, y.axis, marks), " ".join(notes))


def _dots_with_tips(tasks: Tasks, column: str, x: Series, y: Series) -> Iterator[Markup]:
    for place, value, across, up in zip(tasks.rows, tasks.columns[column], x.pixels, y.pixels, strict=True):
        if NOWHERE not in (across, up):
            tip = f"{shortened(tasks.name(place), 120)}\n{shortened(f'{column} = {value[1:]}', 80)}"
            yield tag("circle", "dot", tip=tip, cx=across, cy=HEIGHT - up, r=3.5)


def _cells(spots: Spots) -> tuple[list[Markup], int]:
    """Every cell with a row in it is drawn, so no outlier is lost. Neighbours of one shade make one stroke."""
    cells: Spots = Counter()
    for (across, up), count in spots.items():
        cells[(across + _CELL // 2) // _CELL, (up + _CELL // 2) // _CELL] += count
    fullest = max(cells.values())
    strokes: defaultdict[int, list[list[int]]] = defaultdict(list)  # by shade: across, first up, last up
    for (across, up), count in sorted(cells.items()):
        runs = strokes[round((_SHADES - 1) * math.log(count) / math.log(max(fullest, 2)))]
        if runs and runs[-1][0] == across and runs[-1][2] == up - 1:
            runs[-1][2] = up
        else:
            runs.append([across, up, up])
    return [
        path(
            f"cells shade{shade}", (f"M{a * _CELL} {HEIGHT - top * _CELL}v{(top - up) * _CELL}" for a, up, top in runs)
        )
        for shade, runs in sorted(strokes.items())
    ], fullest


def _medians(spots: Spots, x: Series) -> Markup | None:
    if not x.groups:
        return None
    groups: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for (across, up), count in spots.items():
        groups[x.groups[across]][up] += count
    if not groups or spots.total() < 3 * len(groups):
        return None
    points = []
    for across, counts in sorted(groups.items()):
        heights = sorted(counts)
        below = list(accumulate(map(counts.__getitem__, heights)))
        middles = (heights[bisect_right(below, rank)] for rank in ((below[-1] - 1) // 2, below[-1] // 2))
        points.append((across, HEIGHT - sum(middles) / 2))
    if x.is_numeric and len(points) > 1:
        return path("median", ["M", "L".join(f"{across} {down:g}" for across, down in points)])
    reach = min(20, 0.4 * WIDTH / len(points))
    return path("median", (f"M{across - reach:.0f} {down:g}h{2 * reach:.0f}" for across, down in points))
