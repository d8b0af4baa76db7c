"""On the pool: a dataset whose files already lie on the hosts' disks."""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.contenders import roost
from benchmarks.contest import ROOST, Contest, Sizes, at_least, at_most
from benchmarks.places import MIB, ON_NETWORK, Place, Sample, expect, pool_of
from benchmarks.workloads import STANDARD_SITE
from testpool.layout import DOMAIN

_SMALLEST = 100_000  # bytes; every file has a length of its own, which is its answer
_PLANNING = "seconds to plan"
_LOCAL = "% of reads local"
_TRAFFIC = "network bytes, as % of the dataset's"


def contests(size: Sizes) -> Iterator[Contest]:
    count = size(20_000, 300)
    # Orders and results cross the network, so "no file bytes" is a small share rather than none.
    targets = [at_most(2, _PLANNING), at_least(100, _LOCAL), at_most(1, _TRAFFIC)]
    title = f"a task for each of {count:,} files, on the host that holds it"
    yield Contest("colocate", title, {ROOST: partial(_analyse, count)}, targets, count, STANDARD_SITE)


def _analyse(count: int, place: Place) -> Sample:
    files = _spread(count, place)
    table = [f"{host}.{DOMAIN},{path},{length}\n" for path, (host, length) in files.items()]
    place.write("files.csv", "".join(["host,path,size\n", *table]))
    place.time("roost", "data", "add", "events", "files.csv")
    experiment = roost.step(dataset="events", run='cksum <"$file"', columns=["checksum", "length"])
    place.write(roost.FILE, experiment)
    planning = roost.check(place, count)
    sample = roost.run(place, experiment)

    rows = json.loads(place.time("roost", "results", roost.FILE, roost.STEP, "--all", "--format", "json").stdout)
    lengths = {path: length for path, (_, length) in files.items()}
    expect(len(rows) == count and {row["file"]: row["length"] for row in rows} == lengths, "wrong lengths")
    local = sum(row["_host"].partition(".")[0] == files[row["file"]][0] for row in rows)
    traffic = sample.figures[ON_NETWORK] * MIB / sum(lengths.values())
    sample.figures |= {_PLANNING: planning.seconds, _LOCAL: 100 * local / count, _TRAFFIC: 100 * traffic}
    return sample


def _spread(count: int, place: Place) -> dict[str, tuple[str, int]]:
    """Create the files, sparse, and return each one's host and length."""
    pool = pool_of(place)
    files = {f"/data/{i}.dat": (pool.hosts[i % len(pool.hosts)], _SMALLEST + i) for i in range(count)}
    for path, (host, length) in files.items():
        here = pool.disk(host) / path.removeprefix("/")
        with here.open("wb") as file:
            file.truncate(length)
        here.chmod(0o644)
    return files
