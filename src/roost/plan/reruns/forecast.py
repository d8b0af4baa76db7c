"""`roost check`: what a run would do, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from roost.common.hosts import this_host
from roost.errors import RoostError
from roost.humanize import listed
from roost.plan.plan import Plan
from roost.plan.reruns.decision import Decision, foresee
from roost.plan.reruns.judge import WANTED_AGAIN
from roost.plan.reruns.remakes import add_remakes_to, steps_that_made, why_not_made
from roost.plan.run import Run
from roost.plan.warnings import warnings_about
from roost.spec.model import Step
from roost.store import states
from roost.store.intermediates import names_at_home


class Forecast(NamedTuple):
    step: str
    total: int | None = None  # None if it isn't known yet
    to_run: int | None = None
    reasons: dict[str, int] = {}  # noqa: RUF012 (never changed)
    note: str = ""
    warnings: list[str] = []  # noqa: RUF012


def forecast(run: Run) -> Iterator[Forecast]:
    """Raises RoostError if --only leaves out a step whose intermediates must be made again."""
    decisions: dict[str, Decision] = {}
    forecasts = [each for each, _ in _of_experiment(run, "", [], decisions)]
    unmade = add_remakes_to(decisions, set(names_at_home(run.top.intermediates)))
    if run.options.only and (left_out := set(steps_that_made(run.layout, unmade)) - {each.step for each in forecasts}):
        raise RoostError(f"--only: {why_not_made(min(left_out))}")
    for each in forecasts:
        if each.step in decisions and (again := decisions[each.step].reasons.get(WANTED_AGAIN)):
            note = each.note or "if that gives other bytes, all that was made from them runs again"
            reasons = {**each.reasons, WANTED_AGAIN: len(again)}
            each = each._replace(to_run=sum(reasons.values()), reasons=reasons, note=note)
        yield each


def _of_experiment(
    run: Run, prefix: str, outer: list[str], decisions: dict[str, Decision]
) -> Iterator[tuple[Forecast, bool]]:
    """Each forecast, and whether its step's results may change. `outer` are such steps that the experiment follows."""
    unsettled: set[str] = set()
    for step in run.steps:
        awaited = [*outer, *sorted(unsettled.intersection([*step.sources, *step.written_after]))]
        is_done = step.skip or states.last_status(run.layout, step.name)["state"] == states.DONE
        for each, may_change in _of_step(run, step, awaited, prefix + step.name, decisions):
            if may_change or not is_done:
                unsettled.add(step.name)
            yield each, may_change


def _of_step(
    run: Run, step: Step, awaited: list[str], name: str, decisions: dict[str, Decision]
) -> Iterator[tuple[Forecast, bool]]:
    if step.skip:
        yield Forecast(name, to_run=0, note="skipped"), False
    elif step.dag:
        yield Forecast(name, note="a DAGMan file, which only runs on a pool"), True
    elif step.experiment and (writers := step.sources.intersection(awaited)):
        yield Forecast(name, note=f"an experiment that {listed(writers)} will write"), True
    elif step.experiment:
        yield from _of_experiment(run.nest(step), f"{name}/", awaited, decisions)
    else:
        yield _of_tasks(run, step, awaited, name, decisions)


def _of_tasks(
    run: Run, step: Step, awaited: list[str], name: str, decisions: dict[str, Decision]
) -> tuple[Forecast, bool]:
    is_early = step.each_host or not step.sources.isdisjoint(awaited)
    plan = Plan(run, step, lambda: [this_host()], early=is_early)
    warnings = warnings_about(plan)
    # Before its first run, a step has all its tasks to do whatever becomes of the steps that it is written after.
    if is_early or (awaited and run.layout.step(step.name).journal.exists()):
        note = f"what runs depends on {listed(awaited)}" if awaited else "a task for each host found when it starts"
        return Forecast(name, len(plan.points) if plan.has_points else None, note=note, warnings=warnings), True
    decision = foresee(run, plan)
    if step.intermediates or step.sources:
        decisions[name] = decision
    notes, note = decision.ledger.notes, ""
    best = step.best and list(step.best)
    may_change = decision.changes_rows() or notes.get("best", best) != best
    if not decision.has_all_rounds():
        note = "more rounds may follow"
    if step.merge and not decision.reasons:
        merged_from = (notes.get("merged") or ["", ""])[1]
        if may_change or merged_from != plan.merge_source(decision.ledger):
            note, may_change = "but its files would be merged", True
    reasons = {reason: len(tasks) for reason, tasks in decision.reasons.items()}
    return Forecast(name, len(decision.plan.points), decision.to_run, reasons, note, warnings), may_change
