"""The held files that a plan's tasks read."""

from collections.abc import Sequence

from roost.common.held import is_worth_holding, name_of_copy
from roost.common.manifest import Entry
from roost.plan.plan import Plan


def entries_of_task(plan: Plan, task: int) -> Sequence[Entry]:
    """Its inputs besides those that come with the step."""
    own = plan.input_sets[plan.input_set_of[task]] if plan.input_set_of else []
    return [*plan.held_inputs, *own] if plan.held_inputs else own


def copy_name(plan: Plan, step: str, entry: Entry) -> str:
    """Under which its maker's runner may still have an earlier step's output. `step` is the reader's whole name."""
    maker = entry.path.partition("/")[0]
    if not (entry.pieces and is_worth_holding(entry)) or maker not in plan.step.sources:
        return ""
    return name_of_copy(step.removesuffix(plan.step.name) + maker, entry)
