"""`roost results`."""

import sys
from argparse import Namespace

from roost.cli.arguments import experiment_of, output_format, output_path
from roost.errors import RoostError
from roost.files import output_file
from roost.store import states


def main(options: Namespace) -> int:
    experiment, format = experiment_of(options), output_format(options, ("json", "parquet", "xlsx"), "csv")
    if options.output:
        with output_file(output_path(options)) as file:
            experiment.export(options.step, file, format, options.all)
    elif format in ("parquet", "xlsx") and sys.stdout.isatty():
        raise RoostError(f"{format} isn't for a terminal. Add -o {options.step.replace('/', '-')}.{format}.")
    else:
        experiment.export(options.step, sys.stdout.buffer, format, options.all)
    state = next((step.state for step in experiment.status().steps if step.name == options.step), None)
    if state in (states.BLOCKED, states.POSTPONED, states.WAITING):
        print(
            f"roost: these rows are from an earlier run; in the last one, {options.step} is {state}.", file=sys.stderr
        )
    return 0
