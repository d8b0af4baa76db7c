"""Which of the pool's machines could run a step, busy or not, and why the others can't."""

from __future__ import annotations

import math
import re
import time

from roost.backends.condor.runners import Appetite
from roost.backends.condor.tools import ads
from roost.humanize import counted, size
from roost.spec.model import Step
from roost.steward.core.model import Census, Machine

_RESOURCES = ("Cpus", "GPUs", "Memory", "Disk")
_ATTRIBUTES = (
    "Machine",
    "Name",
    "DynamicSlot",
    "LastHeardFrom",
    "State",
    *_RESOURCES,
    *(f"TotalSlot{each}" for each in _RESOURCES),
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\b(?:(TARGET|MY)\.)?([A-Za-z_]\w*)', re.IGNORECASE)


def take_census(step: Step, need: Appetite) -> Census:
    slots = ads("condor_status", _ATTRIBUTES)
    wanted = None
    if requirements := step.condor.get("requirements"):
        constraint = _as_constraint(requirements, step)
        wanted = {ad["Machine"].lower() for ad in ads("condor_status", ["Machine"], "-constraint", constraint)}
    machines: dict[str, Machine] = {}
    others = {}
    for ad in slots:
        host = ad["Machine"].lower()
        if ad.get("DynamicSlot"):
            continue
        cpus, gpus, memory, disk = (_amount(ad.get(f"TotalSlot{each}", ad.get(each))) for each in _RESOURCES)
        fitting = need.slots_in(cpus, gpus, memory, disk)
        if wanted is not None and host not in wanted:
            others[host] = f"condor.requirements is false: {requirements}"
        elif not fitting:
            others[host] = _shortfall(need, cpus, gpus, memory)
        else:
            known = machines.get(host, Machine(0, 0, 0, math.inf))
            quiet = min(known.quiet_for, time.time() - ad.get("LastHeardFrom", 0))
            free = need.slots_in(*(_amount(ad.get(resource)) for resource in _RESOURCES))
            has_room = known.has_room or (free > 0 and ad.get("State") in ("Unclaimed", "Owner"))
            most_memory = max(known.memory, memory << 20)
            machines[host] = Machine(known.offers + 1, known.slots + fitting, most_memory, quiet, has_room)
    return Census(machines, {host: cause for host, cause in others.items() if host not in machines})


def _amount(amount: object) -> int:
    return int(amount) if isinstance(amount, int | float) else 0


def _shortfall(need: Appetite, cpus: int, gpus: int, memory: int) -> str:
    if memory < need.memory:
        return f"no slot has {size(need.memory << 20)} of memory"
    if cpus < need.cpus or gpus < need.gpus:
        return f"no slot has {counted(need.cpus, 'core') if cpus < need.cpus else counted(need.gpus, 'GPU')}"
    return f"no slot has {size((need.task_disk + need.runner_disk) << 10)} of disk"


def _as_constraint(requirements: str, step: Step) -> str:
    """A job's requirements as a query on machines, which has no job to look things up in."""
    own = {name[1:].lower(): value for name, value in step.condor.items() if name.startswith("+")}
    own.update(requestcpus=str(step.cpus), requestgpus=str(step.gpus), requestmemory=str((step.memory or 0) >> 20))

    def resolved(token: re.Match[str]) -> str:
        scope, name = (token[1] or "").upper(), token[2]
        if name and scope != "TARGET" and name.lower() in own:
            return f"({own[name.lower()]})"
        return name or token[0]

    return _TOKEN.sub(resolved, requirements)
