"""Waiting for a run that other processes conduct."""

from __future__ import annotations

import time
from contextlib import suppress

from roost.errors import RoostError
from roost.store import states
from roost.store.layout import Layout
from roost.view.status import presence_of, read_run, read_status
from roost.view.summary import Status, Watcher

REFRESH = 0.5  # seconds between calls of a watcher
_SHORT_RUN = 120.0


def wait_for(layout: Layout, watcher: Watcher | None, is_ours: bool = False) -> Status:
    """Until the run has ended. The queue is asked when DAGMan's own log grows, and now and then.

    Only whoever submitted the run, for whom it `is_ours`, does more than look.
    """
    ending = _Ending(layout) if is_ours else None
    log, size = layout.dag / "roost.dag.dagman.log", 0
    presence, is_local = presence_of(layout), not (read_run(layout) or {}).get("on_pool")
    ask_at = show_at = 0.0
    pause = 5.0
    while presence.active:
        time.sleep(0.05)
        now = time.monotonic()
        if ending and ending.hasten():
            ending, ask_at = None, now
        with suppress(FileNotFoundError):
            if size != (size := log.stat().st_size):
                ask_at, pause = now, 0.05  # the queue can lag the log
        if is_local or now >= ask_at:
            presence, ask_at, pause = presence_of(layout), now + pause, min(pause * 4, 5)
        if watcher and now >= show_at:
            show_at = now + REFRESH
            watcher(read_status(layout, presence))
    return read_status(layout, presence)


class _Ending:
    """DAGMan may take 5 s to see that the last step has succeeded. In a short run that counts, so it is removed."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._run = read_run(layout) or {}
        self._awaited = [step["name"] for step in self._run["steps"] if step["selected"]]

    def hasten(self) -> bool:
        from roost.backends.condor.submission import remove_run

        if time.time() > self._run["started"] + _SHORT_RUN:
            return False
        while self._awaited:
            status = states.last_status(self._layout, self._awaited[-1])
            if status["run"] != self._run["id"] or status["state"] not in states.LET_OTHERS_START:
                return False
            self._awaited.pop()
        with suppress(RoostError):  # it leaves by itself soon enough
            remove_run(self._run["id"])
        return True
