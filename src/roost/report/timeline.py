"""What each host did, and when."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, groupby
from typing import NamedTuple

from markupsafe import Markup

from roost.humanize import counted
from roost.report.clock import Clock, moment
from roost.report.histogram import brief_time
from roost.report.svg import label, path, picture, shortened, tag
from roost.report.tasks import MOST_NAMED, Spans

_LEFT, _WIDTH, _RIGHT, _TOP = 176, 800, 124, 22
_BIN, _ROW, _COLOURS, _MOST_ROWS = 2, 34, 6, 40
_BINS = _WIDTH // _BIN


class Timeline(NamedTuple):
    picture: Markup
    legend: list[tuple[str, str]]  # a class and its meaning
    caption: str


class _Bars:
    """A row with a bar for each task."""

    def __init__(self) -> None:
        self.bars: list[tuple[float, float, str, str]] = []

    def draw(self) -> tuple[list[Markup], float, str]:
        ends: list[float] = []
        placed = []
        for left, right, colour, tip in sorted(self.bars):
            lane = next((lane for lane, end in enumerate(ends) if end <= left + 0.5), len(ends))
            ends[lane : lane + 1] = [right]
            placed.append((colour == "failure", lane, left, max(right - left - 0.7, 1.5), colour, tip))
        height = min(max(_ROW, 6 * len(ends)), 120)
        pitch = min(height / len(ends), 18.0)
        top, thickness = (height - pitch * len(ends)) / 2, max(0.85 * pitch, 1.0)
        marks = [
            tag("rect", f"task {colour}", tip=tip, x=left, y=top + lane * pitch, width=width, height=thickness)
            for _, lane, left, width, colour, tip in sorted(placed)
        ]
        return marks, height, ""


class _Load:
    """A row with the mean number of tasks running in each bin, stacked by colour."""

    def __init__(self) -> None:
        # Differences from bin to bin, so that a long task costs no more than a short one.
        self.changes: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * (_BINS + 3))
        self.failures: set[int] = set()

    def add(self, left: float, right: float, colour: str, failed: bool) -> None:
        changes = self.changes[colour]
        left, right = left / _BIN, right / _BIN + 1e-6  # even an instant leaves a mark
        first, last = int(left), int(right)
        changes[first] += first + 1 - left
        changes[first + 1] += left - first
        changes[last] -= last + 1 - right
        changes[last + 1] -= right - last
        if failed:
            self.failures.add(last)

    def draw(self) -> tuple[list[Markup], float, str]:
        loads = {colour: list(accumulate(changes)) for colour, changes in sorted(self.changes.items())}
        peak = max(map(sum, zip(*loads.values(), strict=True)))
        floors, marks = [_ROW] * (_BINS + 3), []
        for colour, load in loads.items():
            heights = [max(2, round((_ROW - 7) * each / peak)) if each > 1e-7 else 0 for each in load]
            moves, left = [], 0
            for (floor, height), run in groupby(zip(floors, heights, strict=True)):
                width = _BIN * len(list(run))
                moves += [f"M{left} {floor}v-{height}h{width}v{height}"] if height else []
                left += width
            marks.append(path(f"load {colour}", moves))
            floors = [floor - height for floor, height in zip(floors, heights, strict=True)]
        marks.append(path("failure", (f"M{place * _BIN - 4} -1h8l-4 8z" for place in sorted(self.failures))))
        return marks, _ROW, f"{peak:,.0f} at once" if peak >= 0.95 else f"{peak:.0%} busy"


def timeline(steps: Sequence[Spans]) -> Timeline | None:
    steps = [spans for spans in steps if spans.hosts]
    if not steps:
        return None
    clock = Clock(steps, _WIDTH)
    counts = Counter(host for spans in steps for host in spans.hosts)
    failures = Counter(host for spans in steps for host in compress(spans.hosts, spans.failed))
    ranked = sorted(counts, key=lambda host: (-failures[host], -counts[host]))
    shown = ranked if len(ranked) <= _MOST_ROWS else ranked[: _MOST_ROWS - 1]
    groups = [(host, [host]) for host in sorted(shown, key=lambda host: (len(host), host))]
    if others := ranked[len(shown) :]:
        groups.append((counted(len(others), "other host"), others))
    row_of = {host: row for row, (_, hosts) in enumerate(groups) for host in hosts}
    coloured = [spans for spans in steps if not all(spans.failed)]
    longest = {spans.step for spans in sorted(coloured, key=lambda spans: -sum(spans.seconds))[:_COLOURS]}
    colours = {step: f"c{at}" for at, step in enumerate(spans.step for spans in steps if spans.step in longest)}
    is_binned = counts.total() > MOST_NAMED
    rows = (_loads if is_binned else _bars)(steps, clock, row_of, colours)

    parts, top = [], float(_TOP)
    for place, (name, hosts) in enumerate(groups):
        marks, height, peak = rows[place].draw()
        failed = sum(failures[host] for host in hosts)
        notes = [
            ("", counted(sum(counts[host] for host in hosts), "task")),
            ("", peak),
            ("bad", f"{failed:,} failed" if failed else ""),
        ]
        notes = [note for note in notes if note[1]]
        for line, (classes, text) in enumerate(notes):
            marks.append(label(classes, text, _WIDTH + 14, height / 2 + 10 + 12 * (line - len(notes) / 2)))
        marks.append(label("title end", name, -12, height / 2 + 4, 24))
        parts.append(
            tag("g", "host", path("grid", [f"M0 {height + 3}h{_WIDTH}"]), *marks, transform=f"translate(0 {top:g})")
        )
        top += height + 8
    body = tag("g", "", *_axis(clock, top - 5), *parts, transform=f"translate({_LEFT} 0)")

    legend = [(colour, step) for step, colour in colours.items()]
    if len(coloured) > len(colours):
        legend.append(("rest", counted(len(coloured) - len(colours), "other step")))
    if failures:
        legend.append(("failure", "failed"))
    drawing = picture(
        "chart timeline", "Tasks on each host over time", _LEFT + _WIDTH + _RIGHT, round(top) + 20, [body]
    )
    return Timeline(drawing, legend, _caption(counts.total(), is_binned, len(clock.stretches) > 1, bool(others)))


def _bars(
    steps: Sequence[Spans], clock: Clock, row_of: dict[str, int], colours: dict[str, str]
) -> Sequence[_Bars | _Load]:
    rows = [_Bars() for _ in set(row_of.values())]
    for step, *columns in steps:
        for host, start, seconds, failed, name in zip(*columns, strict=True):
            tip = f"{step} {shortened(name, 120)}\n{brief_time(seconds)} from {moment(start)}"
            colour = "failure" if failed else colours.get(step, "rest")
            rows[row_of[host]].bars.append((*clock.place(start, seconds), colour, tip))
    return rows


def _loads(
    steps: Sequence[Spans], clock: Clock, row_of: dict[str, int], colours: dict[str, str]
) -> Sequence[_Bars | _Load]:
    rows = [_Load() for _ in set(row_of.values())]
    for spans in steps:
        colour = colours.get(spans.step, "rest")
        for host, start, seconds, failed in zip(spans.hosts, spans.starts, spans.seconds, spans.failed, strict=True):
            rows[row_of[host]].add(*clock.place(start, seconds), colour, failed)
    return rows


def _axis(clock: Clock, floor: float) -> Iterator[Markup]:
    free = 0.0  # where the last date ends
    for stretch, following in zip(clock.stretches, [*clock.stretches[1:], None], strict=True):
        right = stretch.left + stretch.width
        if stretch.left >= free:
            yield label("", moment(stretch.start, "%b %d, %H:%M"), stretch.left, 11)
            free = stretch.left + 90
        ticks = list(stretch.ticks())
        yield path("grid", (f"M{x:.0f} {_TOP - 4}V{floor + 4:g}" for x, _ in ticks))
        if len(ticks) > 1:
            yield from (label("middle", text, x, floor + 17) for x, text in ticks if not following or x < right - 8)
        elif stretch.width > 26:
            yield label("middle", brief_time(stretch.seconds), right - stretch.width / 2, floor + 17)
        if following:
            idle = following.start - stretch.start - stretch.seconds
            tip = f"idle for {f'{idle / 86400:.1f} days' if idle > 172800 else brief_time(idle)}"
            width = max(following.left - right - 2, 0.5)
            yield tag("rect", "gap", tip=tip, x=right + 1, y=_TOP - 4, width=width, height=floor - _TOP + 4)


def _caption(tasks: int, is_binned: bool, has_gaps: bool, has_others: bool) -> str:
    caption = "A bar for each finished task's last attempt."
    if is_binned:
        caption = f"{tasks:,} finished tasks, binned: height is how many ran at once, up to each row's own peak."
    if has_gaps:
        caption += " Idle time is cut out at each grey band, and each period has its own scale."
    if has_others:
        caption += " Hosts with the most failures, then the most tasks, have their own rows."
    return caption
