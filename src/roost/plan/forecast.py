"""`roost check`: what a run would do, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from roost.common.hosts import this_host
from roost.humanize import listed
from roost.plan.plan import Plan
from roost.plan.rounds import resume_rounds
from roost.plan.run import Run
from roost.spec.lint import lint
from roost.spec.model import Step
from roost.store import states
from roost.store.journal import replay
from roost.store.ledger import Ledger, Result
from roost.store.outputs import Outputs, is_intact

_MERGES = "but its files would be merged"


class Forecast(NamedTuple):
    step: str
    total: int | None = None  # None if it isn't known yet
    to_run: int | None = None
    reasons: dict[str, int] = {}  # noqa: RUF012 (never changed)
    note: str = ""
    warnings: list[str] = []  # noqa: RUF012


def forecast(run: Run, prefix: str = "") -> Iterator[Forecast]:
    unsettled: set[str] = set()  # steps whose results may change
    for step in run.steps:
        forecasts = list(_of_step(run, step, sorted(step.sources & unsettled), prefix))
        is_done = step.skip or states.last_status(run.layout, step.name)["state"] == states.DONE
        if not is_done or any(each.to_run != 0 or each.note == _MERGES for each in forecasts):
            unsettled.add(step.name)
        yield from forecasts


def _of_step(run: Run, step: Step, awaited: list[str], prefix: str) -> Iterator[Forecast]:
    name = prefix + step.name
    if step.skip:
        yield Forecast(name, to_run=0, note="skipped")
    elif step.dag:
        yield Forecast(name, note="a DAGMan file, which only runs on a pool")
    elif step.experiment and awaited:
        yield Forecast(name, note=f"an experiment that {listed(awaited)} will write")
    elif step.experiment:
        yield from forecast(run.nest(step), f"{name}/")
    else:
        yield _of_tasks(run, step, awaited)._replace(step=name)


def _of_tasks(run: Run, step: Step, awaited: list[str]) -> Forecast:
    plan = Plan(run, step, lambda: [this_host()], early=bool(awaited) or step.each_host)
    warnings = lint(run.spec, step, plan.names if plan.has_points and not step.rounds else None, plan.points[:10_000])
    if awaited or step.each_host:
        note = f"what runs depends on {listed(awaited)}" if awaited else "a task for each host found when it starts"
        return Forecast("", len(plan.points) if plan.has_points else None, note=note, warnings=warnings)
    layout = run.layout.step(step.name)
    ledger, accept = replay(layout.journal), run.is_flagged(step, run.options.accept)
    is_whole = resume_rounds(plan, ledger, accept) and states.last_status(run.layout, step.name)["state"] == states.DONE
    tasks = list(zip(plan.points, plan.signatures, strict=True))[: run.options.limit]
    outputs = Outputs(layout)
    reasons: Counter[str] = Counter()
    if run.is_flagged(step, run.options.rerun):
        reasons["--rerun asks for it"] = len(tasks)
        tasks = []
    changes: Counter[tuple[str, str]] = Counter()
    for point, signature in tasks:
        result: Result | None = ledger.results.get(point)
        if result is None or result.error:
            reasons["new" if result is None else "failed last time"] += 1
        elif result.signature != signature and not accept:
            changes[result.signature, signature] += 1
        elif result.get("outputs") and not step.best and not is_intact(outputs.where(point, result), result):
            reasons["outputs missing or altered"] += 1
    for (before, now), count in changes.items():
        reasons[_change(ledger, plan, before, now)] += count
    note = "more rounds may follow" if step.rounds and not is_whole else ""
    if step.merge and not reasons and (ledger.notes.get("merged") or ["", ""])[1] != plan.merge_source(ledger):
        note = _MERGES
    return Forecast("", len(plan.points), reasons.total(), dict(reasons), note, warnings)


def _change(ledger: Ledger, plan: Plan, before: str, now: str) -> str:
    old, new = ([*signature.split(":"), "", ""] for signature in (before, now))
    definition = ledger.definitions.get(old[0], {})
    changed = [part for part in {*definition, *plan.definition} if definition.get(part) != plan.definition.get(part)]
    changed = changed if old[0] != new[0] else []
    changed += [
        part for part, index in (("their own inputs", 1), ("their dataset files", 2)) if old[index] != new[index]
    ]
    return f"{listed(changed)} changed"
