"""`roost compile`."""

from __future__ import annotations

from argparse import Namespace

from roost.cli.arguments import experiment_of, run_options


def main(options: Namespace) -> int:
    print(experiment_of(options).compile(**run_options(options)))
    return 0
