"""The share of a host that a runner has been given."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

# These tell libraries how many cores a task has.
THREAD_VARIABLES = (
    *(f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA", "JULIA", "TF", "RAYON")),
    *("OMP_THREAD_LIMIT", "VECLIB_MAXIMUM_THREADS", "TF_LOOP_PARALLEL_ITERATIONS", "POLARS_MAX_THREADS"),
    *("GOMAXPROCS", "CUBACORES", "PYTHON_CPU_COUNT", "ROOT_MAX_THREADS"),
)


class Seat(NamedTuple):
    host: str
    sandbox: str  # a private folder that goes when the job does
    cpus: int
    memory: int
    gpus: list[str]
    address: str = ""  # where other runners can reach this one

    def slots(self, cpus: int, memory: int | None, gpus: int) -> int:
        """How many such tasks can run at once."""
        return max(
            1, min(self.cpus // cpus, self.memory // (memory or 1), len(self.gpus) // gpus if gpus else self.cpus)
        )


def condor_seat() -> Seat:
    ad = _read_ad(os.environ["_CONDOR_MACHINE_AD"])
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").strip(", ") or ad.get("AssignedGPUs", "")
    address = re.match(r"<\[?([^]?>]+?)\]?:\d+[?>]", ad.get("MyAddress", ""))
    return Seat(
        host=ad["Machine"],
        sandbox=os.getcwd(),
        cpus=int(ad["Cpus"]),
        memory=int(ad["Memory"]) << 20,
        gpus=[gpu.strip() for gpu in gpus.split(",") if gpu],
        address=address[1] if address else "",
    )


def host_is_closing(seat: Seat) -> bool:
    """Whether an administrator is waiting for this host's jobs to end."""
    for folder in (f"{seat.sandbox}/../htcondor", seat.sandbox):  # it moved in 25.4
        try:
            ad = _read_ad(f"{folder}/.update.ad")
        except OSError:
            continue
        return ad.get("Activity") == "Retiring" or ad.get("Draining", "").lower() == "true"
    return False


def _read_ad(path: str) -> dict[str, str]:
    with open(path, errors="replace") as file:
        return {name.strip(): value.strip().strip('"') for name, _, value in (line.partition("=") for line in file)}
