"""Draining a host: a marker that every steward of the experiment heeds."""

import re
import time
from collections.abc import Collection, Iterator

from roost.common.hosts import aliases, this_host
from roost.errors import RoostError, suggestion
from roost.plan.hosts import full_name
from roost.store import states
from roost.store.layout import Layout
from roost.store.states import LastRun, read_run
from roost.store.status_file import read_facts
from roost.view.status import read_status


def drain(layout: Layout, name: str, wait: bool) -> list[str]:
    """Returns the steps that still need the host."""
    hosts = _pool_hosts() if _last_run(layout)["on_pool"] else [this_host()]
    host = _among(hosts, name, f"There is no host {name!r}")
    layout.drains.mkdir(exist_ok=True)
    (layout.drains / host).touch()
    while (needing := list(_steps_needing(layout, host))) and wait:
        time.sleep(1)
    return needing


def undrain(layout: Layout, name: str) -> None:
    _last_run(layout)
    (layout.drains / _among(layout.draining(), name, f"{name} isn't being drained")).unlink()


def _last_run(layout: Layout) -> LastRun:
    if not (run := read_run(layout)):
        raise RoostError(f"Nothing has run in {layout.results} yet.")
    return run


def _among(known: Collection[str], name: str, problem: str) -> str:
    """The host's full name, which names its marker."""
    host = full_name(name, known)
    if host not in known or not re.fullmatch(r"\w[\w.-]*", host):
        raise RoostError(f"{problem}. {suggestion(name, known)}")
    return host


def _pool_hosts() -> list[str]:
    from roost.backends.condor.tools import ads

    return sorted({ad["Machine"].lower() for ad in ads("condor_status", ["Machine"])})


def _steps_needing(layout: Layout, host: str) -> Iterator[str]:
    """Steps with tasks under way on the host, and those that have, or may yet have, tasks that only it can run."""
    status = read_status(layout)
    if not status.active:
        return
    has_others = status.on_pool and {*_pool_hosts()} - layout.draining()
    for step in status.steps:
        inner, own = layout.find(step.name)
        if step.state == states.RUNNING and step.kind == "tasks":
            needed = read_facts(own).get("needed", {})
            if needed.get(host, True):  # until its steward has seen the marker
                yield step.name
        elif step.state == states.WAITING and step.selected:
            hosts = next(each["hosts"] for each in read_run(inner)["steps"] if each["name"] == own.name)
            if hosts is None or not set(hosts).isdisjoint(aliases(host)) or (step.kind == "tasks" and not has_others):
                yield step.name
