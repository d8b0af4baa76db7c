"""From parsed arguments to what `roost.api` takes."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from roost.api import Experiment
from roost.control.options import RunOptions, Untyped
from roost.errors import RoostError


def experiment_of(options: Namespace) -> Experiment:
    return Experiment(options.file, dir=options.dir)


def run_options(options: Namespace) -> RunOptions:
    overrides = {name: Untyped(text) for name, text in options.set}
    return RunOptions(
        set=overrides,
        only=options.only,
        rerun=options.rerun,
        accept=options.accept,
        limit=options.limit,
        keep_scratch=options.keep_scratch,
    )


def command_line(verb: str, options: Namespace) -> str:
    import shlex

    return shlex.join(["roost", verb, options.file, *(["--dir", options.dir] if options.dir else [])])


def output_format(options: Namespace, known: Collection[str], default: str) -> str:
    ending = Path(options.output or "").suffix[1:].lower()
    return str(options.format or (ending if ending in known else default))


def output_path(options: Namespace) -> Path:
    if Path(options.output).resolve() == Path(options.file).resolve():
        raise RoostError(f"-o {options.output} would overwrite the experiment file. Give another name.")
    return Path(options.output)


def chosen_parameters(options: Namespace) -> dict[str, Untyped] | None:
    return {name: Untyped(text) for name, text in options.where} or None
