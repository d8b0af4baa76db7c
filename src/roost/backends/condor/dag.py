"""Writing a run as a DAG. It holds only plain paths and step names; all else is in the run's snapshot."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

from roost.backends.condor.paths import is_plain, plain
from roost.backends.condor.tools import literal
from roost.plan.run import Run
from roost.spec.model import Step

DAG_FILE = "roost.dag"
STEP_FAILED, PASSED_OVER, CRASHED = 1, 3, 70  # a node's exit statuses

_CONFIG = """\
DAGMAN_USER_LOG_SCAN_INTERVAL = 1
DAGMAN_HOLD_CLAIM_TIME = 0
# Otherwise a results folder under /tmp is fatal.
DAGMAN_USE_STRICT = 0
"""
# Sites may forbid getenv, and DAGMan passes on little, so nodes are told what they need.
_CARRIED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "LD_LIBRARY_PATH"),
    *("CONDOR_CONFIG", "XDG_STATE_HOME", "ROOST_CATALOG", "ROOST_PATIENCE"),
    *("X509_USER_PROXY", "X509_CERT_DIR", "BEARER_TOKEN_FILE", "KRB5CCNAME", "AWS_PROFILE"),
)


def write_dag(run: Run) -> Path:
    run.layout.dag.mkdir()
    folder = plain(run.layout.dag)
    (folder / "dagman.config").write_text(_CONFIG)
    _write_node_script(run, folder / "node")
    (folder / "steward.sub").write_text(
        f"""\
universe = scheduler
executable = {folder}/node
arguments = steward $(roost_step) $(DAGManJobId)
initialdir = {folder}
output = $(roost_step).out
error = $(roost_step).err
notification = never
+RoostRun = {literal(run.id)}
+RoostSteward = "$(roost_step)"
queue
"""
    )
    lines = [f"CONFIG {folder}/dagman.config", f"SET_JOB_ATTR RoostRun = {literal(run.id)}"]
    for step in run.steps:
        lines += _node(run, step, folder)
    selected = {step.name for step in run.steps}
    lines += [
        f"PARENT step_{name} CHILD step_{step.name}" for step in run.steps for name in step.after if name in selected
    ]
    (folder / DAG_FILE).write_text("\n".join(lines) + "\n")
    for inner in run.nested.values():
        write_dag(inner)
    return folder / DAG_FILE


def _node(run: Run, step: Step, folder: Path) -> list[str]:
    node = f"step_{step.name}"
    before = [f"SCRIPT PRE {node} {folder}/node before {step.name}", f"PRE_SKIP {node} {PASSED_OVER}"]
    if step.skip or not (step.experiment or step.dag):
        job = [f"JOB {node} {folder}/steward.sub", f'VARS {node} roost_step="{step.name}"']
        return [*job, f"RETRY {node} 10 UNLESS-EXIT {STEP_FAILED}"]
    if step.experiment:
        inner = plain(run.layout.nested(step.name).dag)
        # A script costs a tick of DAGMan's, so there is none unless it has something to decide.
        is_settled = step.name in run.nested and run.options.limit is None
        return [f"SUBDAG EXTERNAL {node} {inner}/{DAG_FILE}", *([] if is_settled else before)]
    path = Path(*run.spec.locate(step.dag or "", run.layout.results))
    if not is_plain(path.name):
        raise run.spec.error(step, "dag", "DAGMan can't take a file name with spaces or punctuation. Rename it.")
    after = f"SCRIPT POST {node} {folder}/node after {step.name} $RETURN"
    return [f"SUBDAG EXTERNAL {node} {path.name} DIR {plain(path.parent)}", *before, after]


def _write_node_script(run: Run, path: Path) -> None:
    names = [name for name in os.environ if name in _CARRIED or (name.startswith("_CONDOR_") and name.isidentifier())]
    names = [
        name for name in names if not name.startswith(("_CONDOR_ANCESTOR", "_CONDOR_DAGMAN", "_CONDOR_MAX_DAGMAN"))
    ]
    exports = "".join(f"export {name}={shlex.quote(os.environ[name])}\n" for name in names)
    command = shlex.join([sys.executable, "-P", "-m", "roost.backends.condor.node", str(run.layout.results)])
    path.write_bytes(os.fsencode(f'#!/bin/sh\n{exports}exec {command} "$@"\n'))
    path.chmod(0o700)
