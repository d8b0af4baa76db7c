"""A step's `table`: finding its file, and checking it as a list of points."""

from __future__ import annotations

from pathlib import Path

from roost.errors import RoostError
from roost.spec.axes import first_repeat
from roost.spec.limits import MAX_TABLE_BYTES
from roost.spec.literals import inferred, is_dressed_number, shown
from roost.spec.model import Spec, Step
from roost.spec.names import parameter_problem
from roost.spec.table import Table, read_header, read_table
from roost.spec.text import read_text


def table_text(spec: Spec, step: Step, results: Path) -> str:
    label = step.table
    assert label
    folder, rest = spec.locate(label, results)

    def read() -> str:
        try:
            return read_text(folder / rest, label, MAX_TABLE_BYTES)
        except OSError as error:
            mend = "Check that step's outputs." if label[0] == "@" else "Give a path from the experiment's folder."
            raise spec.error(step, "table", f"can't read {folder / rest}: {error.strerror}. {mend}") from None

    return read() if label[0] == "@" else spec.snapshot.remember(f"spec.table:{label}", read)


def table_names(text: str, label: str) -> list[str]:
    names, line = read_header(text, label)
    for name in names:
        if problem := parameter_problem(name):
            note = " The first line must name the columns: add one, or delete any title above it."
            raise RoostError(f"{label}:{line}: {problem}{'' if name.isidentifier() else note}")
    return names


def load_table(spec: Spec, step: Step, results: Path) -> Table:
    assert step.table
    text = table_text(spec, step, results)
    table_names(text, step.table)
    table = read_table(text, step.table)
    # A step that generates a table may have found nothing to do; a person has made a slip.
    if not table.lines and step.table[0] != "@":
        raise spec.error(step, "table", f"{step.table} has no rows under its header. Add some, or set skip = true.")
    if (step.only_if or any(stage.call for stage in step.stages)) and not text.lstrip().startswith("{"):
        _refuse_dressed_numbers(step.table, table)
    if pair := first_repeat(table.columns):
        first, second = (table.lines[index] for index in pair)
        raise RoostError(f"{step.table}:{second}: this row repeats line {first}. Remove one, or add a seed column.")
    return table


def _refuse_dressed_numbers(label: str, table: Table) -> None:
    """Python would get the whole column as text, and compute nonsense with it."""
    for name, column in zip(table.names, table.columns, strict=True):
        cells = dict.fromkeys(column) if column and column[0][0] == "s" else {}
        odd = (cell for cell in cells if inferred([cell[1:]])[0][0] not in "if")
        if (
            (first := next(odd, None))
            and is_dressed_number(first[1:])
            and all(is_dressed_number(each[1:]) for each in odd)
        ):
            mend = "Write numbers like -1234.5, or use JSON Lines if it is meant as text."
            raise RoostError(
                f"{label}:{table.lines[column.index(first)]}: {name}: {shown(first[1:])} isn't a plain number. {mend}"
            )
