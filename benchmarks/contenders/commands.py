"""The peers that are one shell pipeline."""

import shlex

from benchmarks import install
from benchmarks.places import CORES, Place, Sample
from benchmarks.sweep import Sweep


def xargs(sweep: Sweep, place: Place) -> Sample:
    return _fed_points(sweep, place, "xargs", f"-P{CORES}", "-n1", "-a", "points", *sweep.argv)


def parallel(sweep: Sweep, place: Place) -> Sample:
    place.env["PARALLEL_SHELL"] = "/bin/sh"  # its manual's advice for short jobs
    program = str(install.peer("parallel") / "parallel")
    return _fed_points(sweep, place, program, f"-j{CORES}", "-a", "points", shlex.join(sweep.argv))


def _fed_points(sweep: Sweep, place: Place, *argv: str) -> Sample:
    place.write("points", "".join(f"{i}\n" for i in sweep.points))
    sample = place.time(*argv)
    sweep.check(sample.stdout.split(), ordered=False)
    return sample
