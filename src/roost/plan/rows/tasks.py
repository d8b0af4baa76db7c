"""The tasks of a `for_each` step, in batches: its seeds crossed with its own sweep."""

import io
import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from roost.common.manifest import FILE, FOLDER, Entry
from roost.common.values import objects_in, values_in
from roost.errors import RoostError
from roost.plan.inputs.freezer import Freezer
from roost.plan.rows.early import EarlyInputs
from roost.plan.rows.news import Delivery, Heading, Loss, stored_losses, stored_news
from roost.plan.rows.result_tables import result_table
from roost.plan.rows.sources import EachRow, Seed
from roost.spec.model import Spec, Step
from roost.spec.points.sweep import Points, seeded_points
from roost.store.intermediates import entries_of
from roost.store.layout import Layout
from roost.store.ledger import place_text
from roost.store.outputs import top_level
from roost.store.records import Result
from roost.store.tables import write_rows


class Batch(NamedTuple):
    points: Points
    places: list[str]  # of each point
    seeds: list[Seed]  # of each point
    heading: Heading  # of the seeds
    promised: Sequence[str] = ()  # upstream
    kept: Sequence[str] = ()

    def starting_with(self, earlier: Sequence[str]) -> "Batch":
        """Unchanged, unless it has all of those points."""
        points = self.points.points
        if not earlier or earlier == points:
            return self
        indexes = {point: index for index, point in enumerate(points)}
        if not all(point in indexes for point in earlier):
            return self
        order = [indexes.pop(point) for point in earlier]
        order += indexes.values()
        arranged = Points(self.points.names, [points[i] for i in order])
        return self._replace(
            points=arranged, places=[self.places[i] for i in order], seeds=[self.seeds[i] for i in order]
        )


