"""Steps in a row, on a pool that negotiates as seldom as HTCondor does by default."""

import itertools
import json
from collections.abc import Iterator
from functools import partial

from benchmarks.contenders import roost
from benchmarks.contest import ROOST, Contest, Sizes, at_most, within
from benchmarks.places import CYCLE_DELAY, Place, Sample, expect, let_negotiator_rest
from benchmarks.workloads import SLOTS, STANDARD_SITE

JOBS, NEGOTIATIONS = "jobs", "negotiations"
_SITE = {**STANDARD_SITE, "config": "", "stock": True}


def contests(size: Sizes) -> Iterator[Contest]:
    few, many = size(12, 3), size(200, 5)
    title, targets = f"{few} steps in a row, of six 0.5 s tasks", [within(18), at_most(6, JOBS)]
    yield Contest("steps.12", title, {ROOST: partial(_in_a_row, few, 0.5)}, targets, site=_SITE)
    title, targets = f"{many} steps in a row, of six echo tasks", [at_most(1, NEGOTIATIONS)]
    yield Contest("steps.200", title, {ROOST: partial(_in_a_row, many, 0)}, targets, site=_SITE)


def _in_a_row(count: int, seconds: float, place: Place) -> Sample:
    keys = {"count": SLOTS, "run": f'sleep {seconds}; echo "$i"', "columns": ["value"]}
    let_negotiator_rest(place)
    sample = roost.run(place, "".join(roost.step(f"s{n}", after=[f"s{n - 1}"][:n], **keys) for n in range(count)))
    expect(all(len(roost.rows(place, f"s{n}")) == SLOTS for n in range(count)), "rows are missing")
    sample.figures |= {JOBS: len(_starts(place)), NEGOTIATIONS: negotiations(place)}
    return sample


def negotiations(place: Place) -> int:
    """That started runners."""
    return 1 + sum(after - before > CYCLE_DELAY / 2 for before, after in itertools.pairwise(_starts(place)))


def _starts(place: Place) -> list[float]:
    history = json.loads(place.time("roost", "history", roost.FILE, "--json").stdout)
    return [each["time"] for each in history if each["what"] == "runner started"]
