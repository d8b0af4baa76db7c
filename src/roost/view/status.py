"""How a run stands, from the small files that its stewards keep."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from roost.files import is_locked, read_json
from roost.store import states
from roost.store.layout import Layout
from roost.store.states import LastRun, Outline, read_run
from roost.store.status_file import StepFacts, read_facts
from roost.view.summary import NOT_STARTED, Status, StepStatus


class Presence(NamedTuple):
    """What shows that a run is going on."""

    active: bool
    holds: dict[str, list[str]] = {}  # noqa: RUF012 (reasons, by step; "" for the DAG itself)
    doubt: str = ""
    is_leaving: bool = False  # its results are final, and its jobs have yet to leave the queue
    waits: Sequence[str] = ()  # why its steward isn't running


def presence_of(layout: Layout) -> Presence:
    run = read_run(layout)
    if not run.get("on_pool"):
        return Presence(is_locked(layout.lock))
    from roost.backends.condor import dag_waits, tools
    from roost.backends.condor.run_queue import RunQueue

    queue = RunQueue(layout, run["id"])
    if queue.record.is_attached:
        return Presence(is_locked(layout.steward_lock))
    try:
        jobs = queue.jobs(*dag_waits.ATTRIBUTES, where="RoostRunner =?= undefined")  # runners are the steward's affair
    except tools.NoCondor:
        return Presence(is_locked(layout.steward_lock) and not layout.ended.exists())
    except tools.CondorError as error:
        unfinished = read_status(layout, Presence(True)).state == states.RUNNING
        mend = f" If {queue.record.schedd} has gone for good, delete {queue.file}." if queue.record.schedd else ""
        return Presence(unfinished, doubt=f"the queue can't be read: {error}{mend}")
    dag_job = next((job["ClusterId"] for job in jobs if "RoostDag" not in job and "RoostSteward" not in job), None)
    ended = read_json(layout.ended) or ""
    if jobs and ended.startswith(run["id"]) and (dag_job is None or ended == f"{run['id']}.{dag_job}"):
        return Presence(False, is_leaving=True)
    holds: dict[str, list[str]] = {}
    for job in jobs:
        if job["JobStatus"] == tools.HELD:
            hold = f"its job is held ({job.get('HoldReason')}); `condor_release {tools.job_id(job)}` lets it go on"
            holds.setdefault(job.get("RoostDag", ""), []).append(hold)
    return Presence(bool(jobs), holds, waits=list(dag_waits.why_idle(jobs, layout.dag_folder(run["id"]))))


def _stewards_last_words(layout: Layout, run: LastRun) -> str | None:
    """Why a steward on a pool never started, or ended before it could say so in any step's status."""
    if not run["on_pool"]:
        return None
    from roost.backends.condor.dag_waits import log_tail, stewards_refusal

    folder = layout.dag_folder(run["id"])
    with suppress(OSError):
        return log_tail(folder / "steward.err")[-2000:].strip() or stewards_refusal(folder)
    return None


def read_status(layout: Layout, presence: Presence | None = None) -> Status:
    presence = presence or presence_of(layout)
    run = read_run(layout)
    if not run:
        return Status(NOT_STARTED, [], presence.active, results=str(layout.results))
    steps = list(_steps(layout, run, presence, ""))
    found = [step.state for step in steps if step.selected and "/" not in step.name]
    state = states.overall(found)
    if presence.active and {states.RUNNING, states.WAITING}.intersection(step.state for step in steps if step.selected):
        state = states.RUNNING
    elif state == states.WAITING:
        state = NOT_STARTED if set(found) == {states.WAITING} and run["on_pool"] else states.INTERRUPTED
    error = _stewards_last_words(layout, run) if state in (NOT_STARTED, states.INTERRUPTED) else None
    return Status(
        states.FAILED if error else state, steps, presence.active, run["on_pool"], str(layout.results), error=error
    )


def _steps(layout: Layout, run: LastRun, presence: Presence, prefix: str) -> Iterator[StepStatus]:
    known: dict[str, str] = {}
    for outline in run["steps"]:
        name = outline["name"]
        facts = read_facts(layout.step(name))
        inner = read_run(layout.nested(name)) if outline["kind"] == "experiment" else None
        if outline["selected"]:
            facts = facts if facts.get("run") == run["id"] else {}
            inner = inner if inner and inner["id"] == run["id"] and not facts else None
        children = list(_steps(layout.nested(name), inner, presence, f"{prefix}{name}/")) if inner else []
        step = _described(outline, facts, children, presence)
        step = _with_waits(
            step._replace(name=prefix + name), {each: known[each] for each in step.after if each in known}, presence
        )
        if outline["selected"]:
            known[name] = step.state
        yield step._replace(after=[prefix + each for each in step.after])
        held_up = step.state in (states.WAITING, states.BLOCKED) and step.waits
        for child in children:
            child = child._replace(selected=step.selected and child.selected)
            yield child._replace(state=step.state, waits=[]) if held_up and child.selected else child


def _described(outline: Outline, facts: StepFacts, children: list[StepStatus], presence: Presence) -> StepStatus:
    # An outline's hosts are another matter.
    known: dict[str, Any] = {**outline, "state": states.WAITING, "hosts": {}, **facts}
    step = StepStatus(**{key: value for key, value in known.items() if key in StepStatus._fields})
    if children:
        found = {child.state for child in children if child.selected}
        going = presence.active and (states.RUNNING in found or (states.WAITING in found and len(found) > 1))
        return step._replace(state=states.RUNNING if going else states.overall(found))
    if step.state == states.RUNNING and not (presence.active and step.selected):
        step = step._replace(state=states.FAILED if step.error else states.INTERRUPTED, waits=[], hosts={})
        step = step._replace(pending=step.pending + step.running, running=0)
    if step.state != states.RUNNING:
        return step._replace(rate=None, seconds=facts["updated"] - facts["started"] if facts else None)
    left = (step.pending + step.running) / step.rate if step.rate else None
    overdue_since = facts.get("overdue_since")
    overdue = time.time() - overdue_since if step.running and overdue_since else None
    if overdue:  # such a task is as likely as not to take as long again
        left = max(left or 0, overdue)
    if parents := facts.get("awaits"):
        left = None
        step = step._replace(waits=[*step.waits, f"more tasks may come from {' and '.join(parents)}"])
    return step._replace(seconds=time.time() - facts["started"], seconds_left=left, seconds_overdue=overdue)


def _with_waits(step: StepStatus, earlier: dict[str, str], presence: Presence) -> StepStatus:
    if step.state not in (states.WAITING, states.RUNNING, states.BLOCKED) or not step.selected:
        return step
    broken = [name for name, state in earlier.items() if state in (states.FAILED, states.BLOCKED)]
    if broken and step.state != states.RUNNING:
        return step._replace(state=states.BLOCKED, waits=[f"{broken[0]} didn't succeed"])
    holds = [*presence.holds.get(step.name, ()), *presence.holds.get("", ())]
    waits = [*holds, *presence.waits, *filter(None, [presence.doubt]), *step.waits]
    if step.state == states.WAITING and presence.active:
        if unfinished := [name for name, state in earlier.items() if state not in states.LET_OTHERS_START]:
            waits.append(f"it comes after {', '.join(unfinished)}")
        elif step.kind != "experiment":
            waits = waits or ["it is about to start"]
    return step._replace(waits=waits, held=len(holds))
