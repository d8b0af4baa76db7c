"""The steps for a terminal, and for Graphviz."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from roost.humanize import listed
from roost.report.graph import Node
from roost.report.svg import printable

_MOST_RAILS = 16


def as_text(nodes: Sequence[Node]) -> str:
    rails = list(takewhile(lambda lines: max(map(len, lines)) <= 2 * _MOST_RAILS, _rails(nodes)))
    if len(rails) < len(nodes):  # too wide to follow, and the words say the same
        rails = [("●", "")] * len(nodes)
    width = max((len(line) for pair in rails for line in pair), default=0)
    names = max((len(node.name) for node in nodes), default=0)
    lines = []
    for node, (row, below) in zip(nodes, rails, strict=True):
        after = f"; after {listed(node.after)}" if node.after else ""
        lines.append(_one_line(f"{row:<{width}}  {node.name:<{names}}  {node.detail}{after}"))
        lines += [below] if below else []
    return "\n".join(lines)


def _rails(nodes: Sequence[Node]) -> Iterator[tuple[str, str]]:
    """Each node's row and the one below. A rail runs down from a step to the last that waits for it."""
    last = {name: node.name for node in nodes for name in node.after}
    rails: list[str | None] = []
    for node in nodes:
        joined = [rails.index(name) for name in node.after]
        ended = [place for place in joined if last[rails[place] or ""] == node.name]
        if not ended and None not in rails:
            rails.append(None)
        own = min(ended) if ended else rails.index(None)
        left, right = min([own, *joined]), max([own, *joined])
        row = ""
        for place, rail in enumerate(rails):
            if place == own:
                row += "●"
            elif place in joined:
                row += ("╰┴╯" if place in ended else "├┼┤")[(place > left) + (place == right)]
            else:
                row += "│" if rail else "─" if left < place < right else " "
            row += "─" if left <= place < right else " "
        for place in ended:
            rails[place] = None
        rails[own] = node.name if node.name in last else None
        yield row.rstrip(), " ".join("│" if rail else " " for rail in rails).rstrip()


def as_dot(nodes: Sequence[Node]) -> str:
    lines = ["digraph steps {", "  rankdir=LR;", '  node [shape=box, style=rounded, fontname="Helvetica"];']
    for node in nodes:
        # Graphviz reads entities even in plain labels.
        text = "\\n".join(_escaped(line).replace("&", "&amp;") for line in (node.name, node.detail))
        style = ', style="rounded,dashed"' if node.is_experiment else ""
        lines.append(f'  "{_escaped(node.name)}" [label="{text}"{style}];')
    lines += [f'  "{_escaped(name)}" -> "{_escaped(node.name)}";' for node in nodes for name in node.after]
    return "\n".join([*lines, "}"])


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _escaped(text: str) -> str:
    return _one_line(text).replace("\\", "\\\\").replace('"', '\\"')
