"""Work of several steps, as an experiment for roost and as a graph of the same shell commands for its peers."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchmarks.contenders.roost import step

MB = 10**6
_VALUE = {"columns": ["value"]}


class Task(NamedTuple):
    name: str
    command: str
    reads: Mapping[str, tuple[str, str]] = {}  # by its name for the file: the task that made it, and that task's
    makes: Sequence[str] = ()  # a task that makes nothing prints a number


class Graph(NamedTuple):
    experiment: str
    tasks: list[Task]  # each after those that it reads
    last_step: str
    answers: list[int]
    rows: str = ""  # of the table lengths.csv


def fanout(files: int, size: int) -> Graph:
    make, read = f"sleep 1; head -c {size} /dev/urandom > big", "sleep 0.5; wc -c < {}"
    experiment = step("a", files, run=make, intermediates=["big"])
    experiment += step("b", for_each="a", sweep={"j": list(range(10))}, run=read.format("a/big"), **_VALUE)
    tasks = []
    for i in range(files):
        tasks.append(Task(f"a{i}", make, makes=["big"]))
        tasks += [Task(f"b{i}-{j}", read.format("big"), {"big": (f"a{i}", "big")}) for j in range(10)]
    return Graph(experiment, tasks, "b", [size] * files * 10)


def shuffle(maps: int, parts: int, size: int) -> Graph:
    names = [f"p{k}" for k in range(1, parts + 1)]
    make = f"for p in {' '.join(names)}; do head -c {size} /dev/urandom > $p; done"
    experiment = step("map", maps, run=make, intermediates=["p*"])
    experiment += step("reduce", parts, inputs=["@map/*/p$i"], run="cat map/*/p* | wc -c", **_VALUE)
    tasks = [Task(f"m{m}", make, makes=names) for m in range(maps)]
    tasks += [Task(f"r{name}", "cat in* | wc -c", {f"in{m}": (f"m{m}", name) for m in range(maps)}) for name in names]
    return Graph(experiment, tasks, "reduce", [maps * size] * parts)


def chains(samples: int, depth: int, is_uneven: bool) -> Graph:
    """Each sample goes through every step. If uneven, most tasks are short and one in twelve is long."""

    def pause(i: int, level: int) -> float:
        return 3.0 if random.Random(i * 100 + level).random() < 1 / 12 else 0.25

    def command(level: int, seconds: object, source: str) -> str:
        work = "echo 1 > out" if level == 0 else f"cat {source} > out" if level < depth - 1 else f"cat {source}"
        return f"sleep {seconds}; {work}" if is_uneven else work

    experiment, tasks = "", []
    for level in range(depth):
        keys: dict[str, object] = {"run": command(level, f'"$t{level}"', f"s{level - 1}/out")}
        keys |= {"intermediates": ["out"]} if level < depth - 1 else _VALUE
        keys |= {"for_each": f"s{level - 1}"} if level else {"table": "lengths.csv"}
        experiment += step(f"s{level}", 0, **keys)
    for i in range(samples):
        for level in range(depth):
            reads = {"in": (f"s{level - 1}-{i}", "out")} if level else {}
            seconds = pause(i, level) if is_uneven else 0
            tasks.append(Task(f"s{level}-{i}", command(level, seconds, "in"), reads, ["out"] * (level < depth - 1)))
    levels = range(depth if is_uneven else 0)
    rows = [["i", *(f"t{level}" for level in levels)]]
    rows += [[str(i), *(str(pause(i, level)) for level in levels)] for i in range(samples)]
    return Graph(experiment, tasks, f"s{depth - 1}", [1] * samples, "".join(",".join(row) + "\n" for row in rows))


def diamond(samples: int, size: int) -> Graph:
    make, side = f"head -c {size} /dev/urandom > out", "sleep 0.5; cat {} > out"
    experiment = step("top", samples, run=make, intermediates=["out"])
    for name in ("left", "right"):
        experiment += step(name, for_each="top", run=side.format("top/out"), intermediates=["out"])
    experiment += step("both", for_each=["left", "right"], run="cat left/out right/out | wc -c", **_VALUE)
    tasks = []
    for i in range(samples):
        tasks.append(Task(f"t{i}", make, makes=["out"]))
        tasks += [Task(f"{name}{i}", side.format("in"), {"in": (f"t{i}", "out")}, ["out"]) for name in "lr"]
        tasks.append(Task(f"b{i}", "cat l r | wc -c", {name: (f"{name}{i}", "out") for name in "lr"}))
    return Graph(experiment, tasks, "both", [2 * size] * samples)


def tree(widths: Sequence[int], size: int) -> Graph:
    """Each level reduces groups of the level below to one file of the same size. One width makes one group."""
    make, names = f"head -c {size} /dev/urandom > out", [f"g{level}" for level in range(len(widths) + 1)]
    sweep = {name: list(range(width)) for name, width in zip(names, [1, *widths], strict=True)}
    experiment, last = step("s0", sweep=sweep, run=make, intermediates=["out"]), len(widths)
    count = 1
    for width in widths:
        count *= width
    tasks = [Task(f"s0-{i}", make, makes=["out"]) for i in range(count)]
    for level, width in enumerate(reversed(widths), 1):
        reduce = "cat {} | wc -c" if level == last else f"cat {{}} | tail -c {size} > out"
        keys = _VALUE if level == last else {"intermediates": ["out"]}
        run = reduce.format(f"s{level - 1}/*/out")
        experiment += step(f"s{level}", 0, for_each=f"s{level - 1}", group_by=names[:-level], run=run, **keys)
        count //= width
        for i in range(count):
            reads = {f"in{k}": (f"s{level - 1}-{i * width + k}", "out") for k in range(width)}
            tasks.append(Task(f"s{level}-{i}", reduce.format("in*"), reads, ["out"] * (level < last)))
    return Graph(experiment, tasks, f"s{last}", [widths[0] * size])


def skewed(files: int, size: int) -> Graph:
    """The nth file is one nth the size of the first, and has one nth as many readers."""
    make, read = "head -c {} /dev/urandom > big", "sleep 0.5; wc -c < {}"
    most = 4 * files
    experiment = step("a", files, run=make.format(f"$(({size} / i))"), intermediates=["big"])
    keys = {"sweep": {"j": list(range(most))}, "only_if": f"j < {most} // i", "run": read.format("a/big")}
    experiment += step("b", 0, for_each="a", **keys, **_VALUE)
    tasks, answers = [], []
    for i in range(1, files + 1):
        tasks.append(Task(f"a{i}", make.format(size // i), makes=["big"]))
        tasks += [Task(f"b{i}-{j}", read.format("big"), {"big": (f"a{i}", "big")}) for j in range(most // i)]
        answers += [size // i] * (most // i)
    return Graph(experiment, tasks, "b", answers)
