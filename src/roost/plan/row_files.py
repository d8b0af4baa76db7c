"""The inputs that a task gets from one result of a step that it follows through `for_each`."""

from __future__ import annotations

from roost.common.manifest import Entry
from roost.plan.inputs import Freezer
from roost.store.intermediates import entries_of
from roost.store.ledger import Result
from roost.store.outputs import top_level


def row_entries(freezer: Freezer, parent: str, result: Result, target: str) -> list[Entry]:
    """What is inside `target`, a folder of the task's."""
    source = f"{freezer.results}/{parent}/{result.get('folder') or ''}".rstrip("/")
    outputs = [entry for name in top_level(result) for entry in freezer.tree(f"{source}/{name}", f"{target}/{name}")]
    return outputs + freezer.kept(entries_of(result, target), source, target)
