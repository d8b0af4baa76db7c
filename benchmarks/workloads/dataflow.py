"""On a pool with slow links: steps that feed steps."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from benchmarks import graphs, install
from benchmarks.contenders import roost
from benchmarks.contest import ROOST, Contest, Sizes, Target, at_most, speedup
from benchmarks.graphs import MB, Graph
from benchmarks.places import DRIVERS, THROUGH_AP, Place, Sample, expect, let_negotiator_rest, pool_of
from benchmarks.workloads import STANDARD_SITE
from benchmarks.workloads.steps import NEGOTIATIONS, negotiations

_PEERS = {"dask-jobqueue": "dask", "taskvine": "taskvine"}
_SITE = {**STANDARD_SITE, "rate": "200mbit"}


def contests(size: Sizes) -> Iterator[Contest]:
    def contest(name: str, title: str, graph: Graph, *targets: Target, stock: bool = False) -> Contest:
        peers = {peer: partial(_with_peer, driver, graph) for peer, driver in _PEERS.items()}
        site = {**_SITE, "config": "", "stock": True} if stock else _SITE
        ours = {ROOST: partial(_with_roost, graph)}
        if stock:  # as the peers' managers do, an attached steward starts without waiting for the schedd
            ours["roost-attached"] = partial(_with_roost, graph, options=["--attached"])
        return Contest(f"dataflow.{name}", title, ours | peers, targets, site=site)

    ahead, little_home = speedup(1, *_PEERS), at_most(10, THROUGH_AP)
    files, large, part = size(24, 3), (2 if size.quick else 100) * MB, size(24, 1) * MB
    title = f"{files} files of {large // MB} MB, each read by ten 0.5 s tasks"
    yield contest("fanout", title, graphs.fanout(files, large), ahead, little_home)
    title = f"12 tasks each write {part // MB} MB for each of 6"
    yield contest("shuffle", title, graphs.shuffle(12, 6, part), speedup(0.9, *_PEERS), little_home)
    samples = size(72, 3)
    title, graph = f"{samples} samples through 8 steps of uneven tasks", graphs.chains(samples, 8, is_uneven=True)
    yield contest("pipeline", title, graph, speedup(0.98, *_PEERS), at_most(1, NEGOTIATIONS), stock=True)
    samples = size(10_000, 50)
    title, graph = f"{samples} samples through 3 steps of cat", graphs.chains(samples, 3, is_uneven=False)
    yield contest("stream", title, graph, speedup(3, *_PEERS))

    samples, each = size(48, 3), size(10, 1) * MB
    yield contest("shapes.diamond", f"{samples} diamonds of {each // MB} MB files", graphs.diamond(samples, each))
    yield contest("shapes.tree", f"64 files of {each // MB} MB, reduced in fours", graphs.tree([4, 4, 4], each))
    members = size(3000, 20)
    yield contest("shapes.group", f"one group of {members} files of 10 kB", graphs.tree([members], 10_000))
    files = size(12, 2)
    yield contest("shapes.skewed", f"{files} files, the largest with most readers", graphs.skewed(files, large))


def _with_roost(graph: Graph, place: Place, options: Sequence[str] = ()) -> Sample:
    place.write("lengths.csv", graph.rows)
    let_negotiator_rest(place)
    sample = roost.run(place, graph.experiment, *options)
    _check(graph, [int(row["value"]) for row in roost.rows(place, graph.last_step)])
    sample.figures[NEGOTIATIONS] = negotiations(place)
    return sample


def _with_peer(name: str, graph: Graph, place: Place) -> Sample:
    site = pool_of(place).site
    place.write("task.json", json.dumps({"hosts": site.hosts, "cores": site.cpus, "tasks": graph.tasks}))
    place.write("driver.py", (DRIVERS / f"graph_with_{name}.py").read_text())
    python = install.peer(name) / "python"
    let_negotiator_rest(place)
    sample = place.time(python, "driver.py")
    report = json.loads(place.read("answers.json"))
    _check(graph, report["answers"])
    return Sample(sample.started, report["finished"], sample.figures)


def _check(graph: Graph, answers: list[int]) -> None:
    expect(answers == graph.answers, f"wrong answers: {len(answers)} starting {answers[:3]}, not {graph.answers[:3]}")
