"""A step that runs a user's own DAGMan file."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from roost.errors import Interrupted, RoostError
from roost.plan.reruns.conditions import after_digest
from roost.steward.order import Node
from roost.steward.session import Session
from roost.store import states
from roost.store.layout import StepLayout
from roost.store.status_file import read_facts

_LOOK_EVERY = 0.5


class Try(NamedTuple):
    """The step's last, which its status keeps from run to run."""

    file: str  # a digest of it
    after: str  # a digest of the successes of the steps that it is written after
    session: str = ""
    resumes: bool = False  # from the rescue file of the try before
    job: str = ""
    succeeded: bool = False


def run_dag_step(node: Node, session: Session) -> str:
    """Returns the step's state."""
    run, step, progress = node.run, node.step, session.progress_of(node)
    file = Path(*run.spec.locate(step.dag or "", run.layout.results))
    if not file.is_file():
        raise RoostError(f"there is no file {file}")
    last, reason = _last_try(progress.layout), "its steward was restarted"
    if last and last.session == session.id:
        now = last
    else:
        now = Try(hashlib.sha256(file.read_bytes()).hexdigest(), after_digest(run, step), session.id)
        change = _change(node, last, now)
        if last and last.succeeded and not change:
            progress.write(state=states.DONE, dag=now._replace(succeeded=True))
            return states.DONE
        now, reason = now._replace(resumes=not change), change or "it didn't succeed last time"
    if run.options.limit is not None:
        progress.write(state=states.POSTPONED, note="--limit can't shorten a DAGMan file")
        return states.POSTPONED
    assert session.dags
    progress.write(dag=now, note=f"DAGMan is running {file}")
    if not (job := now.job or session.dags.find(node.name)):
        job = session.dags.start(node.name, file, now.resumes)
        session.history.add("DAG started", reason, node.name, job=job)
    progress.write(dag=now._replace(job=job))
    while (outcome := session.dags.outcome(job, file)) is None:
        if session.stop.wait(_LOOK_EVERY):
            raise Interrupted
    if not outcome.succeeded:
        progress.write(state=states.FAILED, note=None, error=outcome.cause)
        return states.FAILED
    progress.write(state=states.DONE, note=None, dag=now._replace(succeeded=True), success=os.urandom(8).hex())
    return states.DONE


def _last_try(layout: StepLayout) -> Try | None:
    status = read_facts(layout)
    if "dag" in status:
        return Try(*status["dag"])
    if "digest" in status:  # format 1
        return Try(status["digest"], "", succeeded=status["state"] == states.DONE)
    return None


def _change(node: Node, last: Try | None, now: Try) -> str | None:
    """Why neither the last try's success nor its rescue file stands."""
    run, step = node.run, node.step
    if last is None:
        return "new"
    if run.is_flagged(step, run.options.rerun):
        return "--rerun asks for it"
    if run.is_flagged(step, run.options.accept):
        return None
    if last.file != now.file:
        return "its file changed"
    return "a step in its `after` changed" if last.after != now.after else None
