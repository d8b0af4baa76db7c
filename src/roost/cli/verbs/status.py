"""`roost status`."""

import json
from argparse import Namespace

from roost.cli.arguments import experiment_of
from roost.cli.terminal import live, show


def main(options: Namespace) -> int:
    experiment = experiment_of(options)
    if options.watch:
        with live() as watcher:
            experiment.wait(watcher)
    if options.json:
        print(json.dumps(experiment.status().as_dict(), indent=2))
    else:
        show(experiment.status())
    return 0
