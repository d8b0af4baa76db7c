"""`group_by`: a seed for each group of rows, once nothing upstream could add to it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from roost.common.values import point_of, record_of, values_in
from roost.errors import suggestion
from roost.plan.rows.agreement import Losses, Partial, Partials, Values, comparable, restricted
from roost.plan.rows.news import Heading, Loss, Row, RowNews
from roost.plan.rows.sources import Brought, EachRow, Members, Parent, Seed, whole_record
from roost.spec.model import Spec, Step
from roost.store.outputs import folder_name


class Groups(EachRow):
    def __init__(self, spec: Spec, step: Step) -> None:
        super().__init__(spec, step)
        self._by = step.group_by
        self._open: dict[Values, list[Row]] = {}
        self._partials = Partials(self._by)
        self._promises: Counter[Partial] = Counter()
        self._waiting: dict[Partial, list[Values]] = {}  # each open group is under one promise that it waits for
        self._to_check: list[Values] = []

    def heading(self) -> Heading:
        return Heading(self._by, self._by, [name for name in self._by if name in self.parent.heading.swept])

    def take(self, parent: Parent, news: RowNews) -> list[Seed]:
        self._promises.update(self._partials.key_of(values_in(each)) for each in news.promised)
        for each in news.kept:
            key = self._partials.key_of(values_in(each))
            self._promises[key] -= 1
            if not self._promises[key]:
                del self._promises[key]
                self._to_check += self._waiting.pop(key, ())
        for row in news.rows:
            group = self._group_of(row)
            if group not in self._open:
                self._to_check.append(group)
            self._open.setdefault(group, []).append(row)
        return []

    def ready(self) -> list[Seed]:
        seeds = []
        groups, self._to_check = self._to_check, []
        for group in groups:
            if awaited := next((key for key in self._partials.agreeing_with(group) if key in self._promises), None):
                self._waiting.setdefault(awaited, []).append(group)
            else:
                seeds.append(self._seed(self._open.pop(group)))
        return seeds

    def finish(self, losses: Mapping[str, list[Loss]]) -> list[Seed]:
        lost = losses[self.parent.name]
        self.gaps = [loss._replace(values=restricted(loss.values, self._by)) for loss in lost]
        index, seeds, started = Losses(self._by, lost), [], set()
        for seed, group in sorted((self._seed(rows), group) for group, rows in self._open.items()):
            lack = index.summary(group, seed.point)
            if lack:
                self.lacking.append(lack)
            if lack is None or lack.is_allowed:
                seeds.append(seed)
                started.add(group)
        self._note_empty_groups(index)
        # A short group that runs gives a row like any other.
        self.gaps = [gap for gap in self.gaps if tuple(map(comparable, values_in(gap.values).values())) not in started]
        self._open = {}
        return seeds

    def passed_on(self, parent: Parent, promises: Sequence[str]) -> Sequence[str]:
        return [restricted(each, self._by) for each in promises]

    def _note_empty_groups(self, index: Losses) -> None:
        """Those that have lost every member."""
        known = set(self._open)
        for gap in self.gaps:
            values = values_in(gap.values)
            group = tuple(map(comparable, values.values()))
            if len(group) < len(self._by):
                self.lacking.append(gap)  # it may have been all of a group whose values nobody knows
            elif group not in known:
                known.add(group)
                self.lacking += filter(None, [index.summary(group, gap.values)])

    def _group_of(self, row: Row) -> Values:
        values = self.parent.values_of(row)
        for name in self._by:
            if name not in values:
                problem = f"{self.parent.name_of(row)} has no {name}. {suggestion(name, values)}"
                raise self.parent.error("group_by", problem)
        return tuple([comparable(values[name]) for name in self._by])

    def _seed(self, rows: list[Row]) -> Seed:
        rows.sort(key=lambda row: row.place)
        parent, labels = self.parent.name, self.parent.heading.labels
        values = [values_in(whole_record(row)) for row in rows]
        # From these rows alone, or a group's signature would depend on what else had finished.
        found = dict.fromkeys(name for each in values for name in each)
        names = list(dict.fromkeys([*(name for name in labels if name in found), *found]))
        folders = [f"{parent}/{folder_name(row.point, labels) or 'task'}" for row in rows]
        records = [record_of({name: each[name] for name in names if name in each}) for each in values]
        brought = [Brought(parent, folder, row.result) for folder, row in zip(folders, rows, strict=True)]
        point = point_of({name: values[0][name] for name in self._by})
        return Seed(rows[0].place, point, brought, Members(names, records, folders))
