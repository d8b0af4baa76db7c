"""On the pool: many short tasks, hosts of uneven speed, and stages with large files between them."""

from collections.abc import Iterator
from functools import partial

from benchmarks.contenders import dagman, libraries, roost, snakemake
from benchmarks.contest import ROOST, Contender, Contest, Sizes, at_most, speedup
from benchmarks.places import MIB, THROUGH_AP, Place, Sample, pool_of
from benchmarks.sweep import Sweep
from benchmarks.workloads import SLOTS, STANDARD_SITE
from testpool.system import write_public

_PAUSES = (0.2, 0.6, 2)  # seconds a task, on each host


def contests(size: Sizes) -> Iterator[Contest]:
    yield from _short(size)
    yield _uneven(size(300, 24))
    yield _chain(size(24, 6), size(50, 5) * MIB)


def _roost_and_dask(sweep: Sweep) -> dict[str, Contender]:
    return {ROOST: partial(roost.shell, sweep), "dask-jobqueue": partial(libraries.dask, sweep)}


def _short(size: Sizes) -> Iterator[Contest]:
    sweep = Sweep(size(1000, 24))
    contenders = _roost_and_dask(sweep) | {
        "dagman": partial(dagman.bunches, sweep),
        "snakemake-htcondor": partial(snakemake.on_htcondor, sweep, groups=SLOTS),
    }
    title = f"{sweep.count:,} echo tasks; dagman runs a job each"
    yield Contest("short.1000", title, contenders, [speedup(20, "dagman")], sweep.count, STANDARD_SITE)
    for full, factor in ((10_000, 1.4), (50_000, 2)):
        sweep = Sweep(size(full, full // 100))
        title, targets = f"{sweep.count:,} echo tasks", [speedup(factor, "dask-jobqueue")]
        yield Contest(f"short.{full}", title, _roost_and_dask(sweep), targets, sweep.count, STANDARD_SITE)


def _uneven(count: int) -> Contest:
    sweep = Sweep(count, ['read -r pause </data/pause && sleep "$pause" && echo "$i"'])
    ways = _roost_and_dask(sweep) | {
        "dagman-bunches": partial(dagman.bunches, sweep, jobs=12),
        "snakemake-htcondor": partial(snakemake.on_htcondor, sweep, groups=12),
    }
    ideal = count / sum(SLOTS / len(_PAUSES) / pause for pause in _PAUSES)
    title = f"{count} tasks that sleep 0.2, 0.6 or 2 s by host, ideally {ideal:.1f} s; dagman has 12 fixed bunches"
    contenders = {name: partial(_on_uneven_hosts, way) for name, way in ways.items()}
    targets = [speedup(2, "dagman-bunches"), speedup(1, "dask-jobqueue")]
    return Contest("uneven", title, contenders, targets, site=STANDARD_SITE)


def _on_uneven_hosts(contender: Contender, place: Place) -> Sample:
    pool = pool_of(place)
    for host, pause in zip(pool.hosts, _PAUSES, strict=True):
        write_public(pool.disk(host) / "data/pause", f"{pause}\n")
    return contender(place)


def _chain(count: int, length: int) -> Contest:
    stages = [f"head -c $(({length} + i)) /dev/zero >a.bin", "cat <a.bin >b.bin", "cksum <b.bin | cut -d' ' -f2"]
    sweep = Sweep(count, stages, answer=lambda i: length + i, handed_on=["a.bin", "b.bin"])
    contenders = _roost_and_dask(sweep) | {
        "dagman": partial(dagman.node_per_stage, sweep),
        "dagman-bunches": partial(dagman.bunches, sweep, jobs=SLOTS),
        "snakemake-htcondor": partial(snakemake.on_htcondor, sweep, groups=SLOTS),
    }
    title = f"{count} x 3 stages with {length // MIB} MiB between; dagman has a node a stage, other peers are fused"
    return Contest("chain", title, contenders, [speedup(8, "dagman"), at_most(5, THROUGH_AP)], site=STANDARD_SITE)
