"""On a pool with slow links: one large input that every host needs."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.contenders import dagman, libraries, roost
from benchmarks.contest import ROOST, Contest, Sizes, at_most, speedup, within
from benchmarks.places import FROM_AP, MIB, ON_NETWORK, Place, Sample, expect, pool_of
from benchmarks.sweep import Sweep
from benchmarks.workloads import STANDARD_SITE

_INPUT = "shared.bin"
_CHECKSUM = f"cksum <{_INPUT} | cut -d' ' -f1"
_COPIES = "copies from the access point"
_MOVED = "copies on the network"


def contests(size: Sizes) -> Iterator[Contest]:
    length, hosts = size(100, 5) * 10**6, 2 if size.quick else 8
    ways: dict[str, Callable[[Sweep, Place], Sample]] = {
        ROOST: _on_each_host,
        "dask-jobqueue": libraries.dask,
        "taskvine": libraries.taskvine,
        "dagman": _on_each_core,
        "dagman-common-files": partial(_on_each_core, common_files=True),
    }
    contenders = {name: partial(_broadcast, way, length) for name, way in ways.items()}
    title = f"{length // 10**6} MB to {hosts} hosts; the clocks of dask and taskvine start once their workers are up"
    targets = [within(15), speedup(2, "dask-jobqueue"), at_most(1.5, _COPIES)]
    yield Contest("broadcast.peers", title, contenders, targets, site=_site(hosts))

    title = f"{length // 10**6} MB to {hosts} hosts again, with a warm cache_dir"
    warm = {ROOST: partial(_broadcast, _second_run, length)}
    yield Contest("broadcast.warm", title, warm, [at_most(0.05, _MOVED)], site=_site(hosts))

    for hosts in (2, 4) if size.quick else (2, 4, 8, 16):
        title = f"{length // 10**6} MB to {hosts} hosts"
        yield Contest(f"broadcast.scaling.{hosts}", title, {ROOST: contenders[ROOST]}, site=_site(hosts))


def _site(hosts: int) -> dict[str, Any]:
    return STANDARD_SITE | {"hosts": hosts, "rate": "200mbit", "suite": "testing"}  # common files need HTCondor 25


def _broadcast(way: Callable[[Sweep, Place], Sample], length: int, place: Place) -> Sample:
    pool = pool_of(place)
    (place.folder / _INPUT).write_bytes(os.urandom(length))
    (place.folder / _INPUT).chmod(0o644)
    checksum = int(place.time("sh", "-c", _CHECKSUM).stdout)
    before = pool.traffic()
    sample = way(Sweep(len(pool.hosts), [_CHECKSUM], lambda _: checksum, inputs=[_INPUT]), place)
    after = pool.traffic()
    missed = [host for host in pool.hosts if after[host]["received"] - before[host]["received"] < length]
    expect(not missed, f"the input never reached {', '.join(missed)}")
    copies = {_COPIES: sample.figures[FROM_AP] * MIB / length, _MOVED: sample.figures[ON_NETWORK] * MIB / length}
    return replace(sample, figures=copies)


def _on_each_host(sweep: Sweep, place: Place, folder: str = "first", **keys: Any) -> Sample:
    """With a plain sweep, the first host to get the input could do all the tasks, and nothing would be broadcast."""
    experiment = roost.step(each_host=True, inputs=sweep.inputs, run=sweep.stages, columns=["value"], **keys)
    sample = roost.run(place, experiment, "--dir", folder)
    sweep.check(row["value"] for row in roost.rows(place, folder=folder))
    return sample


def _second_run(sweep: Sweep, place: Place) -> Sample:
    _on_each_host(sweep, place, cache_dir="/scratch")
    return _on_each_host(sweep, place, "second", cache_dir="/scratch")


def _on_each_core(sweep: Sweep, place: Place, common_files: bool = False) -> Sample:
    jobs = replace(sweep, count=sweep.count * pool_of(place).site.cpus)
    return dagman.bunches(jobs, place, common_files=common_files)
