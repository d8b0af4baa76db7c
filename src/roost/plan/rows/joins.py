"""`for_each = ["A", "B"]`: a seed for each pair of rows that agree."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from roost.common.values import point_of, record_of, values_in
from roost.humanize import counted, listed
from roost.plan.rows.agreement import Losses, Values, comparable
from roost.plan.rows.news import Heading, Loss, Row, RowNews
from roost.plan.rows.sources import EachRow, Parent, Seed, whole_record
from roost.spec.model import Spec, Step
from roost.spec.points.offers import join_names, joined_names, prefixed


class Join(EachRow):
    def __init__(self, spec: Spec, step: Step) -> None:
        super().__init__(spec, step)
        self._spec = spec
        self._first, self._second = self.parents.values()
        self._rows: dict[Parent, dict[Values, list[Row]]] = {self._first: {}, self._second: {}}
        self._seen: set[str] = set()  # the names in the seeds so far

    @cached_property
    def _on(self) -> Sequence[str]:
        return join_names(self._spec, self.step, self._first.heading.swept, self._second.heading.swept)

    @cached_property
    def _always_shared(self) -> set[str]:
        """Other names are in both parents, or not, from pair to pair."""
        first, second = ({*each.heading.swept, *each.heading.columns} for each in self.parents.values())
        return (first & second).difference(self._on)

    def heading(self) -> Heading:
        names = joined_names(self._spec, self.step, self._on, self._first.names, self._second.names)
        names += sorted(self._seen.difference(names))
        labels: set[str] = set()
        swept: set[str] = set()
        for parent in self.parents.values():
            labels.update(parent.heading.labels, [prefixed(parent.name, name) for name in parent.heading.labels])
            swept.update(parent.heading.swept, [prefixed(parent.name, name) for name in parent.heading.swept])
        return Heading(names, [name for name in names if name in labels], [name for name in names if name in swept])

    def take(self, parent: Parent, news: RowNews) -> list[Seed]:
        own, others = self._rows[parent], self._rows[self._other(parent)]
        seeds = []
        for row in news.rows:
            key = self._key_of(parent, row)
            own.setdefault(key, []).append(row)
            for partner in others.get(key, ()):
                seeds.append(self._pair(row, partner) if parent is self._first else self._pair(partner, row))
        return seeds

    def finish(self, losses: Mapping[str, list[Loss]]) -> list[Seed]:
        for parent in self.parents.values():
            other = self._other(parent)
            self._hold_back(parent, Losses(self._on, losses[other.name]))
            for loss in losses[parent.name]:
                self._note_loss(parent, loss)
        self._rows.clear()
        return []

    def passed_on(self, parent: Parent, promises: Sequence[str]) -> Sequence[str]:
        if not self._always_shared:
            return promises
        return [record_of(self._renamed(parent, values_in(each), self._always_shared)) for each in promises]

    def _other(self, parent: Parent) -> Parent:
        return self._second if parent is self._first else self._first

    def _key_of(self, parent: Parent, row: Row) -> Values:
        values = parent.values_of(row)
        key = tuple([comparable(values[name]) if name in values else None for name in self._on])
        if None in key:
            problem = f"{parent.name_of(row)} has no value for {self._on[key.index(None)]}, so it can have no partner."
            raise parent.error("for_each", f"{problem} Give it one, or set join_on to other names.")
        return key

    def _pair(self, first: Row, second: Row) -> Seed:
        ours, theirs = values_in(whole_record(first)), values_in(whole_record(second))
        shared = self._always_shared.union(ours.keys() & theirs.keys()).difference(self._on)
        values = self._renamed(self._second, theirs, shared) | self._renamed(self._first, ours, shared)
        self._seen.update(values)
        brought = (*self._first.brought(first), *self._second.brought(second))
        return Seed(first.place + second.place, point_of(values), brought)

    @staticmethod
    def _renamed(parent: Parent, values: dict[str, str], shared: Collection[str]) -> dict[str, str]:
        return {prefixed(parent.name, name) if name in shared else name: value for name, value in values.items()}

    def _hold_back(self, parent: Parent, lost_partners: Losses) -> None:
        other, alone = self._other(parent), []
        held: list[tuple[str, Loss]] = []
        for key, rows in self._rows[parent].items():
            if key in self._rows[other] and not (lost_partners and lost_partners.summary(key, "")):
                continue
            for row in rows:
                values = self._renamed(parent, values_in(whole_record(row)), self._always_shared)
                if loss := lost_partners.summary(key, record_of(values)):
                    held.append((row.place, loss))
                elif key not in self._rows[other]:
                    alone.append(row)
        if alone:
            named = listed([parent.name_of(row) for row in alone], most=3)
            problem = f"{other.name} has no row with the same {', '.join(self._on)} as {counted(len(alone), 'row')}"
            raise parent.error("for_each", f"{problem}: {named}. Add partners, or leave those out with only_if.")
        self.lacking += [loss for _, loss in sorted(held)]
        self.gaps += [loss for _, loss in sorted(held)]

    def _note_loss(self, parent: Parent, loss: Loss) -> None:
        """`_hold_back` tells of a loss by its partners' values, which say more. This is for the others."""
        values = values_in(loss.values)
        key = tuple([comparable(values[name]) if name in values else None for name in self._on])
        if key not in self._rows[self._other(parent)]:
            self.gaps.append(loss._replace(values=record_of(self._renamed(parent, values, self._always_shared))))
            self.lacking.append(self.gaps[-1])
