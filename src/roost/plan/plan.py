"""A step's tasks, each with a signature of everything that can change its result."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Protocol

from roost.common.held import is_held
from roost.common.manifest import Entry, blobs_in
from roost.common.urls import shown
from roost.common.values import expand, names_used, texts_in
from roost.plan.definition import definition_of, secrets_of
from roost.plan.inputs import mentions
from roost.plan.inputs.freezer import Freezer, entries_digest
from roost.plan.inputs.step_software import StepSoftware
from roost.plan.per_task import Needs, check_keys, needs_of
from roost.plan.rows.news import Delivery
from roost.spec.model import Spec, Step
from roost.spec.points.sweep import Points, check_size, sweep_points
from roost.store.blobs import Store
from roost.store.layout import Layout
from roost.store.ledger import Ledger
from roost.store.records import Tasks
from roost.store.signatures import digest_of, suffix_for

if TYPE_CHECKING:
    from roost.plan.hosts import HostPoints
    from roost.plan.rows.sources import Members, Seed
    from roost.plan.rows.tasks import Batch, RowTasks
    from roost.store.catalog import DataFile


class RunFacts(Protocol):
    """What a plan needs of its run."""

    spec: Spec
    layout: Layout
    dry: bool
    picked: Points | None
    stand_ins: dict[str, str]

    def runs_here(self, step: Step) -> bool: ...


def points_come_later(step: Step) -> bool:
    paths = [step.table or "", *(axis.glob or "" for axis in step.axes)]
    return bool(step.for_each) or step.each_host or any(path.startswith("@") for path in paths)


class Plan:
    """The per-task lists are empty where the step has no use for them.

    An `early` plan is made before the steps that this one reads have run. It checks and freezes what can be known
    by then, and has no points if they depend on those steps.

    A `for_each` step has the tasks that its first `delivery` gives, and gains the others through `take`. If they
    include all of the `earlier` points, those come first and in that order, so that each task keeps its number.
    """

    def __init__(
        self,
        run: RunFacts,
        step: Step,
        hosts: Callable[[], Collection[str]],
        early: bool = False,
        delivery: Delivery = Delivery(),  # noqa: B008 (never changed)
        earlier: Sequence[str] = (),
    ) -> None:
        self.spec = run.spec
        self.step = step
        self.names: list[str] = []
        self.labels: list[str] = []
        self.points: list[str] = []
        self.signatures: list[str] = []
        self.places: list[str] = []
        self.swept: list[str] = []  # of a `for_each` step: the parameters that didn't come from a column
        self.round_starts: list[int] = []
        self.input_sets: list[list[Entry]] = []  # what some tasks need besides the common inputs
        self.input_set_of: list[int] = []
        self.members: dict[int, Members] = {}  # of each group, by its input set
        self.homes: list[frozenset[str]] = []  # the hosts that can run each task
        self.needs: list[Needs] = []
        self.files: list[list[DataFile]] = []
        self.secrets = secrets_of(run.spec, step)
        self.freezer = Freezer(run.spec, step, run.layout.results, Store(run.layout, step.name, run.dry))
        self.software = StepSoftware(run.spec, step, self.freezer.store, run.runs_here(step))
        self.freezer.stand_ins = run.stand_ins
        self._hosts = hosts
        self._full_names: dict[str, str] = {}
        self._vars = {name: value[1:] for name, value in run.spec.vars_of(step).items()}
        self._set_numbers: dict[object, int] = {}
        self._by_key: dict[tuple[str, ...], str] = {}
        self._set_digests: list[str] = []
        self._suffix = ""
        self._has_sets = bool(step.group_by) or any(run.spec.steps[name].makes_files for name in step.parents)
        templates = [template for template in step.inputs if not (early and template.startswith("@"))]
        shared = [template for template in templates if all(name in self._vars for name in names_used(template))]
        common = {template: self.freezer.entries(template, self._vars) for template in shared}
        self.merge_files = mentions.merge_files(self.freezer)
        self.proposer_files = mentions.proposer_files(self.freezer, self._vars)
        self.proposer_code = mentions.proposer_code(run.spec, step, run.layout.results)
        self.freezer.store.flush()
        self.inputs = self.freezer.combined(list(common.values()), {})
        self._common = {entry.path: entry for entry in self.inputs}
        self.held_inputs = list(filter(is_held, self.inputs))  # they come with each task, as they may be lost
        self._own_inputs = [template for template in templates if template not in common]
        parts = definition_of(run.spec, step) | self.software.definition
        self.digest = digest_of(entries_digest(self.inputs), parts)
        self.definition = parts | {
            f"input {shown(template)}": entries_digest(each) for template, each in common.items()
        }
        self.inputs = [entry for entry in self.inputs if not is_held(entry)]
        self.seeds: HostPoints | None = None
        self.has_points = not (early and points_come_later(step))
        self.rows: RowTasks | None = None
        self.batch: Batch | None = None  # the last
        if self.has_points and step.for_each:
            self._start_from_rows(run, delivery, earlier)
        elif self.has_points:
            self._start_from_sweep(run)

    def add(self, points: Points, is_proposal: bool = False) -> None:
        """Append a round. Its points must be new."""
        if points.points or is_proposal:
            self.round_starts.append(len(self.points))
        self.names = list(dict.fromkeys([*self.names, *points.names]))
        self.labels = list(self.step.key or self.names)
        self._add_tasks(points, [])

    def host_named(self, name: str) -> str:
        """The full name of the host that a name in the file or the catalogue means."""
        if name not in self._full_names:
            from roost.plan.hosts import full_name

            self._full_names[name] = full_name(name, self._hosts())
        return self._full_names[name]

    def take(self, delivery: Delivery) -> None:
        """Append the tasks that more of the parents' rows give."""
        assert self.rows
        self._add_batch(self.rows.next_batch(delivery))
        self.rows.early.take_arrivals(delivery, self.input_sets)

    def _start_from_sweep(self, run: RunFacts) -> None:
        spec, step, rows = self.spec, self.step, None
        if step.dataset or step.each_host:
            from roost.plan.hosts import file_points, host_points

            self.seeds = file_points(spec, step, run.layout) if step.dataset else host_points(self._hosts())
        if step.table and not run.picked:
            from roost.plan.rows.result_tables import result_table

            rows = result_table(spec, step, run.layout)
        seeds = self.seeds.points if self.seeds else None
        self.add(run.picked or sweep_points(spec, step, run.layout.results, seeds, rows))

    def _start_from_rows(self, run: RunFacts, delivery: Delivery, earlier: Sequence[str]) -> None:
        from roost.plan.rows.tasks import RowTasks

        self.rows, self.round_starts = RowTasks(self.freezer, run.layout), [0]
        batch = self.rows.batch_of(run.picked) if run.picked else self.rows.next_batch(delivery)
        self._has_sets |= any(seed.brought for seed in batch.seeds)  # a skipped parent's, say
        self._add_batch(batch.starting_with(earlier))
        self.rows.early.take_arrivals(delivery, self.input_sets)

    def _add_batch(self, batch: Batch) -> None:
        self.batch, heading = batch._replace(seeds=[]), batch.heading
        check_size(self.spec, self.step, [len(self.points) + len(batch.places)])
        own = batch.points.names[len(heading.parameters) :]
        self.names, self.labels = list(batch.points.names), list(self.step.key) or [*heading.labels, *own]
        self.swept = [*heading.swept, *own]
        self.places += batch.places
        self._add_tasks(batch.points, batch.seeds)

    def _add_tasks(self, points: Points, seeds: Sequence[Seed]) -> None:
        if self.step.key:
            check_keys(self.spec, self.step, points.points, self._by_key)
        start = len(self.points)
        self.points += points.points
        if self._own_inputs or self._has_sets:
            self._add_inputs(points, seeds if self._has_sets else [])
        self._add_homes(points.points)
        if self.step.chosen:
            self.needs += needs_of(self.spec, self.step, points.points)
        if self.input_set_of or self.files:
            self.signatures += map(self._sign, range(start, len(self.points)))
        else:
            self.signatures += [self.digest + self._suffix] * len(points.points)

    def fork(self) -> Plan:
        """A copy to which rounds can be added without changing this one."""
        from copy import copy

        fork = copy(self)
        vars(fork).update({name: copy(each) for name, each in vars(self).items() if isinstance(each, list | dict)})
        return fork

    def set_conditions(self, conditions: Sequence[str]) -> None:
        """They are only known once the steps before this one have ended."""
        if (suffix := suffix_for(conditions)) != self._suffix:
            resigned = cache(lambda signature: signature.partition("|")[0] + suffix)
            self.signatures, self._suffix = list(map(resigned, self.signatures)), suffix

    def record(self, start: int = 0) -> Tasks:
        """What the journal keeps of the tasks from `start` on."""
        signatures = self.signatures[start:] if self.input_set_of or self.files else self.digest + self._suffix
        tasks = Tasks(names=self.names, labels=self.labels, points=self.points[start:], signatures=signatures)
        if self.rows:
            tasks["places"] = self.places[start:]
        return tasks

    def position(self, task: int) -> int:
        return int(self.places[task], 16) if self.places else task

    def matches(self, ledger: Ledger) -> bool:
        tasks_of = attrgetter("names", "labels", "round_starts", "points", "signatures", "places")
        return tasks_of(self) == tasks_of(ledger)

    def extends(self, ledger: Ledger) -> bool:
        """Whether it is the ledger's plan with more tasks, as when a steward takes over a stream."""
        known = len(ledger.points)
        if not (self.rows and 0 < known < len(self.points)):
            return False
        mine = (self.points[:known], self.signatures[:known], self.places[:known])
        return mine == (ledger.points, ledger.signatures, ledger.places)

    def merge_source(self, ledger: Ledger) -> str:
        """A digest of all that goes into the merged file."""
        attempts = [result.attempt for _, result in ledger.successes()]
        return digest_of(self.step.merge, entries_digest(self.merge_files), attempts)

    def blobs(self) -> set[str]:
        return {
            blob
            for entries in (self.inputs, self.software.frozen, self.merge_files, self.proposer_files, *self.input_sets)
            for blob in blobs_in(entries)
        }

    def _add_inputs(self, points: Points, seeds: Sequence[Seed]) -> None:
        names = sorted({name for template in self._own_inputs for name in names_used(template)})
        fresh = len(self.input_sets)
        self.freezer.globs.look_again()  # a proposer may have written files for its points
        numbers = {} if seeds else self._set_numbers  # a seed is in one batch only
        for index, point in enumerate(points.points):
            texts = {**self._vars, **texts_in(point)} if names else self._vars
            seed = seeds[index] if seeds else None
            key = (seed.place if seed and seed.brought else None, *map(texts.get, names))
            if key not in numbers:
                numbers[key] = len(self.input_sets)
                groups = [self.freezer.entries(template, texts) for template in self._own_inputs]
                if seed and self.rows:
                    groups.append(self.rows.entries_of(seed))
                if seed and seed.members:
                    self.members[numbers[key]] = seed.members
                self.input_sets.append(self.freezer.combined(groups, self._common))
            self.input_set_of.append(numbers[key])
        self.freezer.store.flush()
        self._set_digests += map(self._set_digest, range(fresh, len(self.input_sets)))

    def _set_digest(self, number: int) -> str:
        digest = entries_digest(self.input_sets[number])
        members = self.members.get(number)
        return digest_of(digest, members.rows) if members else digest  # a call sees types, which results.csv lacks

    def _add_homes(self, points: Sequence[str]) -> None:
        if self.step.dataset and self.seeds:
            holders = cache(lambda hosts: frozenset(map(self.host_named, hosts)))
            groups = [self.seeds.files.get(point) or self.seeds.files[self.seeds.key(point)] for point in points]
            self.files += groups
            self.homes += [frozenset.intersection(*[holders(tuple(f.replicas)) for f in files]) for files in groups]
        elif self.step.each_host or self.step.on not in (None, "submit"):
            template = self.step.on or "$host"
            home = cache(lambda name: frozenset([self.host_named(name)]))
            try:
                self.homes += [home(expand(template, {**self._vars, **texts_in(point)})) for point in points]
            except KeyError as unset:
                raise self.spec.error(self.step, "on", f"${unset.args[0]} is no parameter or var.") from None

    def _sign(self, task: int) -> str:
        inputs = self._set_digests[self.input_set_of[task]] if self.input_set_of else ""
        files = digest_of([(file.name, file.size, file.digest) for file in self.files[task]]) if self.files else ""
        return f"{self.digest}:{inputs}:{files}{self._suffix}"
