"""A step's `table`: finding its file, and checking it as a list of points."""

from pathlib import Path

from roost.spec.axes import first_repeat
from roost.spec.document import read_bytes
from roost.spec.limits import MAX_TABLE_BYTES
from roost.spec.model import Spec, Step
from roost.spec.tables.model import Reading, Sheet, Table
from roost.spec.tables.reader import Contents, names_in, sheet_of, table_in, unpacked


def table_names(spec: Spec, step: Step) -> list[str]:
    """Of a table that no step writes."""
    reading = _reading(step)
    return spec.uses.of_table(step, "names", lambda: names_in(_sheet(spec, step, Path(), reading), reading))


def load_table(spec: Spec, step: Step, results: Path, inherited: Sheet | None = None) -> Table:
    """`inherited` has an earlier step's rows, if the table is roost's own file of them."""
    for_python = bool(step.only_if) or any(stage.call for stage in step.stages)
    return spec.uses.of_table(step, for_python, lambda: _load(spec, step, results, inherited, for_python))


def _load(spec: Spec, step: Step, results: Path, inherited: Sheet | None, for_python: bool) -> Table:
    reading = _reading(step)
    table = table_in(inherited or _sheet(spec, step, results, reading), reading, for_python, bool(inherited))
    # A step that generates a table may have found nothing to do; a person has made a slip.
    if not table.lines and not reading.label.startswith("@"):
        raise spec.error(step, "table", f"{step.table} has no rows under its header. Add some, or set skip = true.")
    if pair := first_repeat(table.columns):
        first, second = (table.lines[index] for index in pair)
        raise reading.error(second, f"this row repeats {reading.unit} {first}. Remove one, or add a seed column.")
    return table


def _reading(step: Step) -> Reading:
    assert step.table
    return Reading(step.table, step.table_options)


def _sheet(spec: Spec, step: Step, results: Path, reading: Reading) -> Sheet:
    label, options = reading.label, reading.options
    if options.records is not None:
        from roost.spec.tables.records import python_sheet

        return python_sheet(options.records, reading)
    folder, rest = spec.locate(label, results)
    is_generated = label.startswith("@")

    def read() -> Contents:
        try:
            data = read_bytes(folder / rest, label, MAX_TABLE_BYTES)
        except OSError as error:
            mend = "Check that step's outputs." if is_generated else "Give a path from the experiment's folder."
            raise spec.error(step, "table", f"can't read {folder / rest}: {error.strerror}. {mend}") from None
        return unpacked(data, reading)

    key = f"spec.table:{label}:{(options.encoding, options.sheet, options.use and (options.use, list(options.rename)))}"
    return sheet_of(read() if is_generated else spec.snapshot.remember(key, read), reading)
