"""The HTML report and the picture of the steps. Each loads only when asked for: a graph needs no Jinja."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from roost.errors import RoostError
from roost.files import output_file
from roost.store.layout import Layout

if TYPE_CHECKING:
    from roost.plan.run import Run


def write_report(layout: Layout, path: Path | None) -> Path:
    from roost.report.page import render

    if path is None:
        path = layout.report
        if path.exists() and not layout.has_report():
            raise RoostError(f"{path} is there already, and isn't roost's. Move it, or name another with --output.")
    page = render(layout).encode()
    if path.parent == layout.results:  # which doesn't exist before the first run
        with suppress(OSError):
            layout.results.mkdir(parents=True, exist_ok=True)
    with output_file(path) as file:
        file.write(page)
    return path


def draw_steps(run: Run, format: str) -> str:
    from roost.report import diagram, graph, listing

    drawers = {"text": listing.as_text, "svg": diagram.as_file, "dot": listing.as_dot}
    if format not in drawers:
        raise RoostError(f"There is no graph format {format!r}. Use text, svg or dot.")
    return drawers[format](graph.planned(run))
