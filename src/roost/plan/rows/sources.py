"""Making a step's seeds from its parent's rows as they come. A seed is a point before the step's own sweep."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from roost.common.values import SEPARATOR, point_of, values_in
from roost.errors import RoostError
from roost.plan.rows.news import Heading, Loss, Row, RowNews, row_name
from roost.spec.model import Spec, Step
from roost.spec.names import inherited_problem
from roost.store.records import Result


class Brought(NamedTuple):
    """A parent's result, and the folder in which a task finds its files."""

    parent: str
    folder: str
    result: Result


class Members(NamedTuple):
    """Of a group, in sweep order."""

    names: list[str]
    rows: list[str]  # records
    folders: list[str]


class Seed(NamedTuple):
    place: str
    point: str
    brought: Sequence[Brought]
    members: Members | None = None


class Parent:
    """The names in a parent's rows so far, in the order that its table would have."""

    def __init__(self, spec: Spec, step: Step, name: str) -> None:
        self.name = name
        self.heading = Heading()
        self._spec = spec
        self._step = step
        self._columns: dict[str, tuple[str, int]] = {}  # where each comes first: a row's place, and its position there

    @property
    def names(self) -> list[str]:
        found = sorted(self._columns, key=self._columns.__getitem__)
        return list(dict.fromkeys([*self.heading.parameters, *self.heading.columns, *found]))

    def values_of(self, row: Row) -> dict[str, str]:
        columns = values_in(row.result.columns)
        for position, name in enumerate(columns):
            first = self._columns.get(name)
            if first is None and (problem := inherited_problem(name)):
                raise self.error("for_each", f"the columns of {self.name} become parameters here, and {problem}")
            if first is None or row.place < first[0]:
                self._columns[name] = (row.place, position)
        return {**values_in(row.point), **columns}

    def brought(self, row: Row) -> Sequence[Brought]:
        has_files = row.result.extra and (row.result.get("outputs") or row.result.get("intermediates"))
        return (Brought(self.name, self.name, row.result),) if has_files else ()

    def name_of(self, row: Row) -> str:
        return row_name(self.name, row.point, self.heading.labels)

    def error(self, key: str, problem: str) -> RoostError:
        return self._spec.error(self._step, key, problem)


class EachRow:
    """A seed for each row. Joins and groups vary it."""

    def __init__(self, spec: Spec, step: Step) -> None:
        self.step = step
        self.parents = {name: Parent(spec, step, name) for name in step.parents}
        self.parent = self.parents[step.parents[0]]
        self.gaps: list[Loss] = []  # the losses, as the steps after this one see them
        self.lacking: list[Loss] = []  # the pairs that were held back and the groups that are short

    def heading(self) -> Heading:
        """Of the seeds, whose names are all parameters."""
        return self.parent.heading._replace(parameters=self.parent.names, columns=())

    def take(self, parent: Parent, news: RowNews) -> list[Seed]:
        seeds = []
        for row in news.rows:
            point = point_of(parent.values_of(row)) if row.result.columns else row.point
            seeds.append(Seed(row.place, point, parent.brought(row)))
        return seeds

    def ready(self) -> list[Seed]:
        """Those that waited for the news that has just been taken."""
        return []

    def finish(self, losses: Mapping[str, list[Loss]]) -> list[Seed]:
        """Those that waited for every parent to end."""
        self.gaps = losses[self.parent.name]
        return []

    def passed_on(self, parent: Parent, promises: Sequence[str]) -> Sequence[str]:
        """With only the values that this step's tasks would inherit."""
        return promises


def whole_record(row: Row) -> str:
    return SEPARATOR.join(filter(None, [row.point, row.result.columns]))
