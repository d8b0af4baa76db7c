"""Writing a run as a DAG of one node, and the script with which that starts the steward.

The DAG holds only plain paths; all else is in the run's snapshot. The script runs on the schedd's host, which may not
be the one where the run was submitted.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from shlex import join, quote

from roost.backends.condor.site_keys import site_keys
from roost.backends.condor.tools import literal, plain
from roost.plan.run import Run
from roost.store.layout import Layout

DAG_FILE, STEWARD_ERRORS = "roost.dag", "steward.err"

_CONFIG = """\
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_HOLD_CLAIM_TIME = 0
# Otherwise a results folder under /tmp is fatal.
DAGMAN_USE_STRICT = 0
"""
FAILED, CRASHED = 1, 70  # the steward's exit statuses

# Sites may forbid getenv, and DAGMan passes on little, so the steward is told what it needs.
_CARRIED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "PYTHONPATH", "LD_LIBRARY_PATH"),
    *("XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "ROOST_CATALOG", "ROOST_PATIENCE", "AWS_PROFILE"),
)
# On another host, each of these is used only if that host sets no value of its own, and has the file.
_FILES = ("CONDOR_CONFIG", "KRB5CCNAME", "X509_USER_PROXY", "X509_CERT_DIR", "BEARER_TOKEN_FILE")
_DAGMANS_OWN = ("_CONDOR_ANCESTOR", "_CONDOR_DAGMAN", "_CONDOR_MAX_DAGMAN")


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


def steward_script(run: Run) -> str:
    python = quote(sys.executable)
    subject = f"{sys.executable}, the Python that submitted the run,"
    gone = f"{subject} is no longer there. Submit it again."
    elsewhere = (
        f"{subject} isn't on the schedd's host, where the steward runs. "
        "Install roost where both hosts see it, or use `roost submit --attached`."
    )
    command = [sys.executable, "-P", "-m", "roost.backends.condor.node", str(run.layout.results), run.id]
    lines = [
        "#!/bin/sh",
        *environment_lines(),
        f'if [ "$host" = "$login" ]; then missing={quote(gone)}; else missing={quote(elsewhere)}; fi',
        f'[ -x {python} ] || {{ echo "$missing" >&2; exit {FAILED}; }}',
        f'exec {join(command)} "$@"',
    ]
    return "\n".join(lines) + "\n"


def environment_lines() -> Iterator[str]:
    """They also set `host` and `login`, to the names of the two hosts."""
    for name in os.environ:
        is_condors = name.startswith("_CONDOR_") and name.isidentifier() and not name.startswith(_DAGMANS_OWN)
        if name in _CARRIED or is_condors:
            yield _export(name)
    yield f"read -r host < /proc/sys/kernel/hostname; login={quote(os.uname().nodename)}"
    if "TMPDIR" in os.environ:
        yield f'if [ "$host" = "$login" ]; then {_export("TMPDIR")}; fi'
    for name in _FILES:
        if name in os.environ:
            file = quote(os.environ[name].removeprefix("FILE:"))
            yield f'if [ "$host" = "$login" ] || {{ [ -z "${name}" ] && [ -r {file} ]; }}; then {_export(name)}; fi'


def _export(name: str) -> str:
    return f"export {name}={quote(os.environ[name])}"
