"""Running the DAGMan files of `dag` steps, as jobs that go when the run's own DAG does."""

import re
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from roost.backends.condor import tools
from roost.backends.condor.dag import owned_attributes, owned_by
from roost.backends.condor.dag_waits import log_tail
from roost.backends.condor.run_queue import RunQueue
from roost.backends.condor.site_keys import appending, site_keys
from roost.backends.condor.tools import CondorError, is_plain, literal, plain
from roost.errors import RoostError
from roost.plan.run import Run
from roost.steward.pool import DagOutcome

_ASK_EVERY = 30.0  # in case the job has gone without a word in its log


class UserDags:
    def __init__(self, run: Run, dag_job: str | None, queue: RunQueue) -> None:
        self._lines = [
            *site_keys(run),
            *(f"+{name} = {value}" for name, value in owned_attributes(run, dag_job).items()),
        ]
        self._owned = owned_by(dag_job)
        self._queue = queue
        self._asked_at: dict[str, float] = {}

    def find(self, step: str) -> str | None:
        jobs = self._queue.jobs(where=f"{self._owned} && RoostDag == {literal(step)}")
        return str(jobs[0]["ClusterId"]) if jobs else None

    def start(self, step: str, file: Path, resume: bool) -> str:
        if not is_plain(file.name):  # `roost compile`, and an experiment that a step wrote, have no preflight
            raise RoostError(f"DAGMan can't take a file name with spaces or punctuation. Rename {file}.")
        lines = appending([*self._lines, f"+RoostDag = {literal(step)}"])
        rescue = "-update_submit" if resume else "-force"
        answer = self._queue.call("condor_submit_dag", rescue, *lines, f"./{file.name}", cwd=plain(file.parent))
        if not (job := tools.submitted_cluster(answer)):
            raise CondorError(f"condor_submit_dag named no job: {answer[-500:]}")
        self._queue.remember_schedd()
        return job

    def outcome(self, job: str, file: Path) -> DagOutcome | None:
        ending = self._ending_in_log(job, file)
        if not ending and time.monotonic() > self._asked_at.setdefault(job, time.monotonic()) + _ASK_EVERY:
            self._asked_at[job] = time.monotonic()
            with suppress(CondorError):
                if not self._queue.jobs(where=f"ClusterId == {job}"):
                    ending = self._ending_in_log(job, file) or "left the queue without a word"
        if ending == "ended with status 0":
            return DagOutcome(True)
        log = file.with_name(f"{file.name}.dagman.out")
        return DagOutcome(False, "\n".join([f"its DAG {ending}; see {log}", *_errors_in(log)])) if ending else None

    @staticmethod
    def _ending_in_log(job: str, file: Path) -> str | None:
        events = log_tail(file.with_name(f"{file.name}.dagman.log"))
        if found := re.search(rf"^005 \(0*{job}\..*\n.*\((return value|signal) (\d+)\)", events, re.MULTILINE):
            return f"ended with {'signal' if found[1] == 'signal' else 'status'} {found[2]}"
        return "was removed" if re.search(rf"^009 \(0*{job}\.", events, re.MULTILINE) else None


def _errors_in(log: Path) -> list[str]:
    """What DAGMan said of the failed nodes, the last time that it ran."""
    last_run = log_tail(log).rpartition("STARTING UP")[2]
    lines = [line.split(maxsplit=2)[-1].strip() for line in last_run.splitlines() if line.strip()]
    telling = [
        line
        for line, following in pairwise([*lines, ""])
        if re.match(r"(ERROR|Error|Node Name)\b", line) or "Warning is fatal" in following
    ]
    return telling[:20]
