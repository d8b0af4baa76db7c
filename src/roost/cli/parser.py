"""Building the parser of the command line."""

import argparse
from collections.abc import Mapping
from functools import partial
from typing import Any

from roost.cli.flags import VERBS, Verb
from roost.version import VERSION

_ABOUT = """\
Run parameter sweeps where their data is, on this machine or an HTCondor pool.

  roost init exp.toml      write a starting file
  roost run exp.toml       run it here
  roost submit exp.toml    run it on the pool
  roost status exp.toml    see how it is going

Exit status: 0 done, 1 tasks failed, 2 bad file or usage, 130 interrupted."""

_RAW = partial(argparse.RawDescriptionHelpFormatter, width=100)  # measuring the terminal would slow every start


class _Parser(argparse.ArgumentParser):
    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            from roost.errors import suggestion

            raise argparse.ArgumentError(action, f"there is no {value!r}. {suggestion(value, action.choices)}")


def build_parser(wanted: str | None = None) -> argparse.ArgumentParser:
    """Only the `wanted` command is built, if it is one."""
    parser = _Parser(prog="roost", description=_ABOUT, formatter_class=_RAW)
    parser.add_argument("--version", action="version", version=f"roost {VERSION}", help="show the version and exit")
    _add_verbs(parser, {wanted: VERBS[wanted]} if wanted in VERBS else VERBS, "command")
    return parser


def _add_verbs(parser: argparse.ArgumentParser, verbs: Mapping[str, Verb], dest: str) -> None:
    parsers = parser.add_subparsers(dest=dest, metavar=dest.upper(), required=True, title=f"{dest}s", prog=parser.prog)
    for name, verb in verbs.items():
        examples = "examples:\n" + "\n".join(f"  {parser.prog} {name} {example}" for example in verb.examples)
        about = f"{verb.summary[0].upper()}{verb.summary[1:]}.\n{verb.details}".strip()
        own = parsers.add_parser(name, help=verb.summary, description=about, epilog=examples, formatter_class=_RAW)
        for add in verb.flags:
            add(own)
        if verb.verbs:
            _add_verbs(own, verb.verbs, "verb")
