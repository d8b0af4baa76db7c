"""Carrying out a decision: bringing a step's journal, archive and folders in line with its plan.

A steward may be killed between any two writes. So a result is in the archive before its outputs move, its outputs
have left the step's folder before the ledger forgets it, and the ledger has it before they return.
"""

import os
from collections.abc import Mapping

from roost.common.folders import remove
from roost.humanize import counted, listed
from roost.plan.definition import limits_of
from roost.plan.plan import Plan
from roost.plan.reruns.conditions import successes_digest
from roost.plan.reruns.decision import Decision, decide, decide_added
from roost.plan.run import Run
from roost.spec.points.parameters import declared_columns
from roost.store.archive import Archive
from roost.store.checkpoints import Checkpoints
from roost.store.integrity import stamped
from roost.store.journal import Journal
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.outputs import Outputs
from roost.store.records import Extra, Notes, Result, carry_records, plan_record
from roost.store.signatures import parsed
from roost.store.superseded import archive_results


def adopt(run: Run, plan: Plan, journal: Journal) -> Decision:
    """Decide what must run, and leave just those tasks pending. The journal must have this session's start."""
    ledger, layout = journal.ledger, run.layout.step(plan.step.name)
    decision, outputs = decide(run, plan, ledger), Outputs(layout)
    notes = _notes(run, decision)
    if plan.extends(ledger):
        _record_added(plan, journal)
    is_new_plan = _is_new_plan(decision)
    carried = {plan.points[task]: result for task, result in decision.carried.items()}
    leaving = _leaving(decision)
    if decision.is_rerun:
        spared = range(len(plan.points) if decision.limit is None else decision.limit, len(plan.points))
        for folder in Checkpoints(layout, plan.points, plan.signatures).all_but(spared):
            remove(str(folder))
    with Archive(layout) as archive:
        if decision.is_rerun:
            archive.forget_all()
        if leaving or is_new_plan:
            archive_results(archive, ledger, _worth_keeping(decision, leaving, carried))
        archive.keep_proposals(decision.unfollowed)
    moving = {point: each for point, each in leaving.items() if not _stays(each, carried.get(point))}
    edited = [
        outputs.retired_place(point, each.attempt) for point, each in moving.items() if outputs.are_edited(point, each)
    ]
    if edited or ledger.notes.get("flags") != run.id:
        notes["remark"] = _remark(run, edited)
    outputs.retire_all(moving)
    _carry(journal, carried)
    if gone := [point for point in leaving if point not in carried]:
        journal.commit({"is": "forget", "points": gone})
    _record_plan(journal, decision, is_new_plan, notes)
    _put_in_place(journal, outputs, decision, carried)
    if is_new_plan and leaving:
        journal.shed_past()
    return decision


def adopt_added(run: Run, plan: Plan, journal: Journal, tasks: range) -> Decision:
    """The same for tasks that have just joined both the plan and the ledger."""
    decision = decide_added(run, plan, journal.ledger, tasks)
    carried = {plan.points[task]: result for task, result in decision.carried.items()}
    _carry(journal, carried)
    _put_in_place(journal, Outputs(run.layout.step(plan.step.name)), decision, carried)
    return decision


def adopt_batch(run: Run, plan: Plan, journal: Journal) -> Decision:
    """The same for the tasks that a `for_each` step's plan has and its ledger lacks."""
    ledger = journal.ledger
    tasks = range(len(ledger.points), len(plan.points))
    if tasks or (plan.names, plan.labels) != (ledger.names, ledger.labels):
        _record_added(plan, journal)
    journal.note(_row_notes(plan))
    return adopt_added(run, plan, journal, tasks)


def _record_added(plan: Plan, journal: Journal) -> None:
    journal.commit({"is": "round", "plan": journal.ledger.plan_mark(), **plan.record(len(journal.ledger.points))})


def _row_notes(plan: Plan) -> Notes:
    assert plan.rows
    return {"swept": plan.swept, "gaps": [list(loss) for loss in plan.rows.gaps]}


def remark(ledger: Ledger) -> str | None:
    """What this run's adoption has to tell the user, for the step's status."""
    return ledger.notes.get("remark")


def displacement(layout: StepLayout) -> str | None:
    """Where the files are that lay in roost's way, for the step's status."""
    folders = [os.path.relpath(folder, layout.results.parent) for folder in Outputs(layout).displaced()]
    return f"files that lay in roost's way were moved to {listed(folders, most=3)}" if folders else None


