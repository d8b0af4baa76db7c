"""The steps as boxes in columns, with arrows from left to right."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from roost.report.graph import Node
from roost.report.svg import asset, label, path, picture, tag

_HEIGHT, _GAP, _SPACING, _RAIL, _MARGIN = 44, 44, 12, 10, 6
_LONGEST_NAME, _LONGEST_DETAIL = 26, 32

# A column holds steps, and rails that carry arrows past it. Arrows bound for the same steps share a rail.
Slot = str | frozenset[str]


def as_file(nodes: Sequence[Node]) -> str:
    style = tag("style", "", asset("colours.css"), asset("diagram.css"))
    return str(draw(nodes, {}, style, tag("rect", "paper", width="100%", height="100%")))


def draw(nodes: Sequence[Node], links: Mapping[str, str], *backdrop: Markup) -> Markup:
    by_name = {node.name: node for node in nodes}
    followers: defaultdict[str, set[str]] = defaultdict(set)
    for node in nodes:
        for name in node.after:
            followers[name].add(node.name)
    boxes, lines, heads = [], [], []
    leaving: list[tuple[float, frozenset[str]]] = []  # from the last column: at what height, and bound for which steps
    left, bottom = _MARGIN, 0.0
    for column in _columns(nodes):
        sources: dict[Slot, list[float]] = {name: [] for name in column}
        for y, targets in leaving:
            for name in targets.intersection(column):
                sources[name].append(y)
            if onward := targets.difference(column):
                sources.setdefault(onward, []).append(y)
        width = max(_width(by_name[name]) for name in column)
        leaving = []
        for slot, y in _stacked(sources).items():
            bend = left - _GAP // 2
            lines += [
                f"M{left - _GAP} {y0:.0f}C{bend} {y0:.0f} {bend} {y:.0f} {left - 6} {y:.0f}" for y0 in sources[slot]
            ]
            if isinstance(slot, str):
                heads += [f"M{left} {y:.0f}l-7 -4v8z"] if sources[slot] else []
                boxes.append(_box(by_name[slot], left, y - _HEIGHT / 2, width, links.get(slot)))
                leaving.append((y, frozenset(followers[slot])))
            else:
                lines.append(f"M{left - 6} {y:.0f}h{width + 6}")
                leaving.append((y, slot))
            bottom = max(bottom, y + _HEIGHT / 2)
        left += width + _GAP
    width, height = max(left - _GAP, 0) + _MARGIN, round(bottom) + _MARGIN
    parts = [*backdrop, path("arrow", lines), path("head", heads), *boxes]
    size = {"width": width, "height": height}
    return picture("diagram", "The steps", width, height, parts, xmlns="http://www.w3.org/2000/svg", **size)


def _columns(nodes: Sequence[Node]) -> list[list[str]]:
    """A crowded column spills into the next, so that a wide fan makes a block and not a tower."""
    most = max(8, math.isqrt(2 * len(nodes)))
    columns: defaultdict[int, list[str]] = defaultdict(list)
    places: dict[str, int] = {}
    for node in nodes:
        place = max((places[name] + 1 for name in node.after), default=0)
        while len(columns[place]) >= most:
            place += 1
        places[node.name] = place
        columns[place].append(node.name)
    return list(columns.values())


def _stacked(sources: dict[Slot, list[float]]) -> dict[Slot, float]:
    """Each slot's middle: in the order of their sources, which spares most crossings."""
    wanted = {slot: sum(heights) / len(heights) if heights else math.inf for slot, heights in sources.items()}
    places, top = {}, float(_MARGIN)
    for slot in sorted(sources, key=wanted.__getitem__):
        height = _HEIGHT if isinstance(slot, str) else _RAIL
        places[slot] = top + height / 2
        top += height + _SPACING
    return places


def _width(node: Node) -> int:
    name, detail = min(len(node.name), _LONGEST_NAME), min(len(node.detail), _LONGEST_DETAIL)
    return round(max(70, 7.9 * name, 6.2 * detail)) + 28


def _box(node: Node, x: int, y: float, width: int, link: str | None) -> Markup:
    box = tag(
        "g",
        f"node {node.state}{' experiment' * node.is_experiment}",
        tag("rect", "box", x=x, y=y, width=width, height=_HEIGHT, rx=7),
        label("name", node.name, x + 13, y + 19, _LONGEST_NAME),
        label("detail", node.detail, x + 13, y + 35, _LONGEST_DETAIL),
    )
    return tag("a", "", box, href=link) if link else box
