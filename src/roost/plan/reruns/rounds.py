"""Adding rounds to a step that is running."""

from collections.abc import Mapping
from itertools import compress

from roost.errors import StepFailed
from roost.plan.plan import Plan
from roost.plan.reruns.adoption import adopt_added
from roost.plan.reruns.decision import Decision
from roost.plan.reruns.recollection import Recollection, filter_keeps
from roost.plan.run import Run
from roost.spec.limits import MAX_POINTS
from roost.spec.points.sweep import Points
from roost.store import states
from roost.store.archive import Archive, Proposal, untyped
from roost.store.journal import Journal


class Rounds:
    """Of a step whose plan has been adopted. Use it between rounds, when no task within the limit is pending."""

    def __init__(self, run: Run, plan: Plan, journal: Journal) -> None:
        assert plan.step.rounds
        self.run = run
        self.plan = plan
        self.journal = journal
        self.ledger = journal.ledger
        self._most = plan.step.rounds.max
        self._layout = run.layout.step(plan.step.name)
        self._known = set(map(untyped, plan.points))
        self._recollection = Recollection(plan, self.ledger.notes["rounds"] or [])

    def ending(self) -> str | None:
        """How the rounds have ended, or None if another proposal is due."""
        points, limit = self.plan.points, self.run.options.limit
        if len(self.plan.round_starts) >= self._most:
            return states.REACHED_MAX
        if self.ledger.notes.get("converged") == self.ledger.plan_mark():
            return states.CONVERGED
        if limit is not None and len(points) >= limit:
            return states.CUT_SHORT
        if points and len(self.ledger.failed) == len(points):
            raise StepFailed("rounds: every task so far has failed, so there is nothing to propose from.")
        return None

    def recall(self) -> Proposal | None:
        """An earlier proposal that serves, so that the proposer need not be asked."""
        with Archive(self._layout) as archive:
            return self._recollection.recall(archive, self.ledger.result) if archive.exists else None

    def sift(self, proposed: Points, loaded: Mapping[str, str]) -> Proposal:
        """Put a proposer's answer through only_if, and leave out the points that the step already has."""
        keeps = filter_keeps(self.plan, proposed.names, proposed.points)
        fresh = [point for point in compress(proposed.points, keeps) if untyped(point) not in self._known]
        excluded = [point for point, is_kept in zip(proposed.points, keeps, strict=True) if not is_kept]
        return Proposal(list(proposed.names), fresh, excluded, not any(keeps), dict(loaded))

    def add(self, proposal: Proposal) -> Decision | None:
        """Record it. Returns the decision on its tasks, or None if it ends the rounds."""
        plan, ledger, start = self.plan, self.ledger, len(self.plan.points)
        if start + len(proposal.points) > MAX_POINTS:
            raise StepFailed(f"rounds: the step would pass the limit of {MAX_POINTS:,} points.")
        self.journal.note({"loaded": {**ledger.notes["loaded"], **proposal.loaded}})
        if proposal.excluded != ledger.excluded.get(len(plan.round_starts), []):
            self.journal.commit({"is": "exclude", "round": len(plan.round_starts), "points": proposal.excluded})
        if proposal.is_last:
            self.journal.note({"converged": ledger.plan_mark()})
            return None
        self._known.update(map(untyped, proposal.points))
        plan.add(Points(tuple(proposal.names), proposal.points), is_proposal=True)
        self.journal.commit({"is": "round", "plan": ledger.plan_mark(), **plan.record(start)})
        return adopt_added(self.run, plan, self.journal, range(start, len(plan.points)))
