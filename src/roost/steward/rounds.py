"""Running a step's rounds, one proposal at a time."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from roost.errors import Interrupted
from roost.plan.proposed import Rounds
from roost.steward.proposer import Proposer

if TYPE_CHECKING:
    from roost.steward.step import Steward


def play_rounds(steward: Steward) -> str:
    """Returns how they ended."""
    plan, rounds = steward.plan, Rounds(steward.run, steward.plan, steward.journal)

    def meanwhile() -> None:
        if steward.loop:
            steward.loop.turn()
        if steward.progress.is_due():
            steward.progress.write(waits=["the next round is being proposed"])

    with ExitStack() as cleanup:
        proposer = None
        while not (ending := rounds.ending()):
            if steward.stop.is_set():
                raise Interrupted
            if steward.progress.is_due():  # rounds that bring nothing new turn no loop
                meanwhile()
            steward.conclusion.withdraw()
            if (proposal := rounds.recall()) is None:
                if proposer is None:
                    proposer = cleanup.enter_context(closing(Proposer(steward.run, plan, steward.stop, meanwhile)))
                proposal = rounds.sift(proposer.propose(steward.ledger), proposer.loaded)
            if decision := rounds.add(proposal):
                steward.progress.facts["round"] = len(plan.round_starts) - 1
                steward.progress.facts["reused"] += len(decision.carried)
                if steward.leaders:
                    steward.leaders.enter_all(decision.carried)
                steward.settle(decision.pending)
    return ending
