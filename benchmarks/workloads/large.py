"""On a pool: one very large file, beside the time that a plain copy of it takes over the same link."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.contenders import roost
from benchmarks.contest import ROOST, Contest, Sizes, at_most
from benchmarks.places import DRIVERS, Place, Sample, expect, pool_of
from benchmarks.workloads import STANDARD_SITE
from testpool.layout import ACCESS_POINT
from testpool.network import address
from testpool.venv import SYSTEM_PYTHON

_FILE = "large.bin"
_CHECKSUM = f"cksum <{_FILE} | cut -d' ' -f1"
_COPY = "s for a plain copy"
_RATIO = "times that"
_MAKE = f"""
import random, sys
block = random.Random(0).randbytes(10**6 - 8)
with open("{_FILE}", "wb") as file:
    for number in range(int(sys.argv[1])):
        file.write(b"%8d" % number + block)
"""


def contests(size: Sizes) -> Iterator[Contest]:
    megabytes = size(2000, 40)
    for name, title, way, hosts, targets in (
        ("input", "to 6 tasks on 3 hosts, which read it all", _input, 3, [at_most(1.5, _RATIO)]),
        ("one-host", "to the 2 tasks of one host, which shares its cores and disk with no other", _input, 1, []),
        ("output", "made by a task, and brought home", _output, 3, [at_most(1.5, _RATIO)]),
        ("checkpoint", "saved by a task, until it is safe at home", _checkpoint, 3, []),
    ):
        contenders = {ROOST: partial(_beside_a_copy, way, megabytes)}
        site = STANDARD_SITE | {"hosts": hosts}
        yield Contest(f"large.{name}", f"{megabytes} MB {title}", contenders, targets, site=site)


def _beside_a_copy(way: Callable[[Place, int, str], Sample], megabytes: int, place: Place) -> Sample:
    place.write("make.py", _MAKE)
    place.time(SYSTEM_PYTHON, "make.py", str(megabytes))
    checksum = place.time("sh", "-c", _CHECKSUM).stdout.strip()
    os.sync()
    seconds = _plain_copy(place)
    sample = way(place, megabytes, checksum)
    sample.figures |= {_COPY: seconds, _RATIO: sample.seconds / seconds}
    return sample


def _plain_copy(place: Place) -> float:
    """Neither encrypted nor verified, from the access point to a host's disk."""
    pool = pool_of(place)
    host, program = pool.hosts[0], [SYSTEM_PYTHON, "-c", (DRIVERS / "plain_copy.py").read_text()]
    with pool.popen([*program, "receive", address(host), f"/scratch/{_FILE}"], host) as receiver:
        try:
            assert receiver.stdout
            port = receiver.stdout.readline().strip()
            started = time.monotonic()
            pool.run([*program, "send", address(host), port, _FILE], ACCESS_POINT, cwd=place.folder, check=True)
            receiver.wait(place.timeout)
            seconds = time.monotonic() - started
        finally:
            receiver.kill()
    copy = pool.disk(host) / "scratch" / _FILE
    expect(copy.stat().st_size == (place.folder / _FILE).stat().st_size, "the plain copy is incomplete")
    copy.unlink()
    return seconds


def _input(place: Place, megabytes: int, checksum: str) -> Sample:
    """Each task waits for the others, or the first runner to have the file could do them all."""
    pool = pool_of(place)
    shared, slots = pool.shared, len(pool.hosts) * pool.site.cpus
    meet = f"touch {shared}/$i; until [ $(ls {shared} | wc -l) = {slots} ]; do sleep 0.1; done"
    sample = roost.run(place, roost.step(count=slots, inputs=[_FILE], run=f"{_CHECKSUM}; {meet}", columns=["value"]))
    expect([row["value"] for row in roost.rows(place)] == [checksum] * slots, "a task got other bytes")
    return sample


def _output(place: Place, megabytes: int, checksum: str) -> Sample:
    sample = roost.run(place, roost.step(inputs=["make.py"], run=f"python3 make.py {megabytes}", outputs=[_FILE]))
    found = place.time("sh", "-c", f"cd bench.results/{roost.STEP}; {_CHECKSUM}").stdout.strip()
    expect(found == checksum, "other bytes came home")
    return sample


def _checkpoint(place: Place, megabytes: int, checksum: str) -> Sample:
    saved = pool_of(place).shared / "saved"
    run = f"[ -e {_FILE} ] || {{ python3 make.py {megabytes}; exit 85; }}; until [ -e {saved} ]; do sleep 0.1; done"
    place.write(roost.FILE, roost.step(inputs=["make.py"], run=run, checkpoint={"files": [_FILE], "exit_code": 85}))
    process = place.start(*roost.running(place))
    while process.poll() is None and not any(place.folder.glob("bench.results/.roost/steps/*/checkpoints/*/*.json")):
        time.sleep(0.2)
    finished = time.monotonic()
    saved.touch()
    return Sample(place.finish(process).started, finished)
