"""Stopping a run from another process."""

import os
import signal
import time
from contextlib import suppress

from roost.common.folders import remove
from roost.common.hosts import this_host
from roost.control.launch import holding
from roost.errors import RoostError
from roost.files import is_locked, locked
from roost.plan.run import forget_secrets
from roost.steward.mail.salvage import salvage
from roost.steward.progress import Progress
from roost.steward.steward import as_steward
from roost.store import states
from roost.store.history import note_of_run
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.retirement import every_step
from roost.store.states import read_run
from roost.store.status_file import read_facts
from roost.store.tables import write_partial
from roost.view.status import presence_of


def cancel(layout: Layout) -> bool:
    """Returns whether there was anything to stop."""
    was_here = is_locked(layout.lock) and _interrupt_holder(layout)
    run = read_run(layout)
    if not run.get("on_pool"):
        return was_here
    from roost.backends.condor.run_queue import RunQueue

    queue = RunQueue(layout, run["id"])
    if not queue.jobs():
        return was_here
    is_active = queue.record.is_attached or presence_of(layout).active  # else it is about to leave the queue by itself
    if is_active:
        queue.remove_run()
    with holding(layout), as_steward(layout):
        if is_active:
            salvage(layout)
            forget_secrets(layout)
            layout.turnstiles.unlink(missing_ok=True)
            _mark_interrupted(layout, run["id"])
            note_of_run(layout.history, "run ended", "cancelled")
    return is_active


def _interrupt_holder(layout: Layout) -> bool:
    while not (holder := layout.lock.read_text().split()):  # it signs the lock just after taking it
        if not is_locked(layout.lock):
            return False
        time.sleep(0.05)
    host, pid = holder
    if host != this_host():
        raise RoostError(f"The run is process {pid} on {host}. Cancel it there.")
    with suppress(ProcessLookupError):
        os.kill(int(pid), signal.SIGINT)
    try:
        with locked(layout.lock, 120):
            return True
    except BlockingIOError:
        raise RoostError(f"Process {pid} hasn't stopped.") from None


def _mark_interrupted(layout: Layout, run: str) -> None:
    """Leave the rows so far of the steps that were running."""
    for step in every_step(layout):
        status = read_facts(step)
        if (status.get("run"), status.get("state")) == (run, states.RUNNING) and step.journal.exists():
            ledger = replay(step.journal)
            if step.staging.exists():  # so it has had tasks to run, and has withdrawn its whole tables
                write_partial(step.results, ledger)
            remove(str(step.staging))
            Progress(step, run, status.get("session", "")).stop(ledger, state=states.INTERRUPTED, waits=[])
