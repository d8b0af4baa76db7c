"""`roost replay`."""

from argparse import Namespace

from roost.cli.arguments import chosen_parameters, experiment_of
from roost.cli.verbs.logs import print_log


def main(options: Namespace) -> int:
    log = experiment_of(options).replay(options.step, chosen_parameters(options))
    print_log(log)
    return int(log.state != "done")
