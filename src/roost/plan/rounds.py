"""Replaying the proposals that an earlier run recorded."""

from __future__ import annotations

from itertools import pairwise

from roost.plan.inputs import digest_of, entries_digest
from roost.plan.plan import Plan
from roost.spec.sweep import Points
from roost.store.ledger import Ledger


def rounds_key(plan: Plan) -> list[str] | None:
    """Of what proposals depend on: the points of round 0, and the proposer. The plan must have no other rounds yet."""
    rounds = plan.step.rounds
    if not rounds:
        return None
    return [
        digest_of(plan.points),
        digest_of(rounds.call, rounds.shell, plan.step.only_if, entries_digest(plan.proposer_files)),
    ]


def resume_rounds(plan: Plan, ledger: Ledger, accept: bool) -> bool:
    """Add the recorded rounds to the plan, unless the proposer or the results that it saw would now be different.

    Returns whether all of them were added.
    """
    key, recorded = rounds_key(plan), ledger.notes.get("rounds")
    if not (key and recorded and plan.step.rounds) or key[0] != recorded[0] or not (accept or key == recorded):
        return False
    if plan.points != ledger.points[: len(plan.points)]:
        return False
    bounds = list(pairwise([*ledger.round_starts, len(ledger.points)]))
    for start, end in bounds[len(plan.round_starts) :]:
        before = plan.round_starts[-1] if plan.round_starts else 0
        unchanged = accept or plan.signatures[before:] == ledger.signatures[before:start]
        if not unchanged or len(plan.round_starts) >= plan.step.rounds.max:
            return False
        names = {field.partition("=")[0] for point in ledger.points[start:end] for field in point.split("\0")}
        plan.add(
            Points(tuple(name for name in ledger.names if name in names), ledger.points[start:end]), is_proposal=True
        )
    return accept or plan.signatures == ledger.signatures
