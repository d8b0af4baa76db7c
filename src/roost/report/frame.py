"""The axes, grid and titles that every small chart has."""

from collections.abc import Iterable
from typing import NamedTuple

from markupsafe import Markup

from roost.report.scales import Ticks
from roost.report.svg import label, path, picture, tag

WIDTH, HEIGHT = 272, 160  # of the area that holds the marks
_LEFT, _TOP, _RIGHT, _PAD = 64, 30, 24, 7
_LETTER = 6.6


class Axis(NamedTuple):
    title: str
    ticks: Ticks


class Figure(NamedTuple):
    picture: Markup
    caption: str


def framed(kind: str, x: Axis, y: Axis, marks: Iterable[Markup]) -> Markup:
    """Marks have their origin at the top left."""
    floor = HEIGHT + _PAD
    left = max([_LEFT, *(round(7 * len(text)) + 12 for _, text in y.ticks)])
    longest = max((len(text) for _, text in x.ticks), default=0)
    slanted = longest * _LETTER + 4 > (WIDTH + 30) / max(len(x.ticks), 1)
    parts = [
        path("grid", (f"M-{_PAD} {HEIGHT * (1 - place):.0f}h{WIDTH + 2 * _PAD}" for place, _ in y.ticks)),
        path("axis", [f"M-{_PAD} {floor}h{WIDTH + 2 * _PAD}", *(f"M{WIDTH * at:.0f} {floor}v4" for at, _ in x.ticks)]),
        *(label("end", text, -_PAD - 4, HEIGHT * (1 - place) + 4) for place, text in y.ticks),
    ]
    for place, text in x.ticks:
        if slanted:
            parts.append(
                label("end", text, 0, 0, 14, transform=f"translate({WIDTH * place + 4:.0f} {floor + 13})rotate(-35)")
            )
        else:
            parts.append(label("middle", text, WIDTH * place, floor + 16))
    bottom = floor + 35 + (round(3.4 * min(longest, 14)) if slanted else 0)
    parts += [label("title", y.title, 4 - left, 13 - _TOP, 48), label("title middle", x.title, WIDTH / 2, bottom, 42)]
    body = tag("g", "", *parts, *marks, transform=f"translate({left} {_TOP})")
    return picture(f"chart {kind}", f"{y.title} against {x.title}", left + WIDTH + _RIGHT, _TOP + bottom + 6, [body])
