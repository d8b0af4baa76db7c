"""`roost run`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of, run_options
from roost.cli.terminal import STOPPED, print_warnings, show_to_the_end


def main(options: Namespace) -> int:
    experiment = experiment_of(options)
    print_warnings()
    return show_to_the_end(lambda watcher: experiment.run(options.jobs, watcher, **run_options(options)), STOPPED)
