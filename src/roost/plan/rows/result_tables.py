"""A `table` that is an earlier step's results.csv or best.csv. Its rows come from the journal, with their types."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import TYPE_CHECKING

from roost.common.values import NULL
from roost.spec.model import Spec, Step
from roost.spec.names import inherited_problem
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.tables import table_of

if TYPE_CHECKING:
    from roost.spec.tables.model import Sheet


def result_table(spec: Spec, step: Step, layout: Layout) -> Sheet | None:
    """None for any other table."""
    if not step.table or not step.table.startswith("@"):
        return None
    earlier, file = posixpath.split(posixpath.normpath(step.table[1:]))
    path = layout.results / earlier / file
    if file not in ("results.csv", "best.csv") or not earlier or not path.is_file():
        return None
    journal = layout.find(earlier)[1].journal
    if not journal.exists():
        return None
    from roost.spec.tables.model import Body, Sheet

    ledger = replay(journal)
    names, found = table_of(ledger, list(ledger.successes()))
    if not names:
        raise spec.error(step, "table", f"{earlier} has no parameters or columns. Use after, or for_each.")
    options = step.table_options
    for name in names:
        is_kept = name not in options.rename and (name in options.use or not options.use)
        if is_kept and (problem := inherited_problem(name)):
            raise spec.error(step, "table", f"the columns of {earlier} become parameters here, and {problem}")
    try:
        rows = list(found) if file == "results.csv" else _listed_in(path, ledger.names, list(found))
    except KeyError:
        problem = f"{path} has been edited, and has a row that is no task of {earlier}"
        raise spec.error(step, "table", f"{problem}. Run {earlier} again, or read a copy of the file.") from None
    lines = [line for line in range(2, len(rows) + 2) if line not in options.skip]
    return Sheet(
        names, 1, lambda: Body([[rows[line - 2].get(name, "") for line in lines] for name in names], lines), True
    )


def _listed_in(path: Path, parameters: list[str], rows: list[dict[str, str]]) -> list[dict[str, str]]:
    """The rows that the file has, in its order. Only the file says who won in a nested experiment."""
    import csv

    def texts(row: dict[str, str]) -> tuple[str, ...]:
        return tuple("" if row.get(name, NULL) == NULL else row[name][1:] for name in parameters)

    by_texts = {texts(row): row for row in rows}
    csv.field_size_limit(max(csv.field_size_limit(), path.stat().st_size))
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        return [by_texts[tuple(row[name] for name in parameters)] for row in csv.DictReader(file)]
