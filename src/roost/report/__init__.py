"""The HTML report and the picture of the steps. Each loads only when asked for: a graph needs no Jinja."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from roost.errors import RoostError
from roost.files import replacing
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
    try:
        if path.parent == layout.results:  # which doesn't exist before the first run
            layout.results.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(page)
        else:
            with replacing(path.resolve()) as file:
                file.write(page)
    except OSError as error:
        raise RoostError(f"Can't write {path}: {error.strerror}. Name another file with --output.") from None
    return path


def draw_steps(run: Run, format: str) -> str:
    from roost.report import diagram, graph, listing

    drawers = {"text": listing.as_text, "svg": diagram.as_file, "dot": listing.as_dot}
    if format not in drawers:
        raise RoostError(f"There is no graph format {format!r}. Use text, svg or dot.")
    return drawers[format](graph.planned(run))
