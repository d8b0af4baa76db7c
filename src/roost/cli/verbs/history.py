"""`roost history`."""

import json
from argparse import Namespace

from roost.cli.arguments import chosen_parameters, experiment_of
from roost.view.summary import printable


def main(options: Namespace) -> int:
    happenings = experiment_of(options).history(options.step, chosen_parameters(options))
    if options.json:
        print(json.dumps([each._asdict() for each in happenings], indent=2))
    else:
        lines = [printable(" ".join(str(each).splitlines())) for each in happenings]
        print("\n".join(lines) or "Nothing has happened yet.")
    return 0
