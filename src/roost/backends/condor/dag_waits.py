"""What the queue and DAGMan's log say of a run's DAG and its steward."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from roost.backends.condor import tools
from roost.humanize import duration

ATTRIBUTES = ("HoldReason", "EnteredCurrentStatus", "RoostSteward", "RoostDag")
_USUAL_START = 20.0  # seconds: the schedd starts such jobs by itself, with no negotiation
_LOG_TAIL = 64 << 10
_FAILED_TRY = re.compile(r"Submitting HTCondor Node(.*?) submit (?:try \S+ failed|failed after)", re.DOTALL)
_USE_ATTACHED = "`roost submit --attached` needs no such job"


def why_idle(jobs: list[tools.Ad], dag_folder: Path) -> Iterator[str]:
    """What keeps the steward from running, given the run's jobs other than runners."""
    for job in jobs:
        idle_for = time.time() - job.get("EnteredCurrentStatus", time.time())
        if job["JobStatus"] == tools.IDLE and idle_for > _USUAL_START and "RoostDag" not in job:
            whose = "the steward's" if "RoostSteward" in job else "DAGMan's"
            cause = "the schedd limits its scheduler universe"
            yield f"{whose} job has been idle for {duration(idle_for)}, as when {cause}; {_USE_ATTACHED}"
    if jobs and not any("RoostSteward" in job for job in jobs) and (refusal := stewards_refusal(dag_folder)):
        yield refusal


def stewards_refusal(dag_folder: Path) -> str | None:
    """Why DAGMan's last try at submitting the steward failed, if it did."""
    since_success = log_tail(dag_folder / "roost.dag.dagman.out").rpartition("assigned HTCondor ID")[2]
    tries = _FAILED_TRY.findall(since_success)
    if not tries:
        return None
    causes = re.findall(r"(?:Failed to submit job \S+|ERROR): (?!submit attempt failed)(\S.*)", tries[-1])
    cause = " ".join(dict.fromkeys(causes))[:1000] or f"see {dag_folder}/roost.dag.dagman.out"
    return f"the schedd refuses the steward's job ({cause}); {_USE_ATTACHED}"


def log_tail(path: Path) -> str:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _LOG_TAIL))
        return file.read().decode(errors="replace")
    return ""
