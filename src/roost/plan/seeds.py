"""The points that `for_each`, `dataset` and `each_host` give a step, before its own sweep is crossed in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from roost.common.ordering import natural_key
from roost.common.values import point_of, values_in
from roost.errors import RoostError, StepFailed
from roost.spec.model import Spec, Step
from roost.spec.names import inherited_problem
from roost.spec.sweep import Points
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.ledger import Ledger
from roost.store.outputs import top_level
from roost.store.tables import table_of, winners

if TYPE_CHECKING:
    from roost.store.catalog import DataFile


class Seeds(NamedTuple):
    points: Points
    labels: tuple[str, ...]  # the names that tell seeds apart
    folders: dict[str, tuple[str, list[str]]]  # for_each, by the labels' point: the row's folder and outputs
    files: dict[str, list[DataFile]]  # dataset, by the labels' point

    def key(self, point: str) -> str:
        """Which seed a task's point came from."""
        values = values_in(point)
        return point_of({name: values[name] for name in self.labels if name in values})


def row_seeds(spec: Spec, step: Step, layout: Layout) -> Seeds:
    assert step.for_each
    earlier = spec.steps[step.for_each.step]
    ledger = replay(layout.step(earlier.name).journal)
    rows = winners(ledger, earlier.best) if step.for_each.winners_only and earlier.best else list(ledger.successes())
    table = table_of(ledger, rows)
    for problem in filter(None, map(inherited_problem, table.names)):
        raise spec.error(step, "for_each", f"the columns of {earlier.name} become parameters here, and {problem}")
    seeds = Seeds(Points(tuple(table.names), list(map(point_of, table.rows))), tuple(ledger.labels), {}, {})
    for point, (_, result) in zip(seeds.points.points, rows, strict=True):
        if result.get("outputs"):
            seeds.folders[seeds.key(point)] = (result.get("folder"), top_level(result))
    return seeds


def host_seeds(hosts: Collection[str]) -> Seeds:
    if not hosts:
        raise StepFailed("each_host found no host that matches the step.")
    return Seeds(Points(("host",), [f"host=s{host}" for host in sorted(hosts, key=natural_key)]), ("host",), {}, {})


def dataset_files(spec: Spec, step: Step) -> list[DataFile]:
    from roost.store.catalog import Catalog, DataFile, default_path

    def read() -> list[DataFile]:
        assert step.dataset
        try:
            with Catalog(spec.catalog or default_path()) as catalog:
                return catalog.files(step.dataset)
        except RoostError as error:
            raise spec.error(step, "dataset", str(error)) from None

    return list(map(DataFile._make, spec.snapshot.remember(f"dataset {step.dataset}", read)))


def file_seeds(spec: Spec, step: Step, layout: Layout) -> Seeds:
    files = dataset_files(spec, step)
    label = "first_file" if step.files_per_task else "file"
    groups = [[file] for file in files]
    if step.files_per_task:
        groups = _groups(files, step.files_per_task, replay(layout.step(step.name).journal))
    by_point = {f"{label}=s{group[0].name}": group for group in groups}
    return Seeds(Points((label,), list(by_point)), (label,), {}, by_point)


def _groups(files: list[DataFile], size: int, ledger: Ledger) -> list[list[DataFile]]:
    """Files that have the same holders. Earlier groups stay as they were, so that only new files are run."""
    free = {file.name: file for file in files}
    groups = []
    earlier_size, earlier = ledger.notes.get("groups", (size, ()))
    for names in earlier if earlier_size == size else ():
        group = [free[name] for name in names if name in free]
        if len(group) == len(names) and set.intersection(*(set(file.replicas) for file in group)):
            groups.append([free.pop(name) for name in names])
    by_holders = defaultdict(list)
    for file in free.values():
        by_holders[frozenset(file.replicas)].append(file)
    groups += [alike[start : start + size] for alike in by_holders.values() for start in range(0, len(alike), size)]
    return sorted(groups, key=lambda group: natural_key(group[0].name))
