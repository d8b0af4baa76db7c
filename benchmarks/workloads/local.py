"""On one machine: the cost of starting, of each command, of each Python call, and of planning."""

from collections.abc import Iterator
from functools import partial

from benchmarks.contenders import commands, libraries, roost, snakemake
from benchmarks.contest import ROOST, Contender, Contest, Sizes, at_most, speedup, within
from benchmarks.places import PEAK
from benchmarks.sweep import Sweep

_PEERS = {
    "dask": libraries.dask,
    "hyperqueue": libraries.hyperqueue,
    "taskvine": libraries.taskvine,
    "parallel": commands.parallel,
    "snakemake": snakemake.local,
}


def contests(size: Sizes) -> Iterator[Contest]:
    yield Contest("start", "one task, from a cold start", _everyone(Sweep(1)), [speedup(1, "parallel")])

    count = size(10_000, 200)
    targets = [speedup(0.9, "xargs"), speedup(2, *_PEERS)]
    yield Contest("spawn.echo", f"{count:,} x /bin/echo, output kept", _everyone(Sweep(count)), targets, count)

    sweep = Sweep(count, ['/bin/echo "$i" 2>/dev/null | /bin/cat'])
    contenders = {ROOST: partial(roost.shell, sweep), "xargs": partial(commands.xargs, sweep)}
    yield Contest("spawn.pipes", f"{count:,} x a pipe and a redirection", contenders, [speedup(1, "xargs")], count)

    count = size(50_000, 500)
    sweep = Sweep(count, stages=(), answer=lambda i: -i)
    contenders = {
        ROOST: partial(roost.call, sweep),
        "dask": partial(libraries.dask, sweep),
        "process-pool": partial(libraries.processes, sweep),
    }
    yield Contest("call", f"{count:,} trivial Python calls, reused", contenders, [speedup(30, "dask")], count)

    count = size(10_000, 200)
    sweep = Sweep(count, stages=(), answer=lambda i: -i)
    contenders = {ROOST: partial(roost.call, sweep, reuse=False), "dask": partial(libraries.dask, sweep)}
    yield Contest("call.fresh", f"{count:,} trivial Python calls, each fresh", contenders, [speedup(1, "dask")], count)

    sweep = _three_stages(size(10_000, 200))
    contenders = {ROOST: partial(roost.plan, sweep), "snakemake": partial(snakemake.plan, sweep)}
    yield Contest("plan.peers", f"plan {sweep.count:,} points x 3 stages", contenders, [speedup(50, "snakemake")])

    sweep = _three_stages(size(1_000_000, 10_000))
    contenders = {ROOST: partial(roost.plan, sweep)}
    yield Contest(
        "plan.million", f"plan {sweep.count:,} points x 3 stages", contenders, [within(10), at_most(500, PEAK)]
    )


def _everyone(sweep: Sweep) -> dict[str, Contender]:
    ways = {ROOST: roost.shell, "xargs": commands.xargs, **_PEERS}
    return {name: partial(way, sweep) for name, way in ways.items()}


def _three_stages(count: int) -> Sweep:
    return Sweep(count, ['echo "$i" >a', "cp a b", "cat b"], handed_on=["a", "b"])