class RowTasks:
    def __init__(self, freezer: Freezer, layout: Layout) -> None:
        spec, step = freezer.spec, freezer.step
        self.early = EarlyInputs(freezer)
        self._freezer = freezer
        self._spec = spec
        self._step = step
        self._layout = layout
        self._source = _source_of(spec, step)
        self._table = result_table(spec, step, layout)
        self._is_first = True
        self.is_finished = False
        # Taken from the parents, and not yet in a batch:
        self._seeds: list[Seed] = []
        self._promised: list[str] = []
        self._kept: list[str] = []
        self._too_few_names: Sequence[str] | None = None

    @property
    def gaps(self) -> list[Loss]:
        """Those upstream."""
        unknown = [Loss("", f"the rest of {self._step.name} (not planned)", False)]
        return self._source.gaps if self.is_finished else unknown

    @property
    def lacking(self) -> list[Loss]:
        return self._source.lacking

    def parents_taken_once(self) -> list[str]:
        """Those whose rows each go into one seed. In a join, a row may have several partners."""
        labels = set(self._source.heading().labels)
        return [name for name, parent in self._source.parents.items() if labels.issubset(parent.heading.labels)]

    def next_batch(self, delivery: Delivery) -> Batch:
        """In sweep order."""
        self._take(delivery)
        heading = self._source.heading()
        if delivery.is_last or heading.parameters != self._too_few_names:
            seeds = sorted(self._seeds, key=lambda seed: seed.place)
            try:
                batch = self._crossed(heading, seeds)
            except RoostError:
                if delivery.is_last:
                    raise
                self._too_few_names = heading.parameters  # only_if or a path may use a column that no row has had yet
            else:
                batch = batch._replace(promised=self._promised, kept=self._kept)
                self._seeds, self._promised, self._kept, self._too_few_names = [], [], [], None
                self.is_finished = delivery.is_last
                return batch
        promised, self._promised = self._promised, []  # none is kept while seeds wait
        return self._crossed(heading, [])._replace(promised=promised)

    def batch_of(self, picked: Points) -> Batch:
        """Just one task, from the rows as they are now."""
        self._take(Delivery())
        heading, wanted = self._source.heading(), values_in(picked.points[0])
        self.is_finished = True
        for seed in self._seeds:
            values = values_in(seed.point)
            if all(values.get(name) == wanted.get(name) for name in heading.labels):
                return Batch(picked, [seed.place], [seed], heading)
        raise self._spec.error(self._step, "for_each", "the rows that this task was made from have gone. Run again.")

    def entries_of(self, seed: Seed) -> list[Entry]:
        """The inputs that a seed brings."""
        entries = []
        if seed.members:
            parent, table = seed.brought[0].parent, io.BytesIO()
            write_rows(seed.members.names, map(values_in, seed.members.rows), table)
            pieces, digest = self._freezer.store.freeze_bytes(table.getvalue())
            entries.append(Entry(parent, FOLDER, 0o755))
            entries.append(Entry(f"{parent}/results.csv", FILE, 0o644, table.tell(), digest, pieces=pieces))
        for parent, folder, result in seed.brought:
            entries += [Entry(folder, FOLDER, 0o755), *_row_entries(self._freezer, parent, result, folder)]
        return entries

    def _take(self, delivery: Delivery) -> None:
        source, steps, all_news = self._source, self._spec.steps, dict(delivery.news)
        for each in self._step.for_each:
            if self._is_first and each.step not in all_news:
                all_news[each.step] = [stored_news(self._layout, steps[each.step], each.winners_only)]
        self._is_first = False
        for name, news in all_news.items():
            if news:
                source.parents[name].heading = news[-1].heading
        for name, news in all_news.items():
            for item in news:
                self._seeds += source.take(source.parents[name], item)
                self._promised += source.passed_on(source.parents[name], item.promised)
                self._kept += source.passed_on(source.parents[name], item.kept)
        if delivery.is_last:
            losses = {name: stored_losses(self._layout, steps[name]) for name in self._step.parents}
            losses |= {each.step: [] for each in self._step.for_each if each.winners_only}
            self._seeds += source.finish(losses)
            source.gaps, source.lacking = self._wanted(source.gaps), self._wanted(source.lacking)
        else:
            self._seeds += source.ready()

    def _wanted(self, losses: list[Loss]) -> list[Loss]:
        """Without those that only_if is sure to have left out anyway."""
        if not (self._step.only_if and losses) or self._step.axes or self._step.table:
            return losses
        from roost.spec.points.condition import verdicts

        used = set(re.findall(r"\w+", self._step.only_if)).intersection(self._source.heading().parameters)
        rows = {index: row for index, loss in enumerate(losses) if used <= (row := objects_in(loss.values)).keys()}
        try:
            keeps = verdicts(self._spec, self._step, used, lambda name: [row[name] for row in rows.values()], len(rows))
        except RoostError:
            return losses
        is_kept = dict(zip(rows, keeps, strict=True))
        return [loss for index, loss in enumerate(losses) if is_kept.get(index, True)]

    def _crossed(self, heading: Heading, seeds: list[Seed]) -> Batch:
        given = Points(tuple(heading.parameters), [seed.point for seed in seeds])
        points, seed_of = seeded_points(self._spec, self._step, self._layout.results, given, self._table)
        seeds = [seeds[index] for index in seed_of]
        places = [seed.place for seed in seeds]
        if self._step.axes or self._step.table:
            places = [place + place_text(n) for place, alike in groupby(places) for n, _ in enumerate(alike)]
        return Batch(points, places, seeds, heading)


def _source_of(spec: Spec, step: Step) -> EachRow:
    if step.group_by:
        from roost.plan.rows.groups import Groups

        return Groups(spec, step)
    if len(step.for_each) > 1:
        from roost.plan.rows.joins import Join

        return Join(spec, step)
    return EachRow(spec, step)


def _row_entries(freezer: Freezer, parent: str, result: Result, target: str) -> list[Entry]:
    """The files that one of a parent's results puts in `target`, a folder of the task's."""
    source = f"{freezer.results}/{parent}/{result.get('folder') or ''}".rstrip("/")
    outputs = [entry for name in top_level(result) for entry in freezer.tree(f"{source}/{name}", f"{target}/{name}")]
    return outputs + freezer.kept(entries_of(result, target), source, target)
