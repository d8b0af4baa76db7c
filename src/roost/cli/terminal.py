"""Showing a status: live and in colour on a terminal, once and plain in a pipe."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from roost.view.summary import Status, Watcher, status_text

STOPPED = "Stopped. Finished tasks are kept; the same command resumes."


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def print_warnings() -> None:
    """From now on, show Python's warnings as plain lines."""
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)


def show(status: Status, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    print(status_text(status, _is_terminal(stream) and not os.environ.get("NO_COLOR")), file=stream, flush=True)


@contextmanager
def live() -> Iterator[Watcher | None]:
    """A function that redraws a status in place, if there is a terminal. The drawing is erased afterwards."""
    if not _is_terminal(sys.stderr):
        yield None
        return
    drawn = 0

    def draw(lines: list[str]) -> None:
        nonlocal drawn
        # Wrapping is off while drawing, so that each line takes one row.
        text = "".join(f"{line}\x1b[K\n" for line in lines)
        back_to_top = f"\r\x1b[{drawn}A" if drawn else ""
        sys.stderr.write(f"{back_to_top}\x1b[?7l{text}\x1b[J\x1b[?7h")
        sys.stderr.flush()
        drawn = len(lines)

    def watcher(status: Status) -> None:
        rows = os.get_terminal_size(sys.stderr.fileno()).lines or 24
        draw(status_text(status, not os.environ.get("NO_COLOR"), brief=True).split("\n")[: rows - 2])

    try:
        yield watcher
    finally:
        if drawn:
            draw([])


def show_to_the_end(go: Callable[[Watcher | None], Status], if_interrupted: str) -> int:
    try:
        with live() as watcher:
            status = go(watcher)
    except KeyboardInterrupt:
        print(if_interrupted, file=sys.stderr)
        raise
    show(status, sys.stdout if status.ok else sys.stderr)
    if status.ok:
        print(f"Results are in {os.path.relpath(status.results)}")
    return status.exit_code
