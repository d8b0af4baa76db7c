"""`roost report`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of, output_path


def main(options: Namespace) -> int:
    print(experiment_of(options).report(options.output and output_path(options)))
    return 0