def _is_new_plan(decision: Decision) -> bool:
    ledger = decision.ledger
    if not decision.plan.matches(ledger) or ledger.notes.get("rounds") != decision.rounds_key:
        return True
    return _excluded(decision) != {number: points for number, points in ledger.excluded.items() if points}


def _excluded(decision: Decision) -> dict[int, list[str]]:
    return {number: proposal.excluded for number, proposal in decision.followed.items() if proposal.excluded}


def _record_plan(journal: Journal, decision: Decision, is_new: bool, notes: Notes) -> None:
    plan, ledger = decision.plan, journal.ledger
    if is_new:
        record = plan_record(ledger.epoch, plan.record(), plan.round_starts)
        record["digest"], record["definition"] = plan.digest, plan.definition
        record["excluded"], record["notes"] = list(_excluded(decision).items()), {**notes, "converged": False}
        journal.commit(record)
    journal.note({**notes, "converged": decision.has_converged and ledger.plan_mark()})


def _leaving(decision: Decision) -> dict[str, Result]:
    """The ledger's successes that don't stand as they are."""
    plan, results = decision.plan, decision.ledger.results
    if not results:
        return {}
    changing = [plan.points[task] for task in (*decision.pending, *decision.carried)]
    points = [point for point in changing if point in results]
    standing = len(plan.points) - len(changing)
    if len(results) > standing + len(points):
        points += results.keys() - set(plan.points)
    return {point: results[point] for point in points if not results[point].error}


def _worth_keeping(decision: Decision, leaving: Mapping[str, Result], carried: Mapping[str, Result]) -> list[str]:
    if decision.is_rerun:  # only what --limit spares may come back
        ledger, limit = decision.ledger, decision.limit
        spared = [] if limit is None else set(ledger.points[limit:]).difference(decision.plan.points)
        digest = decision.plan.digest
        return [point for point in spared if point in leaving and parsed(leaving[point].signature).definition == digest]
    return [point for point, result in leaving.items() if not _lives_on(result, carried.get(point))]


def _lives_on(before: Result, after: Result | None) -> bool:
    """Whether the carried result will serve wherever the old one would."""
    if after is None or after.attempt != before.attempt or after.get("limits") != before.get("limits"):
        return False
    return f"{after.signature}|".startswith(f"{before.signature}|")  # it has at most gained conditions


def _stays(before: Result, after: Result | None) -> bool:
    """Whether its outputs are already where they belong."""
    if after is None or after.attempt != before.attempt or before.get("retired"):
        return False
    return bool(after.get("outputs")) and after.get("folder") == before.get("folder")


def _carry(journal: Journal, carried: Mapping[str, Result]) -> None:
    for record in carry_records(carried):
        journal.commit(record)


def _put_in_place(journal: Journal, outputs: Outputs, decision: Decision, carried: Mapping[str, Result]) -> None:
    """Bring carried results' outputs back, and note the times of all that were moved or hashed."""
    outputs.bring_back_all(carried)
    changes: dict[str, Extra] = {}
    for task in sorted({*decision.unstamped, *decision.carried}):
        point, result = decision.plan.points[task], journal.ledger.result(task)
        if result and result.get("outputs"):
            now = stamped(outputs.place_of(point, result), result.outputs)
            if now != result.get("outputs"):
                changes[point] = {"outputs": now}
    if changes:
        journal.commit({"is": "amend", "changes": changes})


def _notes(run: Run, decision: Decision) -> Notes:
    plan, ledger, step = decision.plan, decision.ledger, decision.plan.step
    notes: Notes = {
        "flags": run.id,
        "columns": declared_columns(step),
        "rounds": decision.rounds_key,
        "limits": limits_of(step),
        "best": list(step.best) if step.best else None,
    }
    if ledger.old_epoch and "upgraded" not in ledger.notes:
        notes["upgraded"] = successes_digest(ledger)
    if plan.rows:
        notes |= _row_notes(plan)
    elif ledger.notes.get("gaps"):
        notes["gaps"] = []
    if step.rounds:
        notes["loaded"] = {path: digest for each in decision.followed.values() for path, digest in each.loaded.items()}
    if step.files_per_task and plan.seeds:
        notes["groups"] = [step.files_per_task, [[file.name for file in group] for group in plan.seeds.files.values()]]
    return notes


def _remark(run: Run, edited: list[str]) -> str | None:
    if not edited:
        return None
    places = listed([os.path.relpath(place, run.top.results) for place in edited], most=3)
    return f"the outputs of {counted(len(edited), 'task')} had been edited, and were moved to {places}"
