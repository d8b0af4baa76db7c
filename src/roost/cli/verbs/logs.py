"""`roost logs`."""

import sys
from argparse import Namespace

from roost.cli.arguments import chosen_parameters, experiment_of
from roost.errors import RoostError
from roost.humanize import duration
from roost.view.logs import TaskLog


def main(options: Namespace) -> int:
    if options.follow:
        return _follow(options)
    found = False
    for log in experiment_of(options).logs(options.step, chosen_parameters(options) or ({} if options.all else None)):
        if not options.scratch:
            print_log(log)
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
    for log in experiment_of(options).follow(options.step, chosen_parameters(options)):
        for number, (stream, text) in enumerate(((sys.stdout, log.stdout), (sys.stderr, log.stderr))):
            stream.buffer.write(_unseen(text, shown[number]))
            stream.flush()
            shown[number] = text
    print(log_heading(log), file=sys.stderr)
    return 0


def _unseen(text: bytes, shown: bytes) -> bytes:
    """Once a log has been cut to size, only the end of what was shown may still be in it."""
    return text[len(shown) :] if text.startswith(shown) else text.rpartition(shown[-200:])[2]


def log_heading(log: TaskLog) -> str:
    facts = [log.state + (f" on {log.host} after {duration(log.seconds)}" if log.host else ""), log.cause]
    return f"== {log.task or 'the task'}: {': '.join(filter(None, facts))}"


def print_log(log: TaskLog) -> None:
    print(log_heading(log))
    if log.scratch:
        print(f"-- scratch kept in {log.scratch}")
    for name, text in (("stdout", log.stdout), ("stderr", log.stderr)):
        if text:
            print(f"-- {name}", flush=True)
            sys.stdout.buffer.write(text.removesuffix(b"\n") + b"\n")
