"""What DAGMan runs: RESULTS steward STEP DAG_JOB, RESULTS before STEP, or RESULTS after STEP STATUS."""

from __future__ import annotations

import hashlib
import os
import sys
import threading
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path

from roost.backends.condor.dag import CRASHED, PASSED_OVER, STEP_FAILED, write_dag
from roost.backends.condor.pool import CondorPool
from roost.backends.local.computer import Computer, usable_cores
from roost.backends.local.nursery import Nursery
from roost.backends.local.pool import LocalPool
from roost.errors import RoostError
from roost.files import read_json
from roost.gc_tuning import collect_seldom
from roost.plan.definition import secrets_of
from roost.plan.run import Run
from roost.spec.model import Step
from roost.steward.gate import open_generated, passed_over
from roost.steward.pools import Pool
from roost.steward.progress import Progress
from roost.steward.step import conduct_step
from roost.store import states

_MOST_SUBMIT_CORES = 4  # the access point is shared


def steward(run: Run, step: Step, dag_job: str) -> int:
    """SIGTERM simply ends it: either DAGMan's removal takes the runners too, or the next steward adopts them."""
    if passed_over(run, step):
        return 0
    os.environ.update(secrets_of(run.spec, step))  # for `publish`
    with ExitStack() as cleanup:
        pool: Pool = CondorPool(run, step, dag_job)
        if step.on == "submit":
            cores = min(usable_cores(), max(step.cpus, _MOST_SUBMIT_CORES))
            computer = Computer(cores, cleanup.enter_context(Nursery(run.context.environment)))
            pool = LocalPool(computer, step, run.layout.step(step.name))
        state = conduct_step(run, step, pool, f"{run.id}.{dag_job}", threading.Event())
    return 0 if state in states.LET_OTHERS_START else STEP_FAILED


def before(run: Run, step: Step) -> int:
    if passed_over(run, step):
        return PASSED_OVER
    if step.dag:
        return _before_dag(run, step)
    if step.experiment and step.experiment.startswith("@"):
        inner = open_generated(run, step)
        if inner is None:
            return STEP_FAILED
        write_dag(inner)
    return 0


def _before_dag(run: Run, step: Step) -> int:
    """A user's DAG stays done until its file changes."""
    layout = run.layout.step(step.name)
    progress, earlier = Progress(layout, run.id), read_json(layout.status) or {}
    path = Path(*run.spec.locate(step.dag or "", run.layout.results))
    if not path.is_file():
        progress.write(state=states.FAILED, error=f"there is no file {path}", bad_file=True)
        return STEP_FAILED
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    unchanged = earlier.get("digest") == digest or run.is_flagged(step, run.options.accept)
    if earlier.get("state") == states.DONE and unchanged and not run.is_flagged(step, run.options.rerun):
        progress.write(state=states.DONE, digest=digest)
    elif run.options.limit is not None:
        progress.write(state=states.POSTPONED, note="--limit can't shorten a DAGMan file")
    else:
        progress.write(digest=digest, note=f"DAGMan is running {path}")
        return 0
    return PASSED_OVER


def after(run: Run, step: Step, status: str) -> int:
    progress = Progress(run.layout.step(step.name), run.id)
    if status == "0":
        progress.write(state=states.DONE, note=None)
        return 0
    log = Path(*run.spec.locate(f"{step.dag}.dagman.out", run.layout.results))
    progress.write(state=states.FAILED, note=None, error=f"its DAG ended with status {status}; see {log}")
    return STEP_FAILED


def main() -> int:
    results, verb, name, *arguments = sys.argv[1:]
    collect_seldom()
    run = None
    try:
        run = Run.stored(Path(results))
        return {"steward": steward, "before": before, "after": after}[verb](run, run.spec.steps[name], *arguments)  # type: ignore[operator,no-any-return]
    except RoostError as error:
        message, status = str(error), STEP_FAILED
    except Exception:
        message, status = f"its steward crashed:\n{traceback.format_exc()}", CRASHED
    with suppress(OSError):
        if run:
            Progress(run.layout.step(name), run.id).write(
                state=states.FAILED if status == STEP_FAILED else states.RUNNING, error=message
            )
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)
    return status


if __name__ == "__main__":
    os._exit(main())
