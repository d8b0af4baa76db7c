"""Which of the pool's machines meet a step's requirements, and their slots, busy or not."""

import re
import time
from collections.abc import Mapping
from functools import cached_property

from roost.backends.condor.containers import container_needs
from roost.backends.condor.tools import Ad, CondorError, ads, schedd_setting
from roost.common.resources import Resources
from roost.scheduler.model import Machine, PoolSnapshot, Slot

_UNITS = {"Cpus": 1, "GPUs": 1, "Memory": 1 << 20, "Disk": 1 << 10}
_ATTRIBUTES = (
    "Machine",
    "Name",
    "GLIDEIN_Site",
    "LastHeardFrom",
    "State",
    *_UNITS,
    *(f"TotalSlot{each}" for each in _UNITS),
)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\b(?:(TARGET|MY)\.)?([A-Za-z_]\w*)', re.IGNORECASE)


class Collector:
    """An answer, or a failure to give one, is used again for `keep` seconds."""

    def __init__(self, keep: float = 2) -> None:
        self._keep = keep
        self._answers: dict[str, tuple[float, list[Ad]]] = {}  # by constraint, with when each expires
        self._failure = (0.0, 0.0, "")

    def snapshot(self, need: Resources, condor: Mapping[str, str], timeout: float) -> PoolSnapshot:
        slots = self._slots("true", timeout)
        by_host: dict[str, list[Ad]] = {}
        for ad in slots:
            by_host.setdefault(ad["Machine"].lower(), []).append(ad)
        others = {}
        if requirements := condor.get("requirements"):
            matching = self._slots(_as_constraint(requirements, need, condor), timeout)
            wanted = {ad["Machine"].lower() for ad in matching}
            others = dict.fromkeys(by_host.keys() - wanted, f"condor.requirements is false: {requirements}")
        if needs := container_needs(condor):
            able = {ad["Machine"].lower() for ad in self._slots(needs, timeout)}
            others |= dict.fromkeys(
                by_host.keys() - able, f"HTCondor can't start this container there ({needs} is false)"
            )
        machines = {host: _machine(own) for host, own in by_host.items() if host not in others}
        return PoolSnapshot(machines, others, unlisted=self._why_partial(slots))

    def _slots(self, constraint: str, timeout: float) -> list[Ad]:
        """A dynamic slot is a running job's part of another, and a busy pool has little else."""
        failed_until, failed_timeout, cause = self._failure
        if time.monotonic() < failed_until and timeout <= failed_timeout:
            raise CondorError(cause)
        expiry, slots = self._answers.get(constraint, (0.0, []))
        if time.monotonic() >= expiry:
            try:
                where = f"DynamicSlot =!= true && ({constraint})"
                slots = ads("condor_status", _ATTRIBUTES, "-constraint", where, timeout=timeout)
            except CondorError as error:
                self._failure = (time.monotonic() + self._keep, timeout, str(error))
                raise
            self._answers[constraint] = (time.monotonic() + self._keep, slots)
        return slots

    def _why_partial(self, slots: list[Ad]) -> str:
        if self._flocks_to:
            return f"jobs flock to {self._flocks_to}"
        if any("GLIDEIN_Site" in ad for ad in slots):
            return "the pool's machines are glideins, which come when jobs wait for them"
        return "" if slots else "the pool shows no machine"

    @cached_property
    def _flocks_to(self) -> str:
        return schedd_setting("FLOCK_COLLECTOR_HOSTS")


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
