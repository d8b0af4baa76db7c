"""Waiting for a run that other processes conduct."""

from __future__ import annotations

import time
from contextlib import suppress

from roost.errors import StepFailed
from roost.files import read_json
from roost.store.layout import Layout
from roost.store.states import read_run
from roost.view.status import Presence, presence_of, read_status
from roost.view.summary import Status, Watcher

REFRESH = 0.5  # seconds between calls of a watcher
_LOOK_EVERY = 0.03


def wait_for(layout: Layout, watcher: Watcher | None) -> Status:
    """Until the run's results are final. The queue is asked when DAGMan's own log grows, and now and then."""
    run = read_run(layout)
    log, log_size = layout.dag_folder(run.get("id", "")) / "roost.dag.dagman.log", 0
    ended_before, presence = read_json(layout.ended), presence_of(layout)
    ask_at = show_at = 0.0
    pause = 5.0
    while presence.active:
        time.sleep(_LOOK_EVERY)
        now = time.monotonic()
        with suppress(FileNotFoundError):
            if (size := log.stat().st_size) != log_size:
                log_size, ask_at, pause = size, now, 0.05  # the queue can lag the log
        if read_json(layout.ended) != ended_before:
            presence = Presence(False)
        elif now >= ask_at or not run.get("on_pool"):
            presence, ask_at, pause = presence_of(layout), now + pause, min(pause * 4, 5)
        if now >= show_at or not presence.active:
            show_at = now + REFRESH
            if run.get("on_pool") and read_run(layout).get("id") != run["id"]:
                raise StepFailed(f"{layout.results} was deleted, or used for another run, while this one was going on.")
            if watcher and presence.active:
                show_at = now + show(watcher, layout, presence)
    return read_status(layout, presence)


def show(watcher: Watcher, layout: Layout, presence: Presence) -> float:
    """Returns the seconds until the next showing, which are up to 5 if there are thousands of steps to read."""
    began = time.thread_time()
    status = read_status(layout, presence)
    pause = min(max(REFRESH, 20 * (time.thread_time() - began)), 5)
    watcher(status)
    return pause
