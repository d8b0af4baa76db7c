"""Which tasks made the intermediates that others want."""

from collections.abc import Iterable, Mapping, Set

from roost.common.held import maker_of, step_mark
from roost.plan.plan import Plan
from roost.plan.reruns.decision import Decision
from roost.plan.reruns.judge import WANTED_AGAIN
from roost.plan.task_files import entries_of_task
from roost.store.intermediates import entries_of, names_in
from roost.store.layout import Layout
from roost.store.records import Result


def read_by(plan: Plan, tasks: Iterable[int]) -> set[str]:
    if not (plan.held_inputs or plan.input_set_of):
        return set()
    return {name for task in tasks for name in names_in(entries_of_task(plan, task))}


def makers_among(results: Iterable[tuple[int, Result | None]], names: Set[str]) -> list[int]:
    return [task for task, result in results if result and not names.isdisjoint(names_in(entries_of(result, "")))]


def steps_that_made(layout: Layout, names: Iterable[str]) -> list[str]:
    """By their whole names, among all that the results folder has."""
    marks = set(map(maker_of, names))
    return [step for step in layout.step_paths() if step_mark(step) in marks]


def add_remakes_to(decisions: Mapping[str, Decision], at_home: Set[str]) -> set[str]:
    """Add the tasks that must run again for the others' sake. Returns the files that no step here will make."""
    wanted: set[str] = set()
    for decision in reversed(list(decisions.values())):
        plan = decision.plan
        if wanted and plan.step.intermediates:
            results = [(task, decision.result(task)) for task in range(len(plan.points))]
            if again := sorted(set(makers_among(results, wanted)).difference(decision.pending)):
                decision.reasons[WANTED_AGAIN] = again
            wanted -= {name for _, result in results if result for name in names_in(entries_of(result, ""))}
        wanted |= read_by(plan, (task for tasks in decision.reasons.values() for task in tasks)) - at_home
    return wanted


def why_not_made(maker: str) -> str:
    return f"the intermediates of {maker} are gone, and this run leaves it out. Add --only {maker}, or drop --only."
