"""A step's rows, and the CSV files made of them."""

import heapq
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from roost.common.ranking import Rank, rank_of
from roost.common.values import NULL, SEPARATOR, value_of, values_in
from roost.files import replacing
from roost.spec.model import Best
from roost.store.journal import replay
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.records import Result

Outcomes = Iterable[tuple[int, Result | None]]
DETAILS = ("_status", "_host", "_seconds", "_peak_memory", "_error")
Rows = Iterable[Mapping[str, str]]

_NEEDS_QUOTES = re.compile(r'[",\r\n]').search


class Table(NamedTuple):
    names: list[str]
    rows: Iterable[dict[str, str]]  # of values


def column_names(results: Iterable[Result | None], declared: Sequence[str] = ()) -> list[str]:
    """Declared ones, then the others in the order in which they first appear."""
    names = dict.fromkeys(declared)
    known = None  # matches the last shape seen, which spares taking most rows apart
    for result in results:
        if result and result.columns and not (known and known(result.columns)):
            found = values_in(result.columns)
            if not known or not found.keys() <= names.keys():
                known = re.compile(SEPARATOR.join(f"{re.escape(name)}=[^\0]*" for name in found)).fullmatch
            names.update(dict.fromkeys(found))
    return list(names)


def table_of(ledger: Ledger, outcomes: Outcomes, details: bool = False) -> Table:
    tasks, results = array("L"), []  # a sixth of the memory that the pairs would take
    for task, result in outcomes:
        tasks.append(task)
        results.append(result)
    rounds = ["round"] if ledger.notes.get("rounds") else []
    names = [*ledger.names, *rounds, *column_names(results, ledger.notes.get("columns", ()))]

    def rows() -> Iterator[dict[str, str]]:
        for task, result in zip(tasks, results, strict=True):
            point, columns = ledger.points[task], result.columns if result else ""
            row = values_in(f"{point}\0{columns}" if point and columns else point or columns)
            if rounds:
                row["round"] = f"i{ledger.round_of(task)}"
            yield {**row, **_details(result)} if details else row

    return Table([*dict.fromkeys(names), *(DETAILS if details else ())], rows())


def stored_table(step: StepLayout, details: bool) -> Table:
    """Of its successes, or with `details` of all its tasks."""
    ledger = replay(step.journal)
    return table_of(ledger, ledger.outcomes() if details else ledger.successes(), details)


def _details(result: Result | None) -> dict[str, str]:
    if result is None:
        return {"_status": "spending"}
    details: dict[str, object] = {"_status": "failed" if result.error else "done"}
    if result.attempt:
        details.update(_host=result.host, _seconds=round(result.seconds, 6))
    if result.peak_memory:
        details["_peak_memory"] = result.peak_memory
    if result.error:
        details["_error"] = cause_of(result)
    return {name: value_of(thing) for name, thing in details.items()}


def cause_of(result: Result) -> str:
    if not (error := result.error):
        return ""
    return f"stage {error['stage']}: {error['message']}" if error["stage"] else error["message"]


def ranks(ledger: Ledger, best: Best) -> Iterator[tuple[Rank, int]]:
    """The tasks that could win, each after its rank."""
    for task, result in ledger.successes():
        if rank := rank_of(result.columns, ledger.position(task), best.column, best.highest):
            yield rank, task


def winners(ledger: Ledger, best: Best) -> list[tuple[int, Result]]:
    """Best first."""
    return [(task, ledger.results[ledger.points[task]]) for _, task in heapq.nsmallest(best.keep, ranks(ledger, best))]


def write_csv(path: Path, table: Table) -> None:
    with replacing(path) as file:
        write_rows(table.names, table.rows, file)


def write_partial(folder: Path, ledger: Ledger) -> None:
    """The rows of a step that isn't whole."""
    write_csv(folder / "results.partial.csv", table_of(ledger, ledger.successes()))


def batches(rows: Rows) -> Iterator[list[Mapping[str, str]]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, 500)):
        yield batch


def write_rows(names: Sequence[str], rows: Rows, out: BinaryIO) -> None:
    # Not the csv module: with "\n" ending lines, it leaves a lone "\r" unquoted before Python 3.13.
    def line(cells: Sequence[str]) -> str:
        if _NEEDS_QUOTES("".join(cells)):
            cells = ['"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES(cell) else cell for cell in cells]
        return ",".join(cells) or ('""' if cells else "")  # readers skip blank lines

    out.write(f"{line(names)}\n".encode())
    for batch in batches(rows):
        lines = [line(["" if (value := row.get(name, NULL)) == NULL else value[1:] for name in names]) for row in batch]
        out.write(("\n".join(lines) + "\n").encode(errors="surrogateescape"))  # file names keep their bytes
