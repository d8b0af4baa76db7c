"""roost alone, on every kind of large input: to find what is slow, or grows faster than its input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.contest import ROOST, Contest, Sizes, Target, at_most
from benchmarks.places import Place, Sample
from benchmarks.sweep import Sweep
from benchmarks.wide import features, files, idle, million, python, reruns, streams
from benchmarks.workloads import STANDARD_SITE, software


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    run: Callable[[int, Place], Sample]
    full: int
    quick: int
    on_pool: int | None = None  # its size there, if that differs
    targets: Sequence[Target] = ()


def _in_container(count: int, place: Place) -> Sample:
    return software.in_container(Sweep(count), place)


CASES = [
    Case("million", "{:,} Python calls", million.measure, 1_000_000, 2000, targets=[at_most(1, million.STATUS)]),
    Case("stream", "{:,} rows through three streamed steps", streams.stream, 1_000_000, 2000),
    Case("join", "a join of two steps of {:,} rows", streams.join, 1_000_000, 2000),
    Case("groups", "{:,} rows in groups of ten", streams.groups, 1_000_000, 2000),
    Case("table", "a table of {:,} rows, a call each", features.table, 1_000_000, 2000),
    Case("for-each", "{:,} tasks that each read an earlier task's output", features.for_each, 5000, 50),
    Case("best", "the best of {:,} tasks with 100 kB of output each", features.best, 5000, 50),
    Case("rounds", "{:,} rounds of one task", features.rounds, 1000, 10),
    Case("turnstile", "{:,} tasks, one at a time through a turnstile", features.turnstile, 1000, 10),
    Case("steps", "a chain of {:,} steps", features.chained_steps, 200, 5, on_pool=10),
    Case("side-by-side", "{:,} independent steps", features.independent_steps, 200, 5),
    Case("varied", "{:,} tasks whose lengths vary a hundredfold", features.varied, 400, 40, on_pool=1200),
    Case("growing", "{:,} tasks that grow along the sweep", features.growing, 400, 40, on_pool=1200),
    Case("merge", "a merge of {:,} files", files.merge, 50_000, 100),
    Case("inputs", "{:,} small inputs, one for each task", files.input_each, 10_000, 100),
    Case("folder", "a folder of {:,} small inputs for each of 20 tasks", files.folder, 10_000, 100),
    Case("big-input", "one input of {:,} MB for each of 6 tasks", files.big_input, 5000, 20),
    Case("outputs", "{:,} tasks with 10 small outputs each", files.outputs, 2000, 20),
    Case("pandas", "{:,} fresh calls with pandas loaded", python.with_pandas, 1000, 20),
    Case("map", "roost.map over {:,} values of 10 MB, in and out", python.large_values, 50, 2, on_pool=20),
    Case("undo", "{:,} edits of 2,000 calls, and then the first version", reruns.undone_edits, 100, 2, on_pool=3),
    Case("history", "the history of {:,} tasks that were each retried", reruns.history, 5000, 20),
    Case("workbook", "a workbook of {:,} rows, a call each", features.workbook, 100_000, 200),
    Case("labelled", "{:,} tasks with labelled and matched columns", features.labelled, 3000, 20),
    Case("most-steps", "{:,} independent steps", features.independent_steps, 10_000, 5, on_pool=1000),
    Case("environment", "{:,} fresh calls in a conda environment", software.calls_in_software, 1000, 20),
    Case("image", "{:,} x /bin/echo in an Apptainer image", _in_container, 5000, 20),
    Case("idle", "{} s of waiting for sleeping tasks", idle.measure, 10, 2, targets=[at_most(1, idle.BUSIEST)]),
]


def _through_api(case: Case, count: int, place: Place) -> Sample:
    place.uses_api = True
    return case.run(count, place)


def contests(size: Sizes) -> Iterator[Contest]:
    for where, site in ("local", None), ("pool", STANDARD_SITE | {"apptainer": True}):
        for case in CASES:
            count = size(case.on_pool if site and case.on_pool else case.full, case.quick)
            contenders = {ROOST: partial(case.run, count)}
            if case.run is not python.large_values:  # which has no command
                contenders["roost-api"] = partial(_through_api, case, count)
            yield Contest(f"wide.{where}.{case.name}", case.title.format(count), contenders, case.targets, site=site)
    count = size(1_000_000, 2000)
    title = f"import and list a catalogue of {count:,} files"
    yield Contest("wide.local.catalog", title, {ROOST: partial(files.catalog, count)})
