"""Queueing the first steps' runners along with the DAG, so that the same negotiation finds them.

This is a steward that gives up after its first move. The one that DAGMan starts adopts its jobs, as after a crash.
"""

from __future__ import annotations

import threading
from contextlib import closing, suppress

from roost.condor.pool import CondorPool
from roost.errors import RoostError
from roost.files import locked
from roost.results.journal import Journal
from roost.run import Run
from roost.steward.pools import Refused
from roost.steward.progress import Progress
from roost.steward.step import Steward

# The real steward waits for this one and then repeats its planning, so it only pays while that is quick.
_MOST_STEPS, _MOST_TASKS, _LONGEST_JOURNAL = 4, 200_000, 8 << 20


def give_head_start(run: Run, dag_job: str) -> None:
    session = f"{run.id}.{dag_job}"
    first = [step for step in run.steps if step.stages and not (step.after or step.skip or step.on == "submit")]
    for step in first[:_MOST_STEPS]:
        layout = run.layout.step(step.name)
        early = run.ready_plans.pop(step.name, None)  # it was made without knowing the pool's hosts
        if early and len(early.points) > _MOST_TASKS:
            continue
        # Whatever goes wrong here will go wrong for the real steward too, which reports it.
        with suppress(RoostError, Refused, OSError):
            layout.state.mkdir(parents=True, exist_ok=True)
            if layout.journal.exists() and layout.journal.stat().st_size > _LONGEST_JOURNAL:
                continue
            with locked(layout.lock, 0) as lock, closing(Journal(layout.journal)) as journal:
                if journal.ledger.session != session:
                    pool, progress = CondorPool(run, step, dag_job, prompts=False), Progress(layout, run.id)
                    Steward(run, step, pool, journal, progress, threading.Event(), lock).ask_for_runners(session)
