"""How much CPU the steward and the runners use while every task sleeps."""

import time

from benchmarks.contenders import roost
from benchmarks.places import CORES, OnPool, Place, Sample, expect
from benchmarks.sweep import Sweep
from benchmarks.workloads import SLOTS
from testpool import Process, wait_for

BUSIEST = "% of a core, busiest process"
_SETTLE = 2  # seconds


def measure(seconds: int, place: Place) -> Sample:
    sleep = f"sleep {seconds + 3 * _SETTLE}"
    sweep = Sweep(SLOTS if isinstance(place, OnPool) else CORES)
    place.write(roost.FILE, roost.step(count=sweep.count, run=f'{sleep}; echo "$i"', columns=["value"]))
    run = place.start(*roost.running(place))

    def snapshot() -> dict[int, tuple[str, Process]]:
        return {process.pid: (host, process) for host, found in place.processes(run).items() for process in found}

    def asleep() -> bool:
        return run.poll() is not None or any(process.command == sleep for _, process in snapshot().values())

    wait_for(asleep, "a task to start", place.timeout, interval=0.25)
    if run.returncode is not None:
        place.finish(run)
    expect(run.returncode is None, "no task was seen to sleep")
    time.sleep(_SETTLE)
    before = snapshot()
    time.sleep(seconds)
    after = snapshot()
    sample = place.finish(run)
    roost.check_rows(sweep, roost.rows(place))

    sample.figures = {BUSIEST: 0}
    for pid in sorted(before.keys() & after.keys()):
        host, process = after[pid]
        if not process.command.startswith("condor_"):
            share = 100 * (process.cpu_seconds - before[pid][1].cpu_seconds) / seconds
            sample.figures[BUSIEST] = max(sample.figures[BUSIEST], share)
            sample.figures[f"% in all on {host}"] = sample.figures.get(f"% in all on {host}", 0) + share
    return sample
