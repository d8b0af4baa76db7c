"""`roost completion`."""

from argparse import Namespace

import shtab

from roost.cli.parser import build_parser


def main(options: Namespace) -> int:
    print(shtab.complete(build_parser(), options.shell))
    return 0
