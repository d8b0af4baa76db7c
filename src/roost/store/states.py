"""The states of a step, and what one step's state means for those after it."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from roost.files import read_json
from roost.store.layout import Layout

if TYPE_CHECKING:
    from roost.spec.model import Step

FAILED = "failed"
INTERRUPTED = "interrupted"
BLOCKED = "blocked"  # by an earlier step's failure
RUNNING = "running"
WAITING = "waiting"
TRIAL = "trial"  # --limit left some of its tasks out
POSTPONED = "postponed"  # it needs all of a step that is a trial
DONE = "done"
SKIPPED = "skipped"
BY_URGENCY = (FAILED, INTERRUPTED, BLOCKED, RUNNING, WAITING, TRIAL, POSTPONED, DONE, SKIPPED)
WHOLE = (DONE, SKIPPED)
LET_OTHERS_START = (*WHOLE, TRIAL, POSTPONED)

# How rounds end
CONVERGED, REACHED_MAX, CUT_SHORT = "converged", "reached max", "cut short"


def overall(states: Collection[str]) -> str:
    worst = min(states, key=BY_URGENCY.index, default=DONE)
    return {SKIPPED: DONE, POSTPONED: TRIAL}.get(worst, worst)


def last_status(layout: Layout, name: str) -> dict[str, Any]:
    """What a step's last steward wrote, or for a nested experiment what its steps' stewards did."""
    own = read_json(layout.step(name).status) or {"run": None, "state": WAITING}
    inner = read_json(layout.nested(name).run)
    if not inner or (own["run"] and own["started"] > inner["started"]):
        return own
    statuses = [(step["selected"], last_status(layout.nested(name), step["name"])) for step in inner["steps"]]
    found = [each["state"] if each["run"] == inner["id"] or not selected else WAITING for selected, each in statuses]
    return {"run": inner["id"], "state": overall(found)}


def reason_to_postpone(layout: Layout, step: Step, run: str) -> str | None:
    """A result made from part of a step would pass for whole. Rows of `for_each` are each whole in themselves."""
    for name in step.after:
        status = last_status(layout, name)
        takes_rows = step.for_each and step.for_each.step == name and name not in step.reads
        if status["run"] == run and (status["state"] == POSTPONED or (status["state"] == TRIAL and not takes_rows)):
            return f"it needs all of {name}, which --limit cut short"
    return None


def follows_a_trial(layout: Layout, step: Step) -> bool:
    return bool(step.for_each and last_status(layout, step.for_each.step)["state"] == TRIAL)
