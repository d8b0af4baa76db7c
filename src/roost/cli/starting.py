"""The commands for getting started."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from roost.errors import RoostError


class ShowVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"roost {version('roost')}")
        parser.exit()


def init(options: argparse.Namespace) -> int:
    from importlib.resources import files

    try:
        with Path(options.file).open("xb") as file:
            file.write(files("roost.spec").joinpath("template.toml").read_bytes())
    except FileExistsError:
        raise RoostError(f"{options.file} is there already. Give another name.") from None
    print(f"Wrote {options.file}. Try: roost run {options.file}")
    return 0


def doctor(options: argparse.Namespace) -> int:
    from roost.control.doctor import diagnose

    healthy = True
    for finding in diagnose(options.wait):
        healthy &= not finding.fatal
        print(
            f"{'PROBLEM' if finding.fatal else 'ok' if finding.good else 'note':<8} {finding.subject}: {finding.fact}"
        )
        print(f"{'':<9}  {finding.consequence}", flush=True)
    return int(not healthy)


def schema(options: argparse.Namespace) -> int:
    from roost.spec.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return 0


def completion(options: argparse.Namespace) -> int:
    import shtab

    from roost.cli.parser import build_parser

    print(shtab.complete(build_parser(), options.shell))
    return 0
