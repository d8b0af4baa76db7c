"""Commands on a very large run that is already done. The run is made once, for all of them."""

import atexit
import csv
import json

from benchmarks.contenders import roost
from benchmarks.places import Here, Place, Sample, expect
from benchmarks.sweep import Sweep

_READ = """
import roost
experiment = roost.load("bench.toml")
experiment.status()
print(sum(row["value"] for row in experiment.results("work")))
"""

_runs: dict[int, Place] = {}


def _sweep(count: int) -> Sweep:
    return Sweep(count, answer=lambda i: -i)


def first_run(count: int, place: Place) -> Sample:
    kept = Here(place.timeout)
    atexit.register(kept.remove)
    sample = roost.call(_sweep(count), kept)
    _runs[count] = kept
    return sample


def _done(count: int, place: Place) -> Place:
    if count not in _runs:
        first_run(count, place)
    return _runs[count]


def rerun(count: int, place: Place) -> Sample:
    return roost.call(_sweep(count), _done(count, place))


def status(count: int, place: Place) -> Sample:
    sample = _done(count, place).time("roost", "status", roost.FILE)
    roost.expect_count(sample, count)
    return sample


def results_csv(count: int, place: Place) -> Sample:
    sample = _done(count, place).time("roost", "results", roost.FILE, roost.STEP, "--format", "csv")
    roost.check_rows(_sweep(count), list(csv.DictReader(sample.stdout.splitlines())))
    return sample


def results_json(count: int, place: Place) -> Sample:
    sample = _done(count, place).time("roost", "results", roost.FILE, roost.STEP, "--format", "json", "--all")
    roost.check_rows(_sweep(count), json.loads(sample.stdout))
    return sample


def report(count: int, place: Place) -> Sample:
    place = _done(count, place)
    sample = place.time("roost", "report", roost.FILE)
    pages = list(place.folder.rglob("*.html"))
    expect(pages, "no page was written")
    sample.figures["kB of HTML"] = pages[0].stat().st_size / 1000
    return sample


def api_results(count: int, place: Place) -> Sample:
    sample = _done(count, place).time(place.python, "-c", _READ)
    expect(int(sample.stdout) == -count * (count + 1) // 2, f"wrong sum: {sample.stdout}")
    return sample
