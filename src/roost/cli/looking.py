"""The commands that show how a run went."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from roost.api import Untyped
from roost.cli.running import experiment_of
from roost.cli.terminal import live, show
from roost.errors import RoostError
from roost.files import replacing
from roost.humanize import duration
from roost.store import states

if TYPE_CHECKING:
    from roost.view.logs import TaskLog


def status(options: Namespace) -> int:
    experiment = experiment_of(options)
    if options.watch:
        with live() as watcher:
            experiment.wait(watcher)
    if options.json:
        print(json.dumps(experiment.status().as_dict(), indent=2))
    else:
        show(experiment.status())
    return 0


def _format(options: Namespace, known: Collection[str], default: str) -> str:
    ending = Path(options.output or "").suffix[1:].lower()
    return str(options.format or (ending if ending in known else default))


def _output(options: Namespace) -> Path:
    if Path(options.output).resolve() == Path(options.file).resolve():
        raise RoostError(f"-o {options.output} would overwrite the experiment file. Give another name.")
    return Path(options.output)


def results(options: Namespace) -> int:
    experiment, format = experiment_of(options), _format(options, ("json", "parquet", "xlsx"), "csv")
    if options.output:
        with replacing(_output(options)) as file:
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


def _where(options: Namespace) -> dict[str, Untyped] | None:
    return {name: Untyped(text) for name, text in options.where} or None


def _heading(log: TaskLog) -> str:
    facts = [log.state + (f" on {log.host} after {duration(log.seconds)}" if log.host else ""), log.cause]
    return f"== {log.task or 'the task'}: {': '.join(filter(None, facts))}"


def _print(log: TaskLog) -> None:
    print(_heading(log))
    if log.scratch:
        print(f"-- scratch kept in {log.scratch}")
    for name, text in (("stdout", log.stdout), ("stderr", log.stderr)):
        if text:
            print(f"-- {name}", flush=True)
            sys.stdout.buffer.write(text.removesuffix(b"\n") + b"\n")


def logs(options: Namespace) -> int:
    if options.follow:
        return _follow(options)
    found = False
    for log in experiment_of(options).logs(options.step, _where(options) or ({} if options.all else None)):
        if not options.scratch:
            _print(log)
        elif log.scratch:
            print(log.scratch)
        found |= bool(log.scratch) or not options.scratch
    if options.scratch and not found:
        raise RoostError('No scratch folder was kept. Set keep_scratch = "failed", or use `roost replay`.')
    if not found:
        print("No task has failed. Choose tasks with NAME=VALUE, or --all.")
    return 0


def _follow(options: Namespace) -> int:
    shown = [b"", b""]
    for log in experiment_of(options).follow(options.step, _where(options)):
        for number, (stream, text) in enumerate(((sys.stdout, log.stdout), (sys.stderr, log.stderr))):
            stream.buffer.write(_unseen(text, shown[number]))
            stream.flush()
            shown[number] = text
    print(_heading(log), file=sys.stderr)
    return 0


def _unseen(text: bytes, shown: bytes) -> bytes:
    """Once a log has been cut to size, only the end of what was shown may still be in it."""
    return text[len(shown) :] if text.startswith(shown) else text.rpartition(shown[-200:])[2]


def replay(options: Namespace) -> int:
    log = experiment_of(options).replay(options.step, _where(options))
    _print(log)
    return int(log.state != "done")


def report(options: Namespace) -> int:
    print(experiment_of(options).report(options.output and _output(options)))
    return 0


def graph(options: Namespace) -> int:
    picture = experiment_of(options).graph(_format(options, ("svg", "dot"), "text"))
    if options.output:
        _output(options).write_text(picture + "\n")
    else:
        print(picture)
    return 0
