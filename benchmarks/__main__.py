"""Time roost beside its peers, check every answer, and compare the ratios with roost's targets.

Needs root and Debian, and changes the machine: it installs the peers and the test pool. Times run from a cold start
to the results, and are medians. The column ending in x is a contender's time over roost's.

  python -m benchmarks                          every workload but wide and growth
  python -m benchmarks spawn short.10000 --peers xargs,dask-jobqueue
  python -m benchmarks wide.local.merge --scale 0.1

Exits with 1 if a contender failed or gave a wrong answer; a missed target is only reported.
"""

import argparse
import json
import os
import platform
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks import growth, install, report, wide
from benchmarks.contest import ROOST, Contest, Sizes
from benchmarks.referee import Referee
from benchmarks.workloads import broadcast, colocate, dataflow, large, local, scheduling, shared_pool, software, steps
from testpool.release import SUITES
from testpool.system import need_packages


def make_parser() -> argparse.ArgumentParser:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help="a name from --list, or any of its parts: spawn, wide.pool, idle",
    )
    add("--list", action="store_true", help="show the workloads and their contenders, and run nothing")
    add("--install", action="store_true", help="install every peer, and run nothing")
    add("--quick", action="store_true", help="small sizes and one run, to see that everything works")
    add("--scale", type=float, default=1, metavar="F", help="multiply the sizes, to see how time grows")
    add("--peers", type=names, metavar="A,B", help="run only these peers")
    add("--no-peers", dest="peers", action="store_const", const=[], help="run only roost")
    add("--skip", type=names, default=[], metavar="A,B", help="leave out these contenders")
    add("--repeat", type=int, metavar="N", help="runs of each contender (default 3)")
    add("--patience", type=float, default=8, metavar="S", help="stop repeating a contender after S seconds (default 8)")
    add("--timeout", type=float, default=600, metavar="S", help="fail a run after S seconds (default 600)")
    add("--suite", choices=SUITES, default=SUITES[0], help="HTCondor's Debian suite; broadcast always uses testing")
    add("--json", type=Path, metavar="FILE", help="append every run's figures, a line for each workload")
    return parser


def all_contests(size: Sizes, suite: str) -> Iterator[Contest]:
    for module in (local, scheduling, shared_pool, steps, dataflow, broadcast, large, software, colocate, wide, growth):
        for contest in module.contests(size):
            yield replace(contest, site={"suite": suite, **contest.site}) if contest.site else contest


def choose(parser: argparse.ArgumentParser, options: argparse.Namespace, contests: list[Contest]) -> list[Contest]:
    def called(name: str) -> list[Contest]:
        """`chain` is the workload of that name, and not growth.chain too."""
        starting = [contest for contest in contests if f"{contest.name}.".startswith(f"{name}.")]
        return starting or [contest for contest in contests if f".{name}." in f".{contest.name}."]

    for name in options.workloads:
        if not called(name):
            parser.error(f"no workload is called {name}; see --list")
    known = {name for contest in contests for name in contest.contenders}
    if unknown := {*(options.peers or []), *options.skip} - known:
        parser.error(f"unknown contender {', '.join(sorted(unknown))}; choose from {', '.join(sorted(known))}")
    if not options.workloads:
        return [contest for contest in contests if options.list or not contest.name.startswith(("wide.", "growth."))]
    chosen = {contest.name for name in options.workloads for contest in called(name)}
    return [contest for contest in contests if contest.name in chosen]


def install_all() -> None:
    install.roost()
    for name in install.NAMES:
        try:
            print(f"{name}: {install.peer(name)}")
        except install.Unavailable as error:
            print(f"{name} can't be installed: {error}")


def compete(contests: list[Contest], options: argparse.Namespace, full_size: bool) -> int:
    def plays(name: str) -> bool:
        return name not in options.skip and (name == ROOST or options.peers is None or name in options.peers)

    referee = Referee(plays, options.repeat or (1 if options.quick else 3), options.patience, options.timeout)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")
    failures, misses = [], []
    began = time.monotonic()
    for contest in contests:
        if not any(map(plays, contest.contenders)):
            continue
        print(f"\n{report.heading(contest)}", flush=True)
        records = referee.hold(contest)
        verdicts = [report.verdict(target, report.medians(records), full_size) for target in contest.targets]
        print(*report.table(contest, records), *(f"  {line}" for line in verdicts), sep="\n", flush=True)
        failures += [f"{contest.name} FAILED: {name}" for name, record in records.items() if record.failure]
        misses += [f"{contest.name} {line}" for line in verdicts if line.startswith(report.MISSED)]
        if options.json:
            with options.json.open("a") as file:
                print(json.dumps(report.as_json(contest, records)), file=file)
    print(f"\nTook {time.monotonic() - began:.0f} s.", *misses, *failures, sep="\n")
    return 1 if failures else 0


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    size = Sizes(options.quick, options.scale)
    contests = choose(parser, options, list(all_contests(size, options.suite)))
    if options.list:
        for contest in contests:
            print(f"{report.heading(contest)} [{', '.join(contest.contenders)}]")
        return 0
    if os.geteuid():
        parser.error("the benchmarks need root, to install the peers and to make network namespaces")
    need_packages("iproute2", "util-linux")
    if options.install:
        install_all()
        return 0
    return compete(contests, options, full_size=size == Sizes())


if __name__ == "__main__":
    sys.exit(main())
