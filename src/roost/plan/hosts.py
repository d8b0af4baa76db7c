"""The points that `dataset` and `each_host` give a step, before its own sweep; and which host a name means."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from roost.common.hosts import aliases, this_host
from roost.common.ordering import natural_key
from roost.common.values import point_of, values_in
from roost.errors import RoostError, StepFailed
from roost.humanize import listed
from roost.spec.model import Spec, Step
from roost.spec.points.sweep import Points
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.ledger import Ledger

if TYPE_CHECKING:
    from roost.store.catalog import DataFile


class HostPoints(NamedTuple):
    points: Points
    labels: tuple[str, ...]  # the names that tell seeds apart
    files: dict[str, list[DataFile]]  # dataset, by the labels' point

    def key(self, point: str) -> str:
        """Which seed a task's point came from."""
        values = values_in(point)
        return point_of({name: values[name] for name in self.labels if name in values})


def host_points(hosts: Collection[str]) -> HostPoints:
    if not hosts:
        raise StepFailed("each_host found no host that matches the step.")
    return HostPoints(Points(("host",), [f"host=s{host}" for host in sorted(hosts, key=natural_key)]), ("host",), {})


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


def file_points(spec: Spec, step: Step, layout: Layout) -> HostPoints:
    files = dataset_files(spec, step)
    label = "first_file" if step.files_per_task else "file"
    groups = [[file] for file in files]
    if step.files_per_task:
        groups = _groups(files, step.files_per_task, replay(layout.step(step.name).journal))
    by_point = {f"{label}=s{group[0].name}": group for group in groups}
    return HostPoints(Points((label,), list(by_point)), (label,), by_point)


def _groups(files: list[DataFile], size: int, ledger: Ledger) -> list[list[DataFile]]:
    """Files that have the same holders. Earlier groups stay as they were, so that only new files are run."""
    free = {file.name: file for file in files}
    groups = []
    earlier_size, earlier = ledger.notes.get("groups", (size, ()))
    if earlier_size != size:
        earlier = ()
    for names in earlier:
        group = [free[name] for name in names if name in free]
        if len(group) == len(names) and set.intersection(*(set(file.replicas) for file in group)):
            groups.append([free.pop(name) for name in names])
    by_holders = defaultdict(list)
    for file in free.values():
        by_holders[frozenset(file.replicas)].append(file)
    groups += [alike[start : start + size] for alike in by_holders.values() for start in range(0, len(alike), size)]
    return sorted(groups, key=lambda group: natural_key(group[0].name))


def full_name(name: str, known: Collection[str]) -> str:
    """A name that matches no known host stays as it is: that host may yet appear."""
    name = name.lower()
    if name == "localhost" and this_host() in known:
        return this_host()
    matches = [name] if name in known else [host for host in known if name in aliases(host)]
    if len(matches) > 1:
        raise RoostError(f"The host name {name!r} could mean {listed(matches)}. Write it in full.")
    return matches[0] if matches else name
