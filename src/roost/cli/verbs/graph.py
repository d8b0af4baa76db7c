"""`roost graph`."""

from __future__ import annotations

from argparse import Namespace

from roost.cli.arguments import experiment_of, output_format, output_path


def main(options: Namespace) -> int:
    picture = experiment_of(options).graph(output_format(options, ("svg", "dot"), "text"))
    if options.output:
        output_path(options).write_text(picture + "\n")
    else:
        print(picture)
    return 0
