"""The steps as nodes and arrows, from a file or from a run's status."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from roost.errors import RoostError
from roost.humanize import counted
from roost.view.summary import Status, StepStatus

if TYPE_CHECKING:
    from roost.plan.run import Run
    from roost.spec.model import Step


class Node(NamedTuple):
    """In a list, each comes after those that it waits for."""

    name: str
    after: list[str]
    detail: str
    state: str = ""
    is_experiment: bool = False


def planned(run: Run) -> list[Node]:
    return _threaded(_planned(run, ""))


def as_run(status: Status) -> list[Node]:
    return _threaded(
        Node(step.name, step.after, _progress(step), step.state, step.kind == "experiment") for step in status.steps
    )


def _planned(run: Run, prefix: str) -> Iterator[Node]:
    for step in run.steps:
        after = [prefix + name for name in step.after]
        yield Node(prefix + step.name, after, _work(run, step), is_experiment=bool(step.experiment))
        if step.experiment and not step.skip:
            file = Path(*run.spec.locate(step.experiment, run.layout.results))
            if os.path.isfile(file):
                yield from _planned(run.nest(step), f"{prefix}{step.name}/")


def _work(run: Run, step: Step) -> str:
    from roost.spec.points.sweep import sweep_points

    if step.skip:
        return "skipped"
    if step.experiment or step.dag:
        return f"runs {step.experiment or step.dag}"
    if step.rounds:
        return f"up to {counted(step.rounds.max, 'round')}"
    if step.group_by:
        return f"each group of {step.parents[0]} by {', '.join(step.group_by)}"
    if len(step.for_each) > 1:
        return f"each pair of {' and '.join(step.parents)}"
    if step.for_each:
        return f"each {'winner' if step.for_each[0].winners_only else 'row'} of {step.parents[0]}"
    if step.dataset or step.each_host:
        return f"files of {step.dataset}" if step.dataset else "on each host"
    try:
        tasks = counted(len(sweep_points(run.spec, step, run.layout.results).points), "task")
    except RoostError:
        if not step.reads:
            raise
        tasks = "tasks not known yet"
    return f"{tasks} on {step.on}" if step.on else tasks


def _progress(step: StepStatus) -> str:
    if step.total is None:
        return step.state
    if step.failed:
        return f"{step.failed:,} of {step.total:,} failed"
    if step.done in (0, step.total):
        return f"{step.state}, {counted(step.total, 'task')}"
    return f"{step.state}, {step.done:,}/{step.total:,}"


def _threaded(nodes: Iterable[Node]) -> list[Node]:
    """A nested experiment's first steps follow its own node, and what waits for it follows its last steps."""
    threaded: dict[str, Node] = {}
    inside: defaultdict[str, list[Node]] = defaultdict(list)  # each experiment's steps, at any depth
    last_of = cache(lambda name: _last_among(inside[name]) or [name])
    for node in nodes:
        after = [last for name in node.after if name in threaded for last in last_of(name)]
        outer = node.name.rpartition("/")[0]
        threaded[node.name] = node._replace(after=list(dict.fromkeys(after)) or ([outer] if outer in threaded else []))
        while outer:
            inside[outer].append(threaded[node.name])
            outer = outer.rpartition("/")[0]
    return list(threaded.values())


def _last_among(nodes: list[Node]) -> list[str]:
    awaited = {each for node in nodes for each in node.after}
    return [node.name for node in nodes if node.name not in awaited]
