"""A map's progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from roost.view.summary import Status, Watcher, printable


@contextmanager
def watching(progress: bool | Watcher | None, name: str, total: int) -> Iterator[Watcher]:
    """By default there is a bar only where somebody may be looking: in a terminal or a notebook."""
    if progress is None:
        progress = "ipykernel" in sys.modules or sys.stderr.isatty()
    if callable(progress):
        yield progress
        return
    from tqdm import tqdm  # not tqdm.auto, which warns in a notebook that lacks widgets

    with tqdm(desc=name, total=total, unit="call", disable=not progress, mininterval=0, miniters=0) as bar:

        def show(status: Status) -> None:
            for step in status.steps:
                counts = {"failed": step.failed, "running": step.running, "from before": step.reused}
                remarks = [f"{count:,} {word}" for word, count in counts.items() if count]
                waits = [] if step.running else step.waits[:1]
                bar.initial = step.reused  # which say nothing of the rate
                bar.n = step.done + step.failed
                bar.set_postfix_str(printable(", ".join([*remarks, *waits])))

        yield show
