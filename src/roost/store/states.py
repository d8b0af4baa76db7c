"""The last run, the states of its steps, and what one step's state means for those after it."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, TypedDict

from roost.errors import RoostError
from roost.files import read_json
from roost.store.layout import RUN_FORMAT, Layout
from roost.store.status_file import StepFacts, read_facts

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

# What a step's status says that its journal has for the steps that take its rows
SOME_ROWS, ALL_ROWS = "some", "all"

# How rounds end
CONVERGED, REACHED_MAX, CUT_SHORT = "converged", "reached max", "cut short"


class Outline(TypedDict):
    """What `status` and `drain` need to know of a step before it starts."""

    name: str
    kind: str  # tasks, experiment, dag or skip
    after: Sequence[str]
    selected: bool  # by --only
    hosts: list[str] | None  # those that it can't do without; None if that isn't known yet
    file: str | None  # of a nested experiment
    total: int | None


class LastRun(TypedDict, total=False):
    """What run.json holds."""

    format: int
    id: str
    on_pool: bool
    host: str
    started: float
    overrides: dict[str, str]  # values for vars
    set: dict[str, str]  # their texts, without secrets; format 1 lacks this
    limit: int | None
    steps: list[Outline]


def read_run(layout: Layout) -> LastRun:
    """Empty if there has been none."""
    run: LastRun = read_json(layout.run) or LastRun()
    if run and run["format"] > RUN_FORMAT:
        raise RoostError(f"{layout.results} was written by a newer roost. Upgrade roost to read it.")
    return run


def overall(states: Collection[str]) -> str:
    worst = min(states, key=BY_URGENCY.index, default=DONE)
    return {SKIPPED: DONE, POSTPONED: TRIAL}.get(worst, worst)


def last_status(layout: Layout, name: str) -> StepFacts:
    """What a step's last steward wrote, or for a nested experiment what its steps' stewards did."""
    own = read_facts(layout.step(name)) or StepFacts(run=None, state=WAITING)
    inner = read_run(layout.nested(name))
    if not inner or (own["run"] and own["started"] > inner["started"]):
        return own
    statuses = [(step["selected"], last_status(layout.nested(name), step["name"])) for step in inner["steps"]]
    found = [each["state"] if each["run"] == inner["id"] or not selected else WAITING for selected, each in statuses]
    return {"run": inner["id"], "state": overall(found)}


def reason_to_postpone(layout: Layout, step: "Step", run: str) -> str | None:
    """A result made from part of a step would pass for whole. Rows of `for_each` are each whole in themselves."""
    for name in step.after:
        status = last_status(layout, name)
        takes_rows = name in step.parents and name not in step.reads
        if status["run"] == run and (status["state"] == POSTPONED or (status["state"] == TRIAL and not takes_rows)):
            return f"it needs all of {name}, which --limit cut short"
    return None


def inherited_state(layout: Layout, step: "Step") -> str:
    """The best that a step can end as, once the steps in its `for_each` have ended."""
    found = {last_status(layout, name)["state"] for name in step.parents}
    if found.intersection([FAILED, BLOCKED]):
        return BLOCKED
    return TRIAL if TRIAL in found else DONE
