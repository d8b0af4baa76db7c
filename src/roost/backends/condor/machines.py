"""Which of the pool's machines meet a step's requirements, and their slots, busy or not."""

import re
import time
from collections.abc import Mapping

from roost.backends.condor.tools import Ad, ads
from roost.common.resources import Resources
from roost.scheduler.model import Machine, PoolSnapshot, Slot

_UNITS = {"Cpus": 1, "GPUs": 1, "Memory": 1 << 20, "Disk": 1 << 10}
_ATTRIBUTES = (
    "Machine",
    "Name",
    "DynamicSlot",
    "LastHeardFrom",
    "State",
    *_UNITS,
    *(f"TotalSlot{each}" for each in _UNITS),
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\b(?:(TARGET|MY)\.)?([A-Za-z_]\w*)', re.IGNORECASE)


def take_snapshot(need: Resources, condor: Mapping[str, str]) -> PoolSnapshot:
    by_host: dict[str, list[Ad]] = {}
    for ad in ads("condor_status", _ATTRIBUTES):
        if not ad.get("DynamicSlot"):
            by_host.setdefault(ad["Machine"].lower(), []).append(ad)
    others = {}
    if requirements := condor.get("requirements"):
        constraint = _as_constraint(requirements, need, condor)
        wanted = {ad["Machine"].lower() for ad in ads("condor_status", ["Machine"], "-constraint", constraint)}
        others = dict.fromkeys(by_host.keys() - wanted, f"condor.requirements is false: {requirements}")
    return PoolSnapshot({host: _machine(slots) for host, slots in by_host.items() if host not in others}, others)


def _machine(slots: list[Ad]) -> Machine:
    return Machine(list(map(_slot, slots)), time.time() - max(ad.get("LastHeardFrom", 0) for ad in slots))


def _slot(ad: Ad) -> Slot:
    total = Resources._make(_amount(ad.get(f"TotalSlot{name}", ad.get(name))) * unit for name, unit in _UNITS.items())
    free = Resources._make(_amount(ad.get(name)) * unit for name, unit in _UNITS.items())
    return Slot(total, free if ad.get("State") in ("Unclaimed", "Owner") else Resources(0))


def _amount(amount: object) -> int:
    return int(amount) if isinstance(amount, int | float) else 0


def _as_constraint(requirements: str, need: Resources, condor: Mapping[str, str]) -> str:
    """A job's requirements as a query on machines, which has no job to look things up in."""
    own = {name[1:].lower(): value for name, value in condor.items() if name.startswith("+")}
    own.update(requestcpus=str(need.cpus), requestgpus=str(need.gpus), requestmemory=str(need.memory >> 20))

    def resolved(token: re.Match[str]) -> str:
        scope, name = (token[1] or "").upper(), token[2]
        if name and scope != "TARGET" and name.lower() in own:
            return f"({own[name.lower()]})"
        return name or token[0]

    return _TOKEN.sub(resolved, requirements)
