"""Draining a host: a marker that every steward of the experiment heeds."""

from __future__ import annotations

import re
from collections.abc import Iterator

from roost.common.hosts import aliases, this_host
from roost.errors import RoostError, suggestion
from roost.files import read_json
from roost.plan.hosts import full_name
from roost.store import states
from roost.store.layout import Layout
from roost.view.status import read_run, read_status


def mark(layout: Layout, name: str, draining: bool) -> str:
    """Returns the host's full name."""
    run = read_run(layout)
    if run is None:
        raise RoostError(f"Nothing has run in {layout.results} yet.")
    known = [path.name for path in layout.drains.iterdir()] if layout.drains.exists() else []
    if draining:
        known = _pool_hosts() if run["on_pool"] else [this_host()]
    host = full_name(name, known)
    if host not in known or not re.fullmatch(r"\w[\w.-]*", host):
        problem = f"There is no host {name!r}" if draining else f"{name} isn't being drained"
        raise RoostError(f"{problem}. {suggestion(name, known)}")
    layout.drains.mkdir(exist_ok=True)
    if draining:
        (layout.drains / host).touch()
    else:
        (layout.drains / host).unlink()
    return host


def _pool_hosts() -> list[str]:
    from roost.backends.condor.tools import ads

    return sorted({ad["Machine"].lower() for ad in ads("condor_status", ["Machine"])})


def steps_needing(layout: Layout, host: str) -> Iterator[str]:
    """Steps with tasks under way on the host, and those that have, or may yet have, tasks that only it can run."""
    status = read_status(layout)
    if not status.active:
        return
    has_others = status.on_pool and {*_pool_hosts()} - {path.name for path in layout.drains.iterdir()}
    for step in status.steps:
        inner, own = layout.find(step.name)
        if step.state == states.RUNNING and step.kind == "tasks":
            needed = (read_json(own.status) or {}).get("needed", {})
            if needed.get(host, True):  # until its steward has seen the marker
                yield step.name
        elif step.state == states.WAITING and step.selected:
            hosts = next(each["hosts"] for each in (read_run(inner) or {})["steps"] if each["name"] == own.name)
            if hosts is None or not set(hosts).isdisjoint(aliases(host)) or (step.kind == "tasks" and not has_others):
                yield step.name
