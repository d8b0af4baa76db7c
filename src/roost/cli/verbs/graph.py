"""`roost graph`."""

from argparse import Namespace

from roost.cli.arguments import experiment_of, output_format, output_path
from roost.files import output_file


def main(options: Namespace) -> int:
    picture = experiment_of(options).graph(output_format(options, ("svg", "dot"), "text"))
    if options.output:
        with output_file(output_path(options)) as file:
            file.write(f"{picture}\n".encode())
    else:
        print(picture)
    return 0
