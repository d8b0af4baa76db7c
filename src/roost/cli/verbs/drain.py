"""`roost drain`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of
from roost.humanize import listed


def main(options: Namespace) -> int:
    experiment = experiment_of(options)
    if options.undo:
        experiment.undrain(options.host)
        print(f"{options.host} takes tasks again.")
    elif needing := experiment.drain(options.host, options.wait):
        print(f"{options.host} is draining. It may still be needed by {listed(needing)}.")
    else:
        print(f"{options.host} is drained: this experiment no longer needs it.")
    return 0
