"""Stopping a run from another process."""

from __future__ import annotations

import os
import signal
import time
from contextlib import closing, suppress

from roost.common.hosts import this_host
from roost.control.launch import holding
from roost.errors import RoostError
from roost.files import is_locked, locked
from roost.steward.mail.intake import salvage
from roost.steward.progress import Progress
from roost.store import states
from roost.store.journal import Journal
from roost.store.layout import Layout
from roost.store.tables import write_partial
from roost.view.status import read_run


def cancel(layout: Layout) -> bool:
    """Returns whether there was anything to stop."""
    was_here = is_locked(layout.lock) and _interrupt_holder(layout)
    run = read_run(layout)
    if not (run and run["on_pool"]):
        return was_here
    from roost.backends.condor.submission import jobs_of, remove_run

    if not jobs_of(run["id"]):
        return was_here
    remove_run(run["id"])
    with holding(layout):
        _gather_leftovers(layout)
    return True


def _interrupt_holder(layout: Layout) -> bool:
    time.sleep(0.05)  # it signs the lock just after taking it
    host, pid = layout.lock.read_text().split()
    if host != this_host():
        raise RoostError(f"The run is process {pid} on {host}. Cancel it there.")
    with suppress(ProcessLookupError):
        os.kill(int(pid), signal.SIGINT)
    try:
        with locked(layout.lock, 120):
            return True
    except BlockingIOError:
        raise RoostError(f"Process {pid} hasn't stopped.") from None


def _gather_leftovers(layout: Layout) -> None:
    """Record what runners finished after their stewards had gone."""
    run = read_run(layout)
    for outline in run["steps"] if run else ():
        step = layout.step(outline["name"])
        if outline["kind"] == "experiment":
            _gather_leftovers(layout.nested(step.name))
        elif run and step.mail.exists():
            with locked(step.lock, 30), closing(Journal(step.journal)) as journal:
                salvage(step, journal)
                write_partial(step.results, journal.ledger)
                Progress(step, run["id"]).stop(journal.ledger, state=states.INTERRUPTED, waits=[])
