"""roost, with nothing tuned."""

import csv
import json
import re
from collections.abc import Sequence
from typing import Any

from benchmarks.places import Place, Sample, expect
from benchmarks.sweep import Sweep
from testpool.system import Word

FILE = "bench.toml"
STEP = "work"


def step(name: str = STEP, count: int = 0, **keys: Any) -> str:
    """A step as TOML. With a count, it sweeps i from 1 to that."""
    sweep = {"sweep": {"i": {"from": 1, "to": count}}} if count else {}
    return f"[steps.{name}]\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in (sweep | keys).items())


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def command(place: Place, words: Sequence[str], python: str) -> list[Word]:
    """The words after `roost`, or the Python that does the same to `experiment`."""
    if place.uses_api:
        return [place.python, "-c", f"import roost, sys\nexperiment = roost.load({FILE!r})\n{python}"]
    return ["roost", *words]


def running(place: Place, *options: str) -> list[Word]:
    assert not (options and place.uses_api)
    return command(place, [*place.roost_verb, FILE, *options], f"sys.exit(experiment.{place.roost_method}.exit_code)")


def run(place: Place, experiment: str, *options: str) -> Sample:
    place.write(FILE, experiment)
    return place.time(*running(place, *options))


def rows(
    place: Place, name: str = STEP, table: str = "results.csv", folder: str = "bench.results"
) -> list[dict[str, str]]:
    return list(csv.DictReader(place.read(f"{folder}/{name}/{table}").splitlines()))


def check_rows(sweep: Sweep, found: list[dict[str, str]]) -> None:
    expect([int(row["i"]) for row in found] == list(sweep.points), f"{len(found)} rows are not the sweep's, in order")
    sweep.check(row["value"] for row in found)


def shell(sweep: Sweep, place: Place, **keys: Any) -> Sample:
    sample = run(place, step(count=sweep.count, run=sweep.stages, columns=["value"], **keys))
    check_rows(sweep, rows(place))
    return sample


def negate(place: Place, reuse: bool = True) -> dict[str, str | bool]:
    """A stage that calls a trivial Python function."""
    place.write("model.py", "def negate(i):\n    return -i\n")
    return {"call": "model.py:negate", "reuse": reuse}


def call(sweep: Sweep, place: Place, reuse: bool = True) -> Sample:
    sample = run(place, step(count=sweep.count, run=negate(place, reuse)))
    check_rows(sweep, rows(place))
    return sample


def plan(sweep: Sweep, place: Place) -> Sample:
    place.write(FILE, step(count=sweep.count, run=sweep.stages, columns=["value"]))
    return check(place, sweep.count)


def check(place: Place, tasks: int) -> Sample:
    sample = place.time("roost", "check", FILE)
    expect_count(sample, tasks)
    return sample


def expect_count(sample: Sample, count: int) -> None:
    found = re.search(rf"\b{count}\b", sample.stdout.replace(",", ""))
    expect(found, f"{count} is not in the output: {sample.stdout[:300]}")
