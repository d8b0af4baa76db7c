"""Each example runs as its README says, and its answers are checked by another method."""

import math
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import uproot

from tests.lab import PoolLab

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy(lab, name):
    left_by_a_user = shutil.ignore_patterns("*.results", "sample", "published", "catalog.sqlite*")
    shutil.copytree(EXAMPLES / name, lab.folder, dirs_exist_ok=True, ignore=left_by_a_user)


def run(lab, *flags, **options):
    """Not `lab.go`, which expects to have the pool to itself."""
    return lab.finish(lab.start(*flags, **options))


def erlang_c(servers, load):
    """The chance of having to wait."""
    busy = (servers * load) ** servers / math.factorial(servers) / (1 - load)
    return busy / (busy + sum((servers * load) ** n / math.factorial(n) for n in range(servers)))


def simulation(lab):
    run(lab)
    rows = lab.rows("simulate")
    assert [(row["servers"], row["load"]) for row in rows] == [(n, k / 10) for n in (1, 2, 4) for k in range(4, 9)]
    for row in rows:
        chance = erlang_c(row["servers"], row["load"])
        assert row["share_waiting"] == pytest.approx(chance, abs=0.02)
        assert row["mean_wait"] == pytest.approx(chance / row["servers"] / (1 - row["load"]), rel=0.15)
    curves = ElementTree.parse(lab.results / "plot/waits.svg").findall("{*}polyline")
    heights = [-float(point.split(",")[1]) for curve in curves for point in curve.get("points").split()]
    assert len(curves) == 3
    assert np.corrcoef(heights, [row["mean_wait"] for row in rows])[0, 1] > 0.9999
    assert set(lab.tree()) == {"simulate", "simulate/results.csv", "plot", "plot/results.csv", "plot/waits.svg"}


def shortest_round_trip(distance):
    """Exactly, by Held and Karp's method."""
    others = len(distance) - 1
    bits = 1 << np.arange(others)
    ending_at = np.full((1 << others, others), np.inf)
    ending_at[bits, range(others)] = distance[-1, :-1]
    for visited in range(1, 1 << others):
        new = np.flatnonzero(visited & bits == 0)
        ending_at[visited | bits[new], new] = (ending_at[visited][:, None] + distance[:-1, new]).min(axis=0)
    return (ending_at[-1] + distance[:-1, -1]).min()


def best(lab):
    run(lab)
    towns = np.loadtxt(lab.folder / "towns.csv", dtype=str, delimiter=",", skiprows=1)
    names, places = list(towns[:, 0]), towns[:, 1:].astype(float)
    distance = np.linalg.norm(places[:, None] - places, axis=2).round()
    rows = lab.rows("search")
    assert [row["seed"] for row in rows] == list(range(1, 3001))
    winners = sorted(rows, key=lambda row: row["length"])[:3]
    assert winners[0]["length"] == shortest_round_trip(distance) < np.median([row["length"] for row in rows])
    assert lab.column("search", "seed", "best.csv") == [str(row["seed"]) for row in winners]
    assert len(list(lab.results.glob("search/*/route.txt"))) == 3
    for row in winners:
        route = list(map(names.index, (lab.results / f"search/seed={row['seed']}/route.txt").read_text().split()))
        assert sorted(route) == list(range(len(names)))
        assert distance[route, np.roll(route, 1)].sum() == row["length"]


def exact_cost(k, d):
    """From the Lyapunov equation of the controlled cart."""
    cross = (1 + k**2) / (2 * k)
    return k * (2 * cross + d**2) / (2 * d) + d * cross - k * d


def tuning(lab):
    run(lab)
    rows = lab.rows("tune")
    for row in rows:
        assert row["cost"] == pytest.approx(exact_cost(row["stiffness"], row["damping"]), rel=0.01)
    lowest = float(*lab.column("tune", "cost", "best.csv"))
    assert lowest == min(row["cost"] for row in rows) == pytest.approx(math.sqrt(2), rel=0.01)
    assert lowest < min(row["cost"] for row in rows if row["round"] == 0)
    assert lab.status("tune")["rounds"] == "converged"


