"""Very many files, and very large ones."""

import os

from benchmarks.contenders import roost
from benchmarks.places import Place, Sample, expect
from benchmarks.sweep import Sweep
from testpool.system import make_folder


def merge(count: int, place: Place) -> Sample:
    joined = {"file": "part", "shell": 'cat "$@" >"$out"', "associative": True}
    sample = roost.run(place, roost.step(count=count, run='echo "$i" >part', outputs=["part"], merge=joined))
    Sweep(count).check(place.read(f"bench.results/{roost.STEP}/part").split())
    return sample


def _small_inputs(count: int, place: Place) -> None:
    make_folder(place.folder / "small")
    for i in range(1, count + 1):
        place.write(f"small/{i}", f"{i}\n")


def input_each(count: int, place: Place) -> Sample:
    _small_inputs(count, place)
    return roost.shell(Sweep(count, ['cat "small/$i"']), place, inputs=["small/$i"])


def folder(count: int, place: Place) -> Sample:
    _small_inputs(count, place)
    return roost.shell(Sweep(20, ["ls small | wc -l"], lambda _: count), place, inputs=["small"])


def big_input(megabytes: int, place: Place) -> Sample:
    noise = os.urandom(10**6)
    with (place.folder / "big").open("wb") as file:
        for block in range(megabytes):
            file.write(f"{block:15}\n".encode() + noise[16:])  # no two blocks alike, and none that compresses
    (place.folder / "big").chmod(0o644)
    sweep = Sweep(6, ["tail -c 1000000 big | sed -n 1p"], lambda _: megabytes - 1)
    return roost.shell(sweep, place, inputs=["big"])


def outputs(count: int, place: Place) -> Sample:
    script = 'for n in 0 1 2 3 4 5 6 7 8 9; do echo "$i" >"$n.txt"; done'
    sample = roost.run(place, roost.step(count=count, run=script, outputs=["*.txt"]))
    sweep = Sweep(count)
    for n in range(10):
        sweep.check(place.read(f"bench.results/{roost.STEP}/i={i}/{n}.txt") for i in sweep.points)
    return sample


def catalog(count: int, place: Place) -> Sample:
    files = (f"host{i % 64},/data/run{i // 1000}/{i}.root,{10**9 + i}\n" for i in range(count))
    place.write("files.csv", "host,path,size\n" + "".join(files))
    sample = place.time("roost", "data", "add", "events", "files.csv")
    summary = place.time("roost", "data", "ls")
    roost.expect_count(summary, count)
    listing = place.time("roost", "data", "ls", "events", "--json")
    expect("host0" in listing.stdout, "the listing names no host")
    sample.figures |= {"seconds to list datasets": summary.seconds, "seconds to list this one": listing.seconds}
    return sample
