"""roost alone, on every kind of large input: to find what is slow, or grows faster than its input."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.contest import ROOST, Contest, Sizes, Target, at_most, within
from benchmarks.places import Place, Sample
from benchmarks.wide import features, files, finished, idle
from benchmarks.workloads import STANDARD_SITE


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    run: Callable[[int, Place], Sample]
    full: int
    quick: int
    on_pool: int = 0  # its size as wide.pool.NAME, if it also runs there
    targets: Sequence[Target] = ()


CASES = [
    Case("million", "{:,} Python calls", finished.first_run, 1_000_000, 2000),
    Case("rerun", "nothing to do, at {:,} tasks", finished.rerun, 1_000_000, 2000),
    Case("status", "status of {:,} tasks", finished.status, 1_000_000, 2000, targets=[within(1)]),
    Case("results", "{:,} results as CSV", finished.results_csv, 1_000_000, 2000),
    Case("results-all", "{:,} results as JSON, with --all", finished.results_json, 1_000_000, 2000),
    Case("report", "a report on {:,} tasks", finished.report, 1_000_000, 2000),
    Case("api-results", "status and {:,} rows through Python", finished.api_results, 1_000_000, 2000),
    Case("api-run", "{:,} calls through Python", features.api_run, 100_000, 200, on_pool=100_000),
    Case("table", "a table of {:,} rows, a call each", features.table, 1_000_000, 2000),
    Case("for-each", "{:,} tasks that each read an earlier task's output", features.for_each, 5000, 50, on_pool=2000),
    Case("best", "the best of {:,} tasks with 100 kB of output each", features.best, 5000, 50, on_pool=5000),
    Case("rounds", "{:,} rounds of one task", features.rounds, 1000, 10, on_pool=100),
    Case("turnstile", "{:,} tasks, one at a time through a turnstile", features.turnstile, 1000, 10, on_pool=200),
    Case("steps", "a chain of {:,} steps", features.chained_steps, 200, 5, on_pool=5),
    Case("side-by-side", "{:,} independent steps", features.independent_steps, 200, 5, on_pool=20),
    Case("varied", "{:,} tasks whose lengths vary a hundredfold", features.varied, 400, 40, on_pool=1200),
    Case("growing", "{:,} tasks that grow along the sweep", features.growing, 400, 40, on_pool=1200),
    Case("merge", "a merge of {:,} files", files.merge, 50_000, 100),
    Case("inputs", "{:,} small inputs, one for each task", files.input_each, 10_000, 100, on_pool=10_000),
    Case("folder", "a folder of {:,} small inputs for each of 20 tasks", files.folder, 10_000, 100, on_pool=10_000),
    Case("big-input", "one input of {:,} MB for each of 6 tasks", files.big_input, 5000, 20, on_pool=500),
    Case("outputs", "{:,} tasks with 10 small outputs each", files.outputs, 2000, 20, on_pool=2000),
    Case("catalog", "import and list a catalogue of {:,} files", files.catalog, 1_000_000, 2000),
    Case(
        "idle",
        "{} s of waiting for sleeping tasks",
        idle.measure,
        10,
        2,
        on_pool=10,
        targets=[at_most(1, idle.BUSIEST)],
    ),
]


def contests(size: Sizes) -> Iterator[Contest]:
    variants = [("local", case, case.full, None) for case in CASES]
    for where, case, full, site in [*variants, *(("pool", case, case.on_pool, STANDARD_SITE) for case in CASES)]:
        if full:
            count = size(full, case.quick)
            contenders = {ROOST: partial(case.run, count)}
            yield Contest(f"wide.{where}.{case.name}", case.title.format(count), contenders, case.targets, site=site)
