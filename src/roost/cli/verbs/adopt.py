"""`roost adopt`."""

import os
from argparse import Namespace

from roost.cli.arguments import experiment_of


def main(options: Namespace) -> int:
    experiment = experiment_of(options)
    experiment.adopt()
    print(f"{os.path.relpath(experiment.folder)} now belongs to {options.file}.")
    return 0
