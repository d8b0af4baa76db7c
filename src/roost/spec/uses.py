"""What any of a file's steps uses, gathered once so that no step has to look through all the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    from roost.spec.model import Step

T = TypeVar("T")


class Uses:
    def __init__(self, steps: Collection[Step]) -> None:
        self.awaited = {name for step in steps for name in step.written_after}
        self.sources = {name for step in steps for name in step.sources}
        self.software = any(step.software for step in steps)
        self._tables = Counter(map(_table_of, steps))
        self._readings: dict[object, Any] = {}

    def of_table(self, step: Step, purpose: object, read: Callable[[], T]) -> T:
        """What `read` gives. It is kept if other steps read the same file in the same way."""
        table = _table_of(step)
        if table is None or self._tables[table] == 1:
            return read()
        if (table, purpose) not in self._readings:
            self._readings[table, purpose] = read()
        return cast(T, self._readings[table, purpose])


def _table_of(step: Step) -> tuple[str, str] | None:
    """None unless it is a file that stays the same for the whole run."""
    if not step.table or step.table.startswith("@") or step.table_options.records is not None:
        return None
    return step.table, repr(step.table_options)
