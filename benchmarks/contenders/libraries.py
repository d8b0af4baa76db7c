"""The peers that are Python libraries, each run by its program in `drivers`."""

import json

from benchmarks import install
from benchmarks.places import CORES, DRIVERS, OnPool, Place, Sample
from benchmarks.sweep import Sweep


def dask(sweep: Sweep, place: Place) -> Sample:
    return _drive("dask", sweep, place)


def hyperqueue(sweep: Sweep, place: Place) -> Sample:
    return _drive("hyperqueue", sweep, place)


def taskvine(sweep: Sweep, place: Place) -> Sample:
    return _drive("taskvine", sweep, place)


def processes(sweep: Sweep, place: Place) -> Sample:
    return _drive("processes", sweep, place)


def _drive(name: str, sweep: Sweep, place: Place) -> Sample:
    """A sweep without stages stands for the trivial Python call."""
    python = install.peer(name) / "python" if name in install.NAMES else place.python
    hosts, cores = (place.pool.site.hosts, place.pool.site.cpus) if isinstance(place, OnPool) else (0, CORES)
    argv = sweep.argv if sweep.stages else None
    task = {"count": sweep.count, "argv": argv, "inputs": sweep.inputs, "hosts": hosts, "cores": cores}
    place.write("task.json", json.dumps(task))
    place.write("driver.py", (DRIVERS / f"with_{name}.py").read_text())
    sample = place.time(python, "driver.py")
    report = json.loads(place.read("answers.json"))
    sweep.check(report["answers"])
    return Sample(report.get("started", sample.started), report["finished"], sample.figures)
