"""`roost doctor`: what this pool allows, found by a small real run."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from roost.backends.condor import tools
from roost.backends.condor.bundle import SOURCES
from roost.backends.condor.machines import Collector
from roost.common.resources import Resources
from roost.common.values import python_of
from roost.control.cancel import cancel
from roost.control.host_jobs import temporary_experiment
from roost.control.submitting import submit, submit_attached
from roost.humanize import counted, duration, listed
from roost.plan.run import Options
from roost.spec.keys.user_config import config_path, user_defaults
from roost.spec.snapshot import Snapshot
from roost.store.journal import replay
from roost.store.layout import Layout, StepLayout
from roost.store.status_file import read_facts
from roost.store.tables import stored_table
from roost.view.status import presence_of, read_status
from roost.view.summary import Status, StepStatus

_MOST_HOSTS = 3
_OVERLAP, _WAIT_FOR_OTHERS, _STEWARD_STARTS_IN = 4, 30.0, 60.0  # seconds
_UNTRIED = "untried, as no two runners could have met"


class Finding(NamedTuple):
    subject: str
    fact: str
    consequence: str
    good: bool = True
    fatal: bool = False


class _EnoughSeen(Exception):
    pass


def diagnose(wait: float = 300) -> Iterator[Finding]:
    """Findings as they are made. The probe has `wait` seconds to run somewhere."""
    try:
        yield from _access_point()
    except tools.CondorError as error:
        yield Finding("HTCondor", str(error), "Only `roost run` works here.", good=False, fatal=True)
        return
    hosts, finding = _machines()
    yield finding
    yield _steward(wait)
    yield from _probe(hosts, wait)


def _access_point() -> Iterator[Finding]:
    tools.require()
    version = tools.version()
    fact = f"HTCondor {tools.dotted(version) or 'of an unknown version'}"
    yield Finding("version", fact, "roost is tested on 23.9 and 25.x.", version >= (23,))
    tools.queued("false")
    getenv = _setting("SUBMIT_ALLOW_GETENV") != "false"
    yield Finding("getenv", "allowed" if getenv else "forbidden", "roost never uses it; name variables in pass_env.")
    if commands := user_defaults(Snapshot()).get("condor"):
        yield Finding("your settings", listed(commands), f"They are from {config_path()}.")


def _setting(name: str) -> str:
    with suppress(tools.CondorError):  # it fails for one that isn't set
        return tools.call("condor_config_val", name).strip().lower()
    return ""


def _machines() -> tuple[list[str], Finding]:
    """Also the hosts that are worth trying by name."""
    try:
        snapshot = Collector().snapshot(Resources(1), user_defaults(Snapshot()).get("condor", {}), timeout=10)
    except tools.CondorError as error:
        return [], Finding("machines", str(error), "Jobs are queued all the same. each_host needs the list.", False)
    free = {host: sum(slot.free.cpus for slot in machine.slots) for host, machine in snapshot.machines.items()}
    hosts = sorted(filter(free.__getitem__, free), key=lambda host: (-free[host], host))[:_MOST_HOSTS]
    facts = [f"{counted(len(free), 'host')}, {counted(sum(free.values()), 'core')} free", snapshot.unlisted]
    also = f", and {listed(hosts)}" if hosts else ""
    return hosts, Finding("machines", "; ".join(filter(None, facts)), f"Trying any that takes a job{also}.")


def _steward(wait: float) -> Finding:
    if cause := _why_no_steward(min(wait, _STEWARD_STARTS_IN)):
        return Finding("steward", cause, "Use `roost submit --attached`, and keep the terminal open.", good=False)
    return Finding("steward", "runs as a job", "You may log out after `roost submit`.")


def _why_no_steward(wait: float) -> str | None:
    with temporary_experiment({"steward": {"on": "submit", "run": "true"}}, []) as (origin, layout):
        try:
            submit(origin, layout, Options(), lambda warning: None)
            deadline = time.monotonic() + wait
            while (presence := presence_of(layout)).active and not presence.waits and time.monotonic() < deadline:
                time.sleep(0.5)
            status = read_status(layout, presence)
            return None if status.ok else status.error or _why_waiting(status.steps[0])
        except tools.CondorError as error:
            return str(error)
        finally:
            cancel(layout)


def _why_waiting(step: StepStatus) -> str:
    return "; ".join(filter(None, [step.error, *step.waits])) or "it gave no reason"


def _probe(hosts: list[str], wait: float) -> Iterator[Finding]:
    """One task goes wherever a plain job would. Those for named hosts only add to what is known."""
    steps: dict[str, Any] = {"anywhere": {"inputs": ["probe.py"], "run": "python3 probe.py 0", "columns": "json"}}
    if hosts:
        named = {"inputs": ["probe.py", "ballast"], "run": f"python3 probe.py {_OVERLAP}"}
        steps["named"] = steps["anywhere"] | named | {"sweep": {"host": hosts}, "on": "$host"}
    deadline, why = time.monotonic() + wait, ""

    def watch(status: Status) -> None:
        nonlocal deadline, why
        anywhere = status.step("anywhere")
        why = _why_waiting(anywhere)
        if anywhere.failed or any(step.done for step in status.steps):
            deadline = min(deadline, time.monotonic() + _WAIT_FOR_OTHERS)
        if time.monotonic() > deadline:
            raise _EnoughSeen

    with temporary_experiment(steps, [SOURCES / "programs/probe.py"]) as (origin, layout):
        Path(origin.folder, "ballast").write_bytes(os.urandom(2 << 20))  # large enough to be relayed
        with suppress(_EnoughSeen):
            submit_attached(origin, layout, Options(), watch, lambda warning: None)
        rows = [row for name in steps for row in _rows(layout.step(name))]
        done = [row for row in rows if row["_status"] == "done"]
        errors = dict.fromkeys(row["_error"] for row in rows if row["_status"] == "failed")
        if done:
            yield from (Finding("a host", error, "roost avoids such hosts.", good=False) for error in errors)
            yield from _findings(layout, done)
        else:
            fact = "; ".join(errors) or f"no task ran in {duration(wait)}: {why}"
            mend = f"If plain jobs need an accounting group or the like, put it in {config_path()}."
            yield Finding("probe", fact, f"A run would fare no better. {mend}", good=False, fatal=True)


def _rows(step: StepLayout) -> list[dict[str, Any]]:
    return [{name: python_of(value) for name, value in row.items()} for row in stored_table(step, details=True).rows]


def _findings(layout: Layout, done: list[dict[str, Any]]) -> Iterator[Finding]:
    pythons = listed({f"{row['python']} on {row['_host']}" for row in done})
    yield Finding("python3", pythons, "Runners use it, and so do `call` stages unless you set interpreter.")
    yield Finding(
        "user", f"jobs run as {listed({row['user'] for row in done})}", "Scratch and caches are private to it."
    )
    anywhere, named = (read_facts(layout.step(name)) for name in ("anywhere", "named"))
    in_waves = "Turnstiles, roost-cp and logs --follow don't work"
    if anywhere.get("waves"):
        yield Finding("Chirp", "switched off", f"Tasks go out in waves, by file transfer. {in_waves}.", good=False)
    elif named.get("waves"):
        consequence = f"They get only the tasks that need them, in waves. {in_waves} there."
        yield Finding("Chirp", "switched off on some hosts", consequence, good=False)
    else:
        yield Finding("Chirp", "works", "Runners stay up, and take tasks as they need them.")
    if named.get("traffic", {}).get("from_peers"):
        yield Finding("peer connections", "work", "Large inputs are relayed from host to host.")
    else:
        fact = "blocked" if named and not named.get("waves") and _have_met(layout.step("named")) else _UNTRIED
        consequence = "Without them, each host gets inputs from the access point."
        yield Finding("peer connections", fact, consequence, good=False)
    if folders := set.intersection(*(set(row["folders"]) for row in done)):
        yield Finding("writable folders", listed(folders), "Set cache_dir to one, and inputs outlive the jobs.")
    else:
        consequence = "Inputs are cached only while a runner lives. Ask your administrator for a cache_dir."
        yield Finding("writable folders", "none outlives a job", consequence, good=False)


def _have_met(step: StepLayout) -> bool:
    """Whether two of its runners were there at the same time."""
    starts = sorted(result.started for _, result in replay(step.journal).successes())
    return len(starts) > 1 and starts[1] - starts[0] < _OVERLAP + 3
