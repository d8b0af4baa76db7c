"""`roost clean`."""

import sys
from argparse import Namespace

from roost.cli.arguments import experiment_of
from roost.errors import RoostError
from roost.humanize import size


def main(options: Namespace) -> int:
    experiment = experiment_of(options)
    if options.results and not options.yes:
        print(f"Delete all results in {experiment.folder}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise RoostError("Nothing was deleted. Answer y, or pass --yes.")
    print(f"Freed {size(experiment.clean(options.results))}.")
    if options.results and experiment.folder.exists():
        print(f"Files that roost didn't make are still in {experiment.folder}.")
    return 0
