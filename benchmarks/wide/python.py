"""Python functions with heavy libraries, or large values."""

from benchmarks import install
from benchmarks.contenders import roost
from benchmarks.places import CORES, OnPool, Place, Sample
from benchmarks.sweep import Sweep

_MAP = """
import random, roost
shared = random.Random(0).randbytes(20 * 10**6)
def turn(i, block):
    return {{"turned": block[::-1], "value": shared[i]}}
points = [{{"i": i, "block": random.Random(i).randbytes(10 * 10**6)}} for i in range({count})]
rows = roost.map(turn, points, dir="map.results", {where})
assert all(row == {{**point, **turn(**point)}} for row, point in zip(rows, points, strict=True))
"""


def with_pandas(count: int, place: Place) -> Sample:
    place.write("model.py", "import pandas\ndef total(i):\n    return int(pandas.Series([i, i]).sum())\n")
    python = str(install.peer("pandas") / "python")
    sample = roost.run(place, roost.step(count=count, run={"call": "model.py:total"}, interpreter=python))
    roost.check_rows(Sweep(count, answer=lambda i: 2 * i), roost.rows(place))
    return sample


def large_values(count: int, place: Place) -> Sample:
    place.write(
        "job.py", _MAP.format(count=count, where="submit=True" if isinstance(place, OnPool) else f"jobs={CORES}")
    )
    sample = place.time(place.python, "job.py")
    sample.figures["s for a rerun"] = place.time(place.python, "job.py").seconds
    return sample
