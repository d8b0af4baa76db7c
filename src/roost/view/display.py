"""A run's status as text for people."""

from __future__ import annotations

import re
from collections.abc import Iterator

from roost.humanize import counted, duration, listed
from roost.store import states
from roost.view.status import NOT_STARTED, Status, StepStatus

_COLOURS = {states.FAILED: 31, states.INTERRUPTED: 33, states.BLOCKED: 33, states.RUNNING: 36, states.DONE: 32}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def status_text(status: Status, colour: bool = False, brief: bool = False) -> str:
    """Trouble first. `brief` leaves out the tasks' own output."""
    if not status.steps:
        return f"Nothing has run in {status.results} yet."
    width = max(len(step.name) for step in status.steps)
    lines = []
    for step in sorted(status.steps, key=StepStatus.urgency):
        state = f"{step.state:<11}"
        state = f"\x1b[{_COLOURS[step.state]}m{state}\x1b[0m" if colour and step.state in _COLOURS else state
        lines.append(f"{step.name:<{width}}  {state}  {_summary(step)}".rstrip())
        lines += [f"    {_CONTROL.sub('?', line)}" for text in _details(step, brief) for line in text.split("\n")]
    if status.state == NOT_STARTED:
        lines.append("The DAG is written, but isn't in the queue.")
    elif status.state == states.INTERRUPTED:
        lines.append("The run was stopped. Start it again to resume.")
    return "\n".join(lines)


def _summary(step: StepStatus) -> str:
    parts = [f"{count:,} {word}" for count, word in ((step.failed, "failed"), (step.held, "held")) if count]
    if step.failed and step.state == states.DONE:
        parts[0] += " (allowed; see missing.csv)"
    if step.total is not None:
        unstarted = step.state in (states.WAITING, states.BLOCKED)
        parts.append(counted(step.total, "task") if unstarted else f"{step.done:,} of {step.total:,} done")
    if step.reused:
        parts[-1:] = [f"{parts[-1] if parts else ''} ({step.reused:,} from before)"]
    if step.running:
        parts.append(f"{step.running:,} running on {counted(len([n for n in step.hosts.values() if n]), 'host')}")
    if step.rate:
        parts.append(f"{step.rate:,.{step.rate < 10:d}f}/s" if step.rate >= 0.5 else f"{step.rate * 3600:,.0f}/h")
    if step.seconds_left:
        parts.append(f"{duration(step.seconds_left)} left")
    elif step.seconds is not None and step.done > step.reused and step.state != states.RUNNING:
        parts.append(duration(step.seconds))
    if step.rounds:
        parts.append(
            "rounds reached max without converging" if step.rounds == states.REACHED_MAX else f"rounds {step.rounds}"
        )
    elif step.round is not None:
        parts.append(f"round {step.round}")
    return ", ".join([*parts, *filter(None, [step.note, "" if step.selected else "left out by --only"])])


def _details(step: StepStatus, brief: bool) -> Iterator[str]:
    if step.error:
        yield step.error
    for group in step.failures:
        on = f" on {listed(group['hosts'], 3)}" if group["hosts"] else ""
        yield f"{counted(group['count'], 'task')} failed{on}: {group['cause']}"
        shown = []
        for example in () if brief else group["examples"]:
            own_cause = f": {example['cause']}" if example["cause"] != group["cause"] else ""
            if example["task"] or own_cause:
                yield f"  {example['task']}{own_cause}"
            if example["stderr"][-1:] not in shown:
                shown.append(example["stderr"][-1:])
                yield from (f"    | {line}" for line in example["stderr"])
        if not brief and group["count"] > len(group["examples"]):
            yield f"  and {group['count'] - len(group['examples']):,} more; `roost logs` shows them all"
    yield from (f"{host} is avoided: {cause}" for host, cause in step.avoided.items())
    yield from (f"waiting: {reason}" for reason in step.waits)
