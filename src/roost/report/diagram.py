"""The steps as boxes in columns, with arrows from left to right."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup

from roost.report.graph import Node
from roost.report.svg import asset, label, path, picture, tag

_HEIGHT, _GAP, _SPACING, _RAIL, _MARGIN = 44, 44, 12, 10, 6
_LONGEST_NAME, _LONGEST_DETAIL = 26, 32
_MOST_RAILS = 40  # past one column. Further arrows run straight to their steps, or the picture would grow by the square


class _Route(NamedTuple):
    """Where an arrow has yet to go: to some steps of one column, and then on by the route of that number."""

    column: int
    names: tuple[str, ...]
    onward: int | None


# A column holds steps, and rails that carry arrows past it. Arrows on the same route share a rail.
Slot = str | int


def as_file(nodes: Sequence[Node]) -> str:
    style = tag("style", "", asset("colours.css"), asset("diagram.css"))
    return str(draw(nodes, {}, style, tag("rect", "paper", width="100%", height="100%")))


def draw(nodes: Sequence[Node], links: Mapping[str, str], *backdrop: Markup) -> Markup:
    by_name = {node.name: node for node in nodes}
    columns = _columns(nodes)
    routes, route_from = _routes(nodes, columns)
    boxes, lines, heads, far_lines = [], [], [], []
    leaving: list[tuple[float, int]] = []  # from the last column: at what height, and by which route
    far: defaultdict[str, list[str]] = defaultdict(list)  # for each step, where the arrows start that have no rail
    left, bottom = _MARGIN, 0.0
    for place, column in enumerate(columns):
        sources: dict[Slot, list[float]] = {name: [] for name in column}
        for y, number in leaving:
            route = routes[number]
            onward: int | None = number
            if route.column == place:
                onward = route.onward
                for name in route.names:
                    sources[name].append(y)
            if onward is None:
                continue
            if onward in sources or len(sources) < len(column) + _MOST_RAILS:
                sources.setdefault(onward, []).append(y)
            else:
                for name in _names_on(routes, onward):
                    far[name].append(f"M{left - _GAP} {y:.0f}")
        width = max(_width(by_name[name]) for name in column)
        leaving = []
        for slot, y in _stacked(sources).items():
            bend = left - _GAP // 2
            lines += [
                f"M{left - _GAP} {y0:.0f}C{bend} {y0:.0f} {bend} {y:.0f} {left - 6} {y:.0f}" for y0 in sources[slot]
            ]
            if isinstance(slot, str):
                heads += [f"M{left} {y:.0f}l-7 -4v8z"] if by_name[slot].after else []
                boxes.append(_box(by_name[slot], left, y - _HEIGHT / 2, width, links.get(slot)))
                far_lines += [f"{start}L{left - 6} {y:.0f}" for start in far.pop(slot, ())]
                if slot in route_from:
                    leaving.append((y, route_from[slot]))
            else:
                lines.append(f"M{left - 6} {y:.0f}h{width + 6}")
                leaving.append((y, slot))
            bottom = max(bottom, y + _HEIGHT / 2)
        left += width + _GAP
    width, height = max(left - _GAP, 0) + _MARGIN, round(bottom) + _MARGIN
    parts = [*backdrop, path("arrow far", far_lines), path("arrow", lines), path("head", heads), *boxes]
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


def _routes(nodes: Sequence[Node], columns: list[list[str]]) -> tuple[list[_Route], dict[str, int]]:
    """All of them, and the number of the one that starts at each step."""
    column_of = {name: place for place, column in enumerate(columns) for name in column}
    followers: defaultdict[str, list[str]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: -column_of[node.name]):
        for name in node.after:
            followers[name].append(node.name)
    numbers: dict[_Route, int] = {}
    route_from: dict[str, int] = {}
    for name, targets in followers.items():
        for column, names in groupby(targets, column_of.__getitem__):
            route_from[name] = numbers.setdefault(_Route(column, tuple(names), route_from.get(name)), len(numbers))
    return list(numbers), route_from


def _names_on(routes: list[_Route], number: int | None) -> Iterator[str]:
    while number is not None:
        yield from routes[number].names
        number = routes[number].onward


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
        f"node {node.state} experiment" if node.is_experiment else f"node {node.state}",
        tag("rect", "box", x=x, y=y, width=width, height=_HEIGHT, rx=7),
        label("name", node.name, x + 13, y + 19, _LONGEST_NAME),
        label("detail", node.detail, x + 13, y + 35, _LONGEST_DETAIL),
    )
    return tag("a", "", box, href=link) if link else box
