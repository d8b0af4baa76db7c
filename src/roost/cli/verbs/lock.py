"""`roost lock`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of


def main(options: Namespace) -> int:
    print("\n".join(experiment_of(options).lock(options.update)) or "No version has changed.")
    return 0
