"""Adding a step's rounds, one proposal at a time."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from roost.common.values import texts_in
from roost.errors import Interrupted, StepFailed
from roost.spec.limits import MAX_POINTS
from roost.spec.sweep import Points
from roost.steward.proposer import Proposer
from roost.store import states

if TYPE_CHECKING:
    from roost.steward.step import Steward


def play_rounds(steward: Steward, most: int) -> str:
    """Returns how they ended."""
    plan, ledger, limit = steward.plan, steward.ledger, steward.run.options.limit
    known = set(map(_as_text, plan.points))

    def meanwhile() -> None:
        if steward.loop:
            steward.loop.turn()
        if steward.progress.is_due():
            steward.progress.write(waits=["the next round is being proposed"])

    with ExitStack() as cleanup:
        proposer = None
        while len(plan.round_starts) < most:
            if steward.stop.is_set():
                raise Interrupted
            if ledger.notes.get("converged") == ledger.plan_mark():
                return states.CONVERGED
            if steward.held_back or (limit is not None and len(plan.points) >= limit):
                return states.CUT_SHORT
            if plan.points and len(ledger.failed) == len(plan.points):
                raise StepFailed("rounds: every task so far has failed, so there is nothing to propose from.")
            if steward.progress.is_due():  # rounds that bring nothing new turn no loop
                meanwhile()
            steward.conclusion.withdraw()
            proposer = proposer or cleanup.enter_context(closing(Proposer(steward.run, plan, steward.stop, meanwhile)))
            proposed = proposer.propose(ledger)
            if not proposed.points:
                steward.journal.commit({"is": "note", "notes": {"converged": ledger.plan_mark()}})
                return states.CONVERGED
            fresh = [point for point in proposed.points if _as_text(point) not in known]
            known.update(map(_as_text, fresh))
            _add_round(steward, Points(proposed.names, fresh))
    return states.REACHED_MAX


def _add_round(steward: Steward, points: Points) -> None:
    plan, ledger = steward.plan, steward.ledger
    start = len(plan.points)
    if start + len(points.points) > MAX_POINTS:
        raise StepFailed(f"rounds: the step would pass the limit of {MAX_POINTS:,} points.")
    plan.add(points, is_proposal=True)
    steward.journal.commit({"is": "round", "plan": ledger.plan_mark(), **plan.record(start)})
    steward.progress.facts["round"] = len(plan.round_starts) - 1
    tasks = range(start, len(plan.points))
    if any(ledger.result(task) for task in tasks):  # points from an earlier run are back
        steward.outputs.reconcile(steward.journal, losers_may_lack=bool(plan.step.best))
        if steward.leaders:
            steward.leaders.enter_all(tasks)
    steward.settle([task for task in tasks if ledger.result(task) is None])


def _as_text(point: str) -> tuple[tuple[str, str], ...]:
    return tuple(texts_in(point).items())
