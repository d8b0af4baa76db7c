"""The one place that says what must run and why. Nothing here writes: `plan.reruns.adoption` carries a decision out."""

from __future__ import annotations

import heapq
from collections import defaultdict

from roost.common.ranking import rank_of
from roost.plan.plan import Plan
from roost.plan.reruns.conditions import conditions_of
from roost.plan.reruns.judge import DROPPED, NEW, RERUN, Judge
from roost.plan.run import Run
from roost.spec.model import Best
from roost.spec.points.sweep import Points
from roost.store.archive import Archive, Proposal
from roost.store.journal import replay, start_record
from roost.store.ledger import Ledger
from roost.store.records import Result


class Decision:
    """How some of a plan's tasks stand, given what the ledger and the archive hold."""

    def __init__(self, plan: Plan, ledger: Ledger, limit: int | None) -> None:
        self.plan = plan
        self.ledger = ledger
        self.limit = limit
        self.reasons: dict[str, list[int]] = defaultdict(list)  # the tasks that are to run, within the limit
        self.pending: list[int] = []  # those without a result, whatever the limit
        self.carried: dict[int, Result] = {}  # results that the ledger lacks, or has in another form
        self.unstamped: set[int] = set()  # tasks whose outputs had to be hashed
        self.is_rerun = False
        # For a step with rounds:
        self.rounds_key: list[str] | None = None
        self.followed: dict[int, Proposal] = {}  # earlier proposals that still hold, by round
        self.unfollowed: dict[str, Proposal] = {}  # the ledger's others, by key

    @property
    def to_run(self) -> int:
        return sum(map(len, self.reasons.values()))

    @property
    def has_converged(self) -> bool:
        return len(self.plan.round_starts) in self.followed

    def has_all_rounds(self) -> bool:
        rounds = self.plan.step.rounds
        return not rounds or self.has_converged or len(self.plan.round_starts) >= rounds.max

    def changes_rows(self) -> bool:
        """Whether the steps after this one may find anything different. The plan must be in sweep order."""
        plan, ledger = self.plan, self.ledger
        if self.reasons or not self.has_all_rounds() or plan.names != ledger.names:
            return True
        order = ledger.sweep_order()
        if plan.points != [ledger.points[task] for task in order]:
            return True
        return not all(_is_same_attempt(ledger.result(order[task]), result) for task, result in self.carried.items())

    def result(self, task: int) -> Result | None:
        """For a task that isn't pending."""
        return self.carried.get(task) or self.ledger.results.get(self.plan.points[task])

    def must_run(self, tasks: range, reason: str) -> None:
        self.pending += tasks
        if within := range(tasks.start, tasks.stop if self.limit is None else min(tasks.stop, self.limit)):
            self.reasons[reason] += within

    def consult(self, judge: Judge, tasks: range) -> None:
        self.unstamped = judge.unstamped
        if judge.knows_nothing_of(tasks):
            self.must_run(tasks, NEW)
            return
        points, signatures, results = self.plan.points, self.plan.signatures, self.ledger.results
        for task in tasks:
            current = results.get(points[task])
            if current and current.signature == signatures[task] and not current.extra:
                continue  # the judge would say the same, but there may be millions
            verdict = judge.verdict(task)
            if isinstance(verdict, str):
                self.pending.append(task)
                if self.limit is None or task < self.limit:
                    self.reasons[verdict].append(task)
            elif verdict is not current:
                self.carried[task] = verdict


def decide(run: Run, plan: Plan, ledger: Ledger) -> Decision:
    """For a whole step, once the ledger has this session's start. The plan gains its conditions and earlier rounds."""
    step, limit = plan.step, run.options.limit
    flags_are_new = ledger.notes.get("flags") != run.id  # they apply once, however many stewards a run has
    plan.set_conditions(conditions_of(run, step))
    decision = Decision(plan, ledger, limit)
    if step.rounds:
        from roost.plan.reruns.recollection import rounds_key

        decision.rounds_key = rounds_key(plan)
    decision.is_rerun = flags_are_new and run.is_flagged(step, run.options.rerun)
    accept = flags_are_new and run.is_flagged(step, run.options.accept) and not decision.is_rerun
    tasks = range(len(plan.points))
    if decision.is_rerun:
        decision.must_run(tasks[:limit], RERUN)
        if limit is None:
            return decision
        tasks = tasks[limit:]
    with Archive(run.layout.step(step.name), is_ignored=decision.is_rerun) as archive:
        judge = Judge(run, plan, ledger, archive, accept)
        decision.consult(judge, tasks)
        if step.rounds:
            _follow_rounds(decision, judge, step.rounds.max)
    if step.best and step.outputs and not decision.pending and decision.has_all_rounds():
        _recall_winners(decision, step.best)
    return decision


def decide_added(run: Run, plan: Plan, ledger: Ledger, tasks: range) -> Decision:
    """For tasks that join a step while it runs."""
    decision = Decision(plan, ledger, run.options.limit)
    with Archive(run.layout.step(plan.step.name)) as archive:
        decision.consult(Judge(run, plan, ledger, archive, is_adopted=True), tasks)
    return decision


def foresee(run: Run, plan: Plan) -> Decision:
    """What a steward that started now would decide. The plan that is passed stays as it is."""
    ledger = replay(run.layout.step(plan.step.name).journal)
    ledger.apply(start_record(ledger.epoch + 1, "forecast"))
    return decide(run, plan.fork(), ledger)


def _follow_rounds(decision: Decision, judge: Judge, most: int) -> None:
    """Add earlier rounds to the plan for as long as the proposer would see just what it saw then."""
    from roost.plan.reruns.recollection import Recollection

    plan = decision.plan
    assert decision.rounds_key
    recollection = Recollection(plan, decision.rounds_key)
    recorded = recollection.read(decision.ledger, judge.is_upgrade)
    accepted = recollection.accepted(decision.ledger) if judge.accept else []
    while len(plan.round_starts) < most:
        number = len(plan.round_starts)
        if number < len(accepted):
            proposal: Proposal | None = accepted[number]
        elif decision.pending:
            break
        else:
            proposal = recollection.recall(judge.archive, decision.result)
        if proposal is None:
            break
        decision.followed[number] = proposal
        if proposal.is_last:
            break
        start = len(plan.points)
        plan.add(Points(tuple(proposal.names), proposal.points), is_proposal=True)
        decision.consult(judge, range(start, len(plan.points)))
    decision.unfollowed = {key: each for key, each in recorded.items() if key not in recollection.used}


def _recall_winners(decision: Decision, best: Best) -> None:
    """Winners that lack their outputs keep their results until the steward's `Leaders` ask for them again."""
    results = {task: decision.result(task) for task in range(len(decision.plan.points))}
    successes = {task: result for task, result in results.items() if result and not result.error}
    position = decision.plan.position
    ranks = {rank_of(each.columns, position(task), best.column, best.highest): task for task, each in successes.items()}
    for task in [ranks[rank] for rank in heapq.nsmallest(best.keep, filter(None, ranks))]:
        if successes[task].get("dropped"):
            decision.reasons[DROPPED].append(task)


def _is_same_attempt(before: Result | None, now: Result) -> bool:
    return before is not None and before.attempt == now.attempt
