"""The commands that start, steer and stop a run."""

from __future__ import annotations

import os
import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable

from roost.api import Experiment, RunOptions, Untyped
from roost.cli.terminal import live, show
from roost.errors import RoostError
from roost.humanize import counted, listed, size
from roost.view.status import Status, Watcher


def experiment_of(options: Namespace) -> Experiment:
    return Experiment(options.file, dir=options.dir)


def _flags(options: Namespace) -> RunOptions:
    overrides = {name: Untyped(text) for name, text in options.set}
    return RunOptions(
        set=overrides,
        only=options.only,
        rerun=options.rerun,
        accept=options.accept,
        limit=options.limit,
        keep_scratch=options.keep_scratch,
    )


def _command(verb: str, options: Namespace) -> str:
    return shlex.join(["roost", verb, options.file, *(["--dir", options.dir] if options.dir else [])])


def _to_the_end(go: Callable[[Watcher | None], Status], if_interrupted: str) -> int:
    try:
        with live() as watcher:
            status = go(watcher)
    except KeyboardInterrupt:
        print(if_interrupted, file=sys.stderr)
        raise
    show(status, sys.stdout if status.ok else sys.stderr)
    if status.ok:
        print(f"Results are in {os.path.relpath(status.results)}")
    return status.exit_code


def run(options: Namespace) -> int:
    experiment = experiment_of(options)
    stopped = "Stopped. Finished tasks are kept; the same command resumes."
    return _to_the_end(lambda watcher: experiment.run(options.jobs, watcher, **_flags(options)), stopped)


def submit(options: Namespace) -> int:
    experiment = experiment_of(options)
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    if options.wait:
        goes_on = f"If the run was submitted, it goes on. `{_command('cancel', options)}` stops it."
        return _to_the_end(lambda watcher: experiment.submit(True, watcher, **_flags(options)), goes_on)
    experiment.submit(**_flags(options))
    print(f"Submitted; you may log out. `{_command('status', options)}` shows how it is going.")
    return 0


def compile_dag(options: Namespace) -> int:
    print(experiment_of(options).compile(**_flags(options)))
    return 0


def check(options: Namespace) -> int:
    forecasts = experiment_of(options).check(**_flags(options))
    width = max(len(each.step) for each in forecasts)
    for each in forecasts:
        parts = [] if each.total is None else [counted(each.total, "task")]
        if each.total is not None and each.to_run is not None:
            why = "; ".join(
                f"{count:,}: {reason}" if len(each.reasons) > 1 else reason for reason, count in each.reasons.items()
            )
            parts.append(f"{each.to_run:,} would run ({why or 'all done'})")
        print(f"{each.step:<{width}}  {', '.join([*parts, *filter(None, [each.note])])}")
    for warning in dict.fromkeys(warning for each in forecasts for warning in each.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    return 0


def cancel(options: Namespace) -> int:
    print("Stopped. Finished tasks are kept." if experiment_of(options).cancel() else "Nothing is running.")
    return 0


def clean(options: Namespace) -> int:
    experiment = experiment_of(options)
    if options.results and not options.yes:
        print(f"Delete all results in {experiment.folder}? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise RoostError("Nothing was deleted. Answer y, or pass --yes.")
    print(f"Freed {size(experiment.clean(options.results))}.")
    return 0


def drain(options: Namespace) -> int:
    experiment = experiment_of(options)
    if options.undo:
        experiment.undrain(options.host)
        print(f"{options.host} takes tasks again.")
    elif needing := experiment.drain(options.host, options.wait):
        print(f"{options.host} is draining. It may still be needed by {listed(needing)}.")
    else:
        print(f"{options.host} is drained: this experiment no longer needs it.")
    return 0
