"""Writing a run as a DAG of one node, its steward. It holds only plain paths; all else is in the run's snapshot."""

import os
import shlex
import sys
from pathlib import Path

from roost.backends.condor.paths import plain
from roost.backends.condor.tools import literal
from roost.plan.run import Run
from roost.store.layout import Layout

DAG_FILE, STEWARD_ERRORS = "roost.dag", "steward.err"
FAILED, CRASHED = 1, 70  # the steward's exit statuses

_CONFIG = """\
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_HOLD_CLAIM_TIME = 0
# Otherwise a results folder under /tmp is fatal.
DAGMAN_USE_STRICT = 0
"""
# Sites may forbid getenv, and DAGMan passes on little, so the steward is told what it needs.
_CARRIED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH"),
    *("CONDOR_CONFIG", "XDG_STATE_HOME", "ROOST_CATALOG", "ROOST_PATIENCE"),
    *("X509_USER_PROXY", "X509_CERT_DIR", "BEARER_TOKEN_FILE", "KRB5CCNAME", "AWS_PROFILE"),
)


def job_attributes(layout: Layout, run: str) -> dict[str, str]:
    """What every job of a run carries, as ClassAd literals."""
    return {"RoostRun": literal(run), "RoostFolder": literal(layout.fingerprint())}


def write_dag(run: Run) -> Path:
    run.layout.dag_folder(run.id).mkdir(parents=True)
    folder, attributes = plain(run.layout.dag_folder(run.id)), job_attributes(run.layout, run.id).items()
    (folder / "dagman.config").write_text(_CONFIG)
    _write_steward_script(run, folder / "steward")
    description = [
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


def _write_steward_script(run: Run, path: Path) -> None:
    names = [name for name in os.environ if name in _CARRIED or (name.startswith("_CONDOR_") and name.isidentifier())]
    dagmans_own = ("_CONDOR_ANCESTOR", "_CONDOR_DAGMAN", "_CONDOR_MAX_DAGMAN")
    exports = [f"export {name}={shlex.quote(os.environ[name])}" for name in names if not name.startswith(dagmans_own)]
    gone = f"{sys.executable}, the Python that submitted the run, is no longer there. Submit it again."
    command = [sys.executable, "-P", "-m", "roost.backends.condor.node", str(run.layout.results), run.id]
    lines = [
        "#!/bin/sh",
        *exports,
        f"[ -x {shlex.quote(sys.executable)} ] || {{ echo {shlex.quote(gone)} >&2; exit {FAILED}; }}",
        f'exec {shlex.join(command)} "$@"',
    ]
    path.write_bytes(os.fsencode("\n".join(lines) + "\n"))
    path.chmod(0o700)
