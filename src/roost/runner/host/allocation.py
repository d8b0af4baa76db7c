"""The share of a host that a runner has been given."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from roost.common.resources import Resources

# These tell libraries how many cores a task has.
THREAD_VARIABLES = (
    *(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA", "JULIA", "TF", "RAYON")),
    *("OMP_THREAD_LIMIT", "VECLIB_MAXIMUM_THREADS", "TF_LOOP_PARALLEL_ITERATIONS", "POLARS_MAX_THREADS"),
    *("GOMAXPROCS", "CUBACORES", "PYTHON_CPU_COUNT", "ROOT_MAX_THREADS"),
)


class Allocation(NamedTuple):
    host: str
    sandbox: str  # a private folder that goes when the job does
    cpus: int
    memory: int  # in bytes, like `disk`
    gpus: list[str]
    disk: int
    address: str = ""  # where other runners can reach this one
    site: str = ""  # within which that address means something, if it is a private one

    def resources(self) -> Resources:
        return Resources(self.cpus, len(self.gpus), self.memory, self.disk)


def condor_allocation() -> Allocation:
    ad = _read_ad(os.environ["_CONDOR_MACHINE_AD"])
    job = _read_ad(os.environ["_CONDOR_JOB_AD"])
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").strip(", ") or ad.get("AssignedGPUs", "")
    address = re.match(r"<\[?([^]?>]+?)\]?:\d+[?>]", ad.get("MyAddress", ""))
    return Allocation(
        host=ad["Machine"],
        sandbox=os.getcwd(),
        cpus=min(int(ad["Cpus"]), int(job.get("RoostCores", ad["Cpus"]))),
        memory=int(ad["Memory"]) << 20,
        gpus=[gpu.strip() for gpu in gpus.split(",") if gpu],
        disk=int(ad["Disk"]) << 10,
        address=address[1] if address else "",
        site=ad.get("GLIDEIN_Site") or re.split("[:, ]", ad.get("COLLECTOR_HOST_STRING", ""))[0],
    )


def host_is_closing(allocation: Allocation) -> bool:
    """Whether an administrator is waiting for this host's jobs to end."""
    for folder in (f"{allocation.sandbox}/../htcondor", allocation.sandbox):  # it moved in 25.4
        try:
            ad = _read_ad(f"{folder}/.update.ad")
        except OSError:
            continue
        return ad.get("Activity") == "Retiring" or ad.get("Draining", "").lower() == "true"
    return False


def _read_ad(path: str) -> dict[str, str]:
    with open(path, errors="replace") as file:
        return {name.strip(): value.strip().strip('"') for name, _, value in (line.partition("=") for line in file)}
