"""`roost cancel`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of


def main(options: Namespace) -> int:
    print("Stopped. Finished tasks are kept." if experiment_of(options).cancel() else "Nothing is running.")
    return 0