def inventory(lab):
    folder = "/data/stock" if lab.pool else str(lab.shared)
    for number, host in enumerate(lab.hosts, 1):
        inner = Path(lab.pool.disk(host.partition(".")[0]) / "data/stock" if lab.pool else folder, "inner")
        inner.mkdir(parents=True)
        for file in range(number):
            (inner / str(file)).write_bytes(bytes(1000))
    run(lab, "--set", f"folder={folder}")
    # The test pool's hosts share this machine's kernel.
    kernel, cores, kilobytes = lab.command(
        "sh", "-c", "uname -r; getconf _NPROCESSORS_ONLN; awk '/MemTotal/ {print $2}' /proc/meminfo"
    ).stdout.split()
    machine = {"kernel": kernel, "cores": int(cores), "memory_mb": int(kilobytes) // 1024}
    assert lab.rows("inventory") == [
        {"host": host, **machine, "files": number, "bytes": 1000 * number} for number, host in enumerate(lab.hosts, 1)
    ]


def nested(lab):
    run(lab)
    for method, order in ("euler", 1), ("rk4", 4):
        # On this equation, a step multiplies by the start of the exponential's series.
        growth = {n: sum((-1.5 / n) ** k / math.factorial(k) for k in range(order + 1)) for n in (16, 32, 64, 128)}
        errors = {n: abs(factor**n - math.exp(-1.5)) for n, factor in growth.items()}
        assert {row["steps"]: row["error"] for row in lab.rows(f"{method}/solve")} == pytest.approx(errors, rel=1e-3)
    orders = {row["method"]: row["order"] for row in lab.rows("compare")}
    assert orders == pytest.approx({"euler": 1, "rk4": 4}, abs=0.05)


def histograms(lab):
    python = lab.pool.python if lab.pool else sys.executable
    catalog = ("--catalog", "catalog.sqlite")
    lab.command(python, "make_sample.py", *lab.hosts)
    if lab.pool:
        run(lab, file="spread.toml")
        lab.roost("data", "scan", "muons", "/data/muons/*.root", "--pool", *catalog)
    else:
        lab.roost("data", "scan", "muons", "sample/*.root", *catalog)
    run(lab, "--set", f"python={python}")

    # In one process, and from four-momenta.
    muons = uproot.concatenate(dict.fromkeys(map(str, lab.folder.glob("sample/*.root")), "Events"), library="np")
    energy, *momentum = sum(
        muons[f"pt{n}"] * np.array([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])
        for n in "12"
        for eta, phi in [(muons[f"eta{n}"], muons[f"phi{n}"])]
    )
    mass = np.sqrt(energy**2 - np.square(momentum).sum(axis=0))[(muons["pt1"] > 20) & (muons["pt2"] > 20)]
    with uproot.open(lab.folder / "published/fill/mass.root") as file:
        counts, edges = file["mass"].to_numpy()
    assert counts.tolist() == np.histogram(mass, 60, (60, 120))[0].tolist()
    assert edges[counts.argmax()] in (90, 91)
    rows = lab.rows("fill", "--all")
    assert [sum(row[name] for row in rows) for name in ("events", "selected")] == [180_000, len(mass)]
    if lab.pool:
        for row in rows:
            holders = [host for host in lab.pool.hosts if lab.pool.path(host, row["first_file"]).exists()]
            assert len(holders) == 2 and row["_host"].partition(".")[0] in holders


def samples(lab):
    run(lab)
    rows = [(row["patient"], row["tumour_lanes"], row["normal_lanes"], row["mutations"]) for row in lab.rows("compare")]
    assert rows == [("ada", 3, 2, 3), ("bo", 2, 2, 5), ("cy", 2, 2, 1)]
    found = [line.split()[:2] for line in (lab.results / "summary/mutations.txt").read_text().splitlines()]
    assert found == [[patient, str(100 * (n + 1))] for patient, _, _, planted in rows for n in range(planted)]


def analyses(lab):
    run(lab)
    rows = lab.rows("analyse")
    assert len(rows) == 27
    for row in rows:
        time, barrier = row["time"], row["barrier"]
        ends = {2 * ups - time: math.comb(time, ups) / 2**time for ups in range(time + 1)}
        by_reflection = ends.get(barrier, 0) + 2 * sum(chance for end, chance in ends.items() if end > barrier)
        assert row["share_reaching"] == pytest.approx(by_reflection, abs=0.04)
        assert row["mean_square"] == pytest.approx(time, rel=0.12)
    assert set(lab.tree()) == {"simulate", "simulate/results.csv", "analyse", "analyse/results.csv"}
    traffic = lab.status("analyse")["traffic"]
    assert traffic["in_place"] + traffic["from_peers"] >= 27 * 1_600_000 > 100 * traffic["from_submit"]


CHECKS = (samples, analyses, histograms, nested, simulation, best, tuning, inventory)


def test_every_example_is_tested():
    folders = {path.parent.name for path in EXAMPLES.glob("*/exp.toml")}
    assert folders == {check.__name__ for check in CHECKS} | {"fast-queue", "packages"}
    assert folders | {"notebook"} == {path.parent.name for path in EXAMPLES.glob("*/README.md")}
    assert [name for name in folders if f"]({name})" not in (EXAMPLES / "README.md").read_text()] == []


@pytest.mark.parametrize("check", CHECKS)
def test_an_example(here, check):
    copy(here, check.__name__)
    check(here)
    here.assert_tidy()
    assert "warning" not in here.roost("check", "exp.toml").text


def test_all_examples_at_once_on_the_pool(pool):
    with ThreadPoolExecutor(len(CHECKS)) as threads, ExitStack() as cleanup:
        runs = []
        for check in CHECKS:
            lab = cleanup.enter_context(PoolLab(pool))
            copy(lab, check.__name__)
            runs.append(threads.submit(check, lab))
        for each in runs:
            each.result()
        lab.assert_tidy()


@pytest.mark.site(suite="testing")
def test_the_first_example_gives_the_same_bytes_on_htcondor_25(here, there):
    assert "$CondorVersion: 25." in there.command("condor_version").stdout
    for lab in here, there:
        copy(lab, "simulation")
    runs = [(lab, lab.start()) for lab in (here, there)]
    for lab, process in runs:
        lab.finish(process)
    assert there.tree() == here.tree() and "plot/waits.svg" in here.tree()
