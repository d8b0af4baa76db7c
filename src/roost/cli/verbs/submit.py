"""`roost submit`."""

from argparse import Namespace
from functools import partial

from roost.cli.arguments import command_line, experiment_of, run_options
from roost.cli.terminal import STOPPED, print_warnings, show_to_the_end


def main(options: Namespace) -> int:
    experiment = experiment_of(options)
    print_warnings()
    if options.attached:
        submit = partial(experiment.submit, attached=True, **run_options(options))
        return show_to_the_end(lambda watcher: submit(progress=watcher), STOPPED)
    if options.wait:
        goes_on = f"If the run was submitted, it goes on. `{command_line('cancel', options)}` stops it."
        return show_to_the_end(lambda watcher: experiment.submit(True, watcher, **run_options(options)), goes_on)
    experiment.submit(**run_options(options))
    print(f"Submitted; you may log out. `{command_line('status', options)}` shows how it is going.")
    return 0
