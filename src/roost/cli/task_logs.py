"""Printing a task's log."""

from __future__ import annotations

import sys

from roost.humanize import duration
from roost.view.logs import TaskLog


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
