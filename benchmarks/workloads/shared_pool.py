"""On a pool that others use too, beside one plain job for each task: getting cores, and giving them back."""

import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.contenders import roost
from benchmarks.contest import ROOST, Contest, Sizes, at_most, within
from benchmarks.places import Place, Sample, expect, pool_of
from benchmarks.workloads import STANDARD_SITE

Way = Callable[[Place, int, str], Sample]  # runs a command for each i from 1 to a count

_STARTED, _CLAIMED = "seconds until all run", "core time claimed / used"
_JOB = "should_transfer_files = yes\nrequest_memory = 128MB\nrequest_disk = 4MB\n"
_WIDE = 8
_CYCLE_DELAY = 20  # the least seconds between two negotiations


def contests(size: Sizes) -> Iterator[Contest]:
    ways: dict[str, Way] = {ROOST: _roost, "plain-jobs": _plain_jobs}
    slots = size(12, 3)
    config = f"SLOT_TYPE_1 = cpus=16\nSLOT_TYPE_1_PARTITIONABLE = true\nNUM_SLOTS_TYPE_1 = {slots}"
    site = {**STANDARD_SITE, "hosts": 1, "cpus": 16 * slots, "config": config, "stock": not size.quick}
    contenders = {name: partial(_busy, way, slots) for name, way in ways.items()}
    title = f"{slots} slots with one core free each, and as many tasks that must all run at once"
    yield Contest("busy", title, contenders, [at_most(_CYCLE_DELAY, _STARTED)], site=site)

    count, short, long = size(48, 20), size(8, 1), size(90, 6)
    ways["roost-wide"] = partial(_roost, tasks_per_runner=_WIDE)
    contenders = {name: partial(_tail, way, count, short, long) for name, way in ways.items()}
    title = f"2 hosts of {_WIDE} cores; {count - 2} tasks of {short} s, and two of {long} s that start early"
    site = {**STANDARD_SITE, "hosts": 2, "cpus": _WIDE}
    yield Contest("tail", title, contenders, [at_most(1.3, _CLAIMED), within(1.2 * long)], site=site)


def _roost(place: Place, count: int, command: str, **keys: int) -> Sample:
    sample = roost.run(place, roost.step(count=count, run=command, **keys))
    expect(len(roost.rows(place)) == count, "rows are missing")
    return sample


def _plain_jobs(place: Place, count: int, command: str) -> Sample:
    place.write("task.sh", f"#!/bin/bash\ni=$(($1 + 1))\n{command}\n", executable=True)
    place.write("task.sub", f"executable = task.sh\narguments = $(Process)\nlog = log\n{_JOB}queue {count}\n")
    sample = place.time("sh", "-c", "condor_submit task.sub && condor_wait log")
    expect(place.read("log").count("(return value 0)") == count, "some jobs failed")
    return sample


def _busy(way: Way, slots: int, place: Place) -> Sample:
    pool = pool_of(place)
    hog = f"executable = /bin/sleep\narguments = 900\nrequest_cpus = 15\n{_JOB}queue {slots}\n"
    pool.run(["condor_submit", "-"], user="bob", input=hog, check=True)
    _wait_until(lambda: [job["JobStatus"] for job in pool.queue()] == [2] * slots, "the other user's jobs never ran")
    time.sleep(_CYCLE_DELAY if pool.site.stock else 2)  # so that no contender pays for their negotiation
    meet = f'touch {pool.shared}/"$i"; until [ "$(ls {pool.shared} | wc -l)" = {slots} ]; do sleep 1; done'
    sample = way(place, slots, meet)
    last_start = max(path.stat().st_mtime for path in pool.shared.iterdir())
    sample.figures = {_STARTED: last_start - (time.time() - time.monotonic() + sample.started)}
    return sample


def _tail(way: Way, count: int, short: int, long: int, place: Place) -> Sample:
    pool = pool_of(place)
    began = int(time.time())
    sample = way(place, count, f'case "$i" in 1 | {_WIDE + 1}) sleep {long} ;; *) sleep {short} ;; esac')
    _wait_until(lambda: not pool.queue(), "jobs stayed in the queue")
    ours = f"JobUniverse == 5 && QDate >= {began} && RemoteWallClockTime > 0"
    claims = pool.run(["condor_history", "-constraint", ours, "-af", "RemoteWallClockTime * RequestCpus"], check=True)
    sample.figures = {_CLAIMED: sum(map(float, claims.stdout.split())) / ((count - 2) * short + 2 * long)}
    return sample


def _wait_until(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        expect(time.monotonic() < deadline, complaint)
        time.sleep(1)
