"""What a step offers to those that take its rows through `for_each`: the rows, and word of those that it lacks."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from roost.common.values import point_of, values_in
from roost.humanize import task_name
from roost.spec.model import Step
from roost.store import states
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.ledger import Ledger, place_text
from roost.store.records import Result
from roost.store.tables import winners


class Row(NamedTuple):
    place: str  # in its step's sweep
    point: str
    result: Result


class Heading(NamedTuple):
    """The names that a step's rows are known to have."""

    parameters: Sequence[str] = ()
    labels: Sequence[str] = ()  # the parameters that tell its tasks apart
    swept: Sequence[str] = ()  # those that didn't come from a column
    columns: Sequence[str] = ()  # as declared


class RowNews(NamedTuple):
    """What has happened in a step since its last news.

    Each unfinished task, of this step or upstream, is a promise of rows that agree with its point. A promise is kept
    once those rows, or the promises of the tasks that will make them, have been told.
    """

    heading: Heading
    rows: Sequence[Row] = ()
    promised: Sequence[str] = ()
    kept: Sequence[str] = ()
    arrived: Sequence[Result] = ()  # of rows that were told before their outputs were home


class Delivery(NamedTuple):
    news: Mapping[str, Sequence[RowNews]] = {}  # by parent. One that isn't here has ended, and its journal is read
    is_last: bool = True  # every parent has ended

    @property
    def has_arrivals(self) -> bool:
        return any(each.arrived for news in self.news.values() for each in news)


class Loss(NamedTuple):
    """A task, of a step or upstream of it, that ended without the result from which the step would have made rows."""

    values: str  # a record of what those rows would have had, as far as is known
    what: str
    is_allowed: bool  # by `allow_failures`


def heading_of(step: Step, ledger: Ledger) -> Heading:
    swept = ledger.notes.get("swept", ledger.labels) if step.for_each else ledger.names
    rounds = ["round"] if ledger.notes.get("rounds") else []
    return Heading([*ledger.names, *rounds], ledger.labels, swept, ledger.notes.get("columns", ()))


def rows_of(ledger: Ledger, successes: Iterable[tuple[int, Result]]) -> list[Row]:
    if not ledger.notes.get("rounds"):
        return [Row(ledger.place(task), ledger.points[task], result) for task, result in successes]
    return [
        Row(
            ledger.place(task), point_of({**values_in(ledger.points[task]), "round": f"i{ledger.round_of(task)}"}), each
        )
        for task, each in successes
    ]


def stored_news(layout: Layout, step: Step, winners_only: bool) -> RowNews:
    """All the rows of a step that has ended."""
    ledger = replay(layout.step(step.name).journal)
    if winners_only and step.best:
        rows = rows_of(ledger, winners(ledger, step.best))
        return RowNews(heading_of(step, ledger), [row._replace(place=place_text(n)) for n, row in enumerate(rows)])
    promised = [loss.values for loss in losses_in(step, ledger)]
    return RowNews(heading_of(step, ledger), rows_of(ledger, ledger.successes()), promised)


def stored_losses(layout: Layout, step: Step) -> list[Loss]:
    if states.last_status(layout, step.name).get("rows") == states.ALL_ROWS:
        return []
    return losses_in(step, replay(layout.step(step.name).journal))


def losses_in(step: Step, ledger: Ledger) -> list[Loss]:
    losses = [Loss._make(fields) for fields in ledger.notes.get("gaps", ())]
    is_allowed = len(ledger.failed) <= step.allow_failures.of(len(ledger.points))
    for task, result in ledger.outcomes():
        if result is None or (result.extra and result.error):
            point = ledger.points[task]
            what = f"{row_name(step.name, point, ledger.labels)} ({'failed' if result else 'not run'})"
            losses.append(Loss(point, what, is_allowed and result is not None))
    return losses


def row_name(step: str, point: str, labels: Iterable[str]) -> str:
    return f"{step} {task_name(point, labels)}".rstrip()
