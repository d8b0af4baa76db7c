"""`roost doctor`: what this pool allows, found by a small real run."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from roost.backends.condor import tools
from roost.backends.condor.bundle import SOURCES
from roost.common.values import python_of
from roost.control.host_jobs import submitted
from roost.files import read_json
from roost.humanize import counted, duration, listed
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.tables import table_of
from roost.view.status import read_status

_MOST_HOSTS = 3
_OVERLAP = 4  # seconds


class Finding(NamedTuple):
    subject: str
    fact: str
    consequence: str
    good: bool = True
    fatal: bool = False


def diagnose(wait: float = 300) -> Iterator[Finding]:
    """Findings as they are made. The probe has `wait` seconds to finish."""
    try:
        yield from _access_point()
        slots = tools.ads("condor_status", ["Machine", "Cpus", "State"])
    except tools.CondorError as error:
        yield Finding("HTCondor", str(error), "Only `roost run` works here.", good=False, fatal=True)
        return
    free: dict[str, int] = {}
    for slot in slots:
        host = slot["Machine"].lower()
        free[host] = free.get(host, 0) + slot["Cpus"] * (slot["State"] == "Unclaimed")
    hosts = sorted(free, key=lambda host: (-free[host], host))[:_MOST_HOSTS]
    fact = f"{counted(len(free), 'host')}, {counted(sum(free.values()), 'core')} free"
    yield Finding("machines", fact, f"Trying {listed(hosts) or 'any that a job brings'}.", good=bool(free))
    yield from _probe(hosts, wait)


def _access_point() -> Iterator[Finding]:
    version = tools.version()
    fact = f"HTCondor {'.'.join(map(str, version))}"
    yield Finding("version", fact, "roost is tested on 23.9 and 25.x.", version[0] >= 23)
    tools.queued("false")
    local = _setting("START_LOCAL_UNIVERSE") != "false"
    consequence = "Stewards run in the scheduler universe, like DAGMan, so it isn't needed."
    yield Finding("local universe", "allowed" if local else "unavailable", consequence)
    getenv = _setting("SUBMIT_ALLOW_GETENV") != "false"
    yield Finding("getenv", "allowed" if getenv else "forbidden", "roost never uses it; name variables in pass_env.")


def _setting(name: str) -> str:
    with suppress(tools.CondorError):  # it fails for one that isn't set
        return tools.call("condor_config_val", name).strip().lower()
    return ""


def _probe(hosts: list[str], wait: float) -> Iterator[Finding]:
    step: dict[str, Any] = {"inputs": ["probe.py", "ballast"], "run": f"python3 probe.py {_OVERLAP}", "columns": "json"}
    step |= {"sweep": {"host": hosts}, "on": "$host"} if hosts else {}
    with tempfile.TemporaryDirectory() as folder:
        ballast = Path(folder, "ballast")
        ballast.write_bytes(os.urandom(2 << 20))  # large enough to be relayed
        with submitted({"probe": step}, [SOURCES / "programs/probe.py", ballast]) as layout:
            deadline = time.monotonic() + wait
            status = read_status(layout)
            while status.active and time.monotonic() < deadline:
                time.sleep(0.5)
                status = read_status(layout)
            probe = status.steps[0]
            if not (probe.done or probe.failed):
                why = "; ".join(filter(None, [probe.error, *probe.waits])) or "it gave no reason"
                fact = f"no task ran in {duration(wait)}: {why}"
                yield Finding("probe", fact, "A run would wait in the same way.", good=False, fatal=True)
                return
            yield from _findings(layout, probe.traffic)


def _findings(layout: Layout, traffic: dict[str, int]) -> Iterator[Finding]:
    ledger = replay(layout.step("probe").journal)
    table = table_of(ledger, list(ledger.outcomes()), details=True)
    rows = [{name: python_of(value) for name, value in row.items()} for row in table.rows]
    done = [row for row in rows if row["_status"] == "done"]
    for row in [row for row in rows if row["_status"] == "failed"]:
        yield Finding("a host", row["_error"], "roost avoids such hosts.", good=False, fatal=not done)
    if not done:
        return
    pythons = listed(f"{row['python']} on {row['_host']}" for row in done)
    yield Finding("python3", pythons, "Runners use it, and so do `call` stages unless you set interpreter.")
    yield Finding(
        "user", f"jobs run as {listed({row['user'] for row in done})}", "Scratch and caches are private to it."
    )
    uses_waves = read_json(layout.step("probe").status).get("waves")
    if uses_waves:
        consequence = "Tasks go out in waves, by file transfer. Turnstiles, roost-cp and logs --follow don't work."
        yield Finding("Chirp", "switched off", consequence, good=False)
    else:
        yield Finding("Chirp", "works", "Runners stay up, and take tasks as they need them.")
    starts = sorted(result.started for _, result in ledger.successes())
    if traffic.get("from_peers"):
        yield Finding("peer connections", "work", "Large inputs are relayed from host to host.")
    else:
        were_tried = len(starts) > 1 and starts[1] - starts[0] < _OVERLAP + 3 and not uses_waves
        fact = "blocked" if were_tried else "untried, as no two runners could have met"
        yield Finding(
            "peer connections", fact, "Without them, each host gets inputs from the access point.", good=False
        )
    if folders := set.intersection(*(set(row["folders"]) for row in done)):
        yield Finding("writable folders", listed(folders), "Set cache_dir to one, and inputs outlive the jobs.")
    else:
        consequence = "Inputs are cached only while a runner lives. Ask your administrator for a cache_dir."
        yield Finding("writable folders", "none outlives a job", consequence, good=False)
