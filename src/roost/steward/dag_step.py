"""A step that runs a user's own DAGMan file."""

import hashlib
import os
from pathlib import Path

from roost.errors import Interrupted, RoostError
from roost.files import read_json
from roost.plan.predecessors import after_digest
from roost.steward.order import Node
from roost.steward.session import Session
from roost.store import states

_LOOK_EVERY = 0.5


def run_dag_step(node: Node, session: Session) -> str:
    """Returns its state. It stays done until its file changes, or the successes of a step that it is written after."""
    run, step, progress = node.run, node.step, session.progress_of(node)
    earlier = read_json(progress.layout.status) or {}
    file = Path(*run.spec.locate(step.dag or "", run.layout.results))
    if not file.is_file():
        raise RoostError(f"there is no file {file}")
    # They are written at once, so that the next run sees them however this one ends.
    facts = {"digest": hashlib.sha256(file.read_bytes()).hexdigest(), "ran_after": after_digest(run, step)}
    if earlier.get("session") == session.id and "digest" in earlier:  # an earlier steward has decided
        facts, reason, resume = {key: earlier[key] for key in facts}, earlier["reason"], earlier["resume"]
    else:
        change = _change(node, earlier.get("digest"), earlier.get("ran_after"), **facts)
        if earlier.get("state") == states.DONE and not change:
            progress.write(state=states.DONE, success=earlier.get("success"), **facts)
            return states.DONE
        reason, resume = change or "it didn't succeed last time", not change
    if run.options.limit is not None:
        progress.write(state=states.POSTPONED, note="--limit can't shorten a DAGMan file")
        return states.POSTPONED
    progress.write(**facts, reason=reason, resume=resume, note=f"DAGMan is running {file}")
    assert session.dags
    if not (job := progress.facts.get("job") or session.dags.find(node.name)):
        job = session.dags.start(node.name, file, resume)
        session.history.add("DAG started", reason, node.name, job=job)
    progress.write(job=job)
    while (outcome := session.dags.outcome(job, file)) is None:
        if session.stop.wait(_LOOK_EVERY):
            raise Interrupted
    if not outcome.succeeded:
        progress.write(state=states.FAILED, note=None, error=outcome.cause)
        return states.FAILED
    progress.write(state=states.DONE, note=None, success=os.urandom(8).hex())
    return states.DONE


def _change(node: Node, digest_before: str | None, after_before: str | None, digest: str, ran_after: str) -> str | None:
    """Why neither the last try's success nor its rescue file stands."""
    run, step = node.run, node.step
    if run.is_flagged(step, run.options.rerun):
        return "--rerun asks for it"
    if digest_before is None:
        return "new"
    if run.is_flagged(step, run.options.accept):
        return None
    if digest_before != digest:
        return "its file changed"
    return "a step in its `after` changed" if after_before not in (None, ran_after) else None
