"""Run the real steward on a simulated pool: many schedules of faults, or one very large run.

python -m benchmarks.simulate faults [--schedules 10000]
python -m benchmarks.simulate scale [--runners 5000] [--tasks 1000000]
"""

import argparse
import os
import resource
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from roost.protocol.config import Timing
from simulator import Schedule, SimulatedStep, lineage_schedule, random_schedule, run_schedule

_FILE_EVENTS = frozenset(["open", "os.rename", "os.remove", "os.listdir", "os.mkdir"])


def try_seed(seed: int) -> tuple[int, str | None]:
    """How many stewards it took, and what went wrong."""
    make = lineage_schedule if seed % 3 == 2 else random_schedule
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        try:
            return run_schedule(make(seed), Path(folder)).stewards, None
        except KeyboardInterrupt:
            raise
        except BaseException:
            return 0, f"{make(seed)}\n{traceback.format_exc(limit=-1)}"


def faults(options: argparse.Namespace) -> int:
    began = time.monotonic()
    with ProcessPoolExecutor(options.jobs) as processes:
        outcomes = list(processes.map(try_seed, range(options.first, options.first + options.schedules), chunksize=50))
    broken = [trouble for _, trouble in outcomes if trouble]
    print(*broken[:20], sep="\n")
    kills = sum(stewards - 1 for stewards, _ in outcomes if stewards)
    took = time.monotonic() - began
    print(f"{len(outcomes):,} schedules, {kills:,} stewards killed, {len(broken)} broke an invariant ({took:.0f} s)")
    return int(bool(broken))


def scale(options: argparse.Namespace) -> int:
    operations = {"steward": 0, "runners": 0}

    def count(event: str, _: object) -> None:
        if event in _FILE_EVENTS:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_code.co_name not in ("advance", "_turn"):
                frame = frame.f_back
            operations["runners" if frame.f_code.co_name == "advance" else "steward"] += 1

    hosts = {f"h{number}.sim": (1, options.seconds * (1 + number % 3) / 2) for number in range(options.runners)}
    schedule = Schedule(1, [SimulatedStep("s", options.tasks)], hosts, tick=0.05, polls=True)
    with tempfile.TemporaryDirectory() as folder:
        sys.addaudithook(count)
        began = time.process_time()
        outcome = run_schedule(schedule, Path(folder), check=False)
        cpu, counted = time.process_time() - began - outcome.world_cpu_seconds, dict(operations)
        with Path(folder, "results/s/results.csv").open() as table:
            assert sum(1 for _ in table) == options.tasks + 1, "rows are missing"
    seconds = outcome.virtual_seconds
    ideal = options.tasks / sum(slots / each for slots, each in hosts.values())
    print(f"{options.tasks:,} tasks on {options.runners:,} runners: {seconds:.0f} simulated s (ideal {ideal:.0f} s)")
    print(f"steward CPU: {cpu:.0f} s, {cpu / seconds:.0%} of a core")
    print(f"peak memory, simulator included: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")
    polling = outcome.looks + options.runners * seconds / Timing().heartbeat
    loads = {"the steward": counted["steward"], "runners' mail": counted["runners"], "runners' polling": polling}
    print(f"file operations on the access point: {sum(loads.values()) / seconds:,.0f} a second")
    for what, total in loads.items():
        print(f"  {what}: {total / seconds:,.0f}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    verbs = parser.add_subparsers(required=True)
    many = verbs.add_parser("faults")
    many.add_argument("--schedules", type=int, default=10_000)
    many.add_argument("--first", type=int, default=0, help="the first seed")
    many.add_argument("--jobs", type=int, default=os.cpu_count())
    many.set_defaults(run=faults)
    large = verbs.add_parser("scale")
    large.add_argument("--runners", type=int, default=5000, help="of one core each")
    large.add_argument("--tasks", type=int, default=1_000_000)
    large.add_argument("--seconds", type=float, default=10, help="that a task takes on the middling hosts")
    large.set_defaults(run=scale)
    options = parser.parse_args()
    return int(options.run(options))


if __name__ == "__main__":
    sys.exit(main())
