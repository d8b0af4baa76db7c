"""Very many rows that pass from step to step. The tasks are reused calls, so that roost's own cost is what shows."""

from benchmarks.contenders import roost
from benchmarks.places import Place, Sample, expect
from benchmarks.sweep import Sweep

_MODEL = """\
def first(i): return {"a": i + 1, "g": i // 10}
def second(a): return {"b": 2 * a}
def third(b): return -b
def other(i): return {"b": 3 * i}
def pair(a, b): return a - b
def total(rows): return sum(row["a"] for row in rows)
"""


def _step(name: str, function: str, count: int = 0, **keys: object) -> str:
    return roost.step(name, count, run={"call": f"model.py:{function}", "reuse": True}, **keys)


def _run(place: Place, count: int, *later_steps: str) -> Sample:
    place.write("model.py", _MODEL)
    experiment = _step("first", "first", count) + "".join(later_steps)
    sample = roost.run(place, experiment)
    sample.figures["s for a rerun"] = roost.run(place, experiment).seconds
    return sample


def stream(count: int, place: Place) -> Sample:
    sample = _run(place, count, _step("second", "second", for_each="first"), _step("work", "third", for_each="second"))
    roost.check_rows(Sweep(count, answer=lambda i: -2 * (i + 1)), roost.rows(place))
    return sample


def join(count: int, place: Place) -> Sample:
    sample = _run(place, count, _step("other", "other", count), _step("work", "pair", for_each=["first", "other"]))
    roost.check_rows(Sweep(count, answer=lambda i: 1 - 2 * i), roost.rows(place))
    return sample


def groups(count: int, place: Place) -> Sample:
    sample = _run(place, count, _step("work", "total", for_each="first", group_by=["g"]))
    sums = [sum(i + 1 for i in range(max(1, start), min(count + 1, start + 10))) for start in range(0, count + 1, 10)]
    expect([int(row["value"]) for row in roost.rows(place)] == sums, "the groups' sums are wrong, or out of order")
    return sample
