"""Writing a run as a DAG of one node, its steward. It holds only plain paths; all else is in the run's snapshot."""

import os
from pathlib import Path

from roost.backends.condor.paths import plain
from roost.backends.condor.site_keys import site_keys
from roost.backends.condor.steward_script import FAILED, steward_script
from roost.backends.condor.tools import literal
from roost.plan.run import Run
from roost.store.layout import Layout

DAG_FILE, STEWARD_ERRORS = "roost.dag", "steward.err"

_CONFIG = """\
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_HOLD_CLAIM_TIME = 0
# Otherwise a results folder under /tmp is fatal.
DAGMAN_USE_STRICT = 0
"""


def job_attributes(layout: Layout, run: str) -> dict[str, str]:
    """What every job of a run carries, as ClassAd literals."""
    return {"RoostRun": literal(run), "RoostFolder": literal(layout.fingerprint())}


def owned_attributes(run: Run, dag_job: str | None) -> dict[str, str]:
    """For the jobs that a steward submits, which go when its DAG does. An attached steward has none."""
    return job_attributes(run.layout, run.id) | ({"DAGManJobId": dag_job} if dag_job else {})


def owned_by(dag_job: str | None) -> str:
    """Those jobs, among their run's."""
    return f"DAGManJobId =?= {dag_job or 'undefined'}"


def write_dag(run: Run) -> Path:
    run.layout.dag_folder(run.id).mkdir(parents=True)
    folder, attributes = plain(run.layout.dag_folder(run.id)), job_attributes(run.layout, run.id).items()
    (folder / "dagman.config").write_text(_CONFIG)
    (folder / "steward").write_bytes(os.fsencode(steward_script(run)))
    (folder / "steward").chmod(0o700)
    description = [
        *site_keys(run),
        "universe = scheduler",
        f"executable = {folder}/steward",
        "arguments = $(DAGManJobId)",
        f"initialdir = {folder}",
        "output = steward.out",
        f"error = {STEWARD_ERRORS}",
        "notification = never",
        "+RoostSteward = true",
        *(f"+{name} = {value}" for name, value in attributes),
        "queue",
    ]
    (folder / "steward.sub").write_text("\n".join(description) + "\n")
    dag = [
        f"CONFIG {folder}/dagman.config",
        *(f"SET_JOB_ATTR {name} = {value}" for name, value in attributes),
        f"JOB steward {folder}/steward.sub",
        f"RETRY steward 10 UNLESS-EXIT {FAILED}",
    ]
    (folder / DAG_FILE).write_text("\n".join(dag) + "\n")
    return folder / DAG_FILE
