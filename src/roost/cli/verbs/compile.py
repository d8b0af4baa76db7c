"""`roost compile`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of, run_options
from roost.cli.terminal import print_warnings


def main(options: Namespace) -> int:
    print_warnings()
    print(experiment_of(options).compile(**run_options(options)))
    return 0
