"""A run's status: its fields for programs, and its text for people."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from roost.humanize import counted, duration, listed, size
from roost.store import states
from roost.store.status_file import FailureGroup

_COLOURS = {states.FAILED: 31, states.INTERRUPTED: 33, states.BLOCKED: 33, states.RUNNING: 36, states.DONE: 32}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


NOT_STARTED = "not started"


class StepStatus(NamedTuple):
    name: str  # OUTER/INNER within a nested experiment
    state: str
    after: list[str]
    kind: str = "tasks"
    total: int | None = None
    done: int = 0
    failed: int = 0
    held: int = 0  # jobs
    running: int = 0
    pending: int = 0
    reused: int = 0  # of those done, how many by earlier runs
    evictions: int = 0  # times that a task had to start again because its job was taken away
    rate: float | None = None  # tasks a second
    seconds: float | None = None
    seconds_left: float | None = None
    seconds_overdue: float | None = None  # for which a task has run, if that is far longer than the finished ones took
    waits: list[str] = []  # noqa: RUF012 (never changed)
    failures: list[FailureGroup] = []  # noqa: RUF012
    error: str | None = None
    bad_file: bool = False
    note: str | None = None
    round: int | None = None
    rounds: str | None = None  # how they ended
    hosts: dict[str, int] = {}  # noqa: RUF012 (tasks running on each)
    avoided: dict[str, str] = {}  # noqa: RUF012
    traffic: dict[str, int] = {}  # noqa: RUF012
    selected: bool = True

    def urgency(self) -> tuple[bool, int]:
        """To sort by, trouble first. Steps that need no attention keep their order."""
        rank = min(states.BY_URGENCY.index(self.state), states.BY_URGENCY.index(states.TRIAL))
        return not (self.failed or self.held or self.state == states.FAILED), rank


class Status(NamedTuple):
    state: str
    steps: list[StepStatus]
    active: bool = False
    on_pool: bool = False
    results: str = ""
    superseded: int = 0  # bytes that `clean` would free
    error: str | None = None  # of the whole run

    @property
    def ok(self) -> bool:
        return self.state in (states.DONE, states.TRIAL)

    @property
    def exit_code(self) -> int:
        if self.ok or self.active:
            return 0
        return 2 if any(step.bad_file and step.selected for step in self.steps) else 1

    def step(self, name: str) -> StepStatus:
        return {step.name: step for step in self.steps}[name]

    def as_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "steps": [step._asdict() for step in self.steps]}

    def __repr__(self) -> str:
        return status_text(self)


Watcher = Callable[[Status], None]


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
        lines += [f"    {printable(line)}" for text in _details(step, brief) for line in text.split("\n")]
    if status.error:
        lines.append(printable(status.error))
    elif status.state == NOT_STARTED:
        lines.append("The DAG is written, but isn't in the queue.")
    elif status.state == states.INTERRUPTED:
        lines.append("The run was stopped. Start it again to resume.")
    if status.superseded:
        lines.append(f"Superseded results take {size(status.superseded)}; `roost clean` frees it.")
    return "\n".join(lines)


def printable(text: str) -> str:
    """Without the characters that could steer a terminal."""
    return _CONTROL.sub("?", text)


def _summary(step: StepStatus) -> str:
    parts = [f"{count:,} {word}" for count, word in ((step.failed, "failed"), (step.held, "held")) if count]
    if step.failed and step.state == states.DONE:
        parts[0] += " (allowed; see missing.csv)"
    if step.total is not None:
        unstarted = step.state in (states.WAITING, states.BLOCKED) and step.seconds is None
        parts.append(counted(step.total, "task") if unstarted else f"{step.done:,} of {step.total:,} done")
    if step.reused:
        parts.append(f"{parts.pop() if parts else ''} ({step.reused:,} from before)")
    if step.running:
        parts.append(f"{step.running:,} running on {counted(len([n for n in step.hosts.values() if n]), 'host')}")
    if step.evictions:
        parts.append(counted(step.evictions, "eviction"))
    if step.rate:
        parts.append(_rate(step.rate))
    if step.seconds_left and step.seconds_overdue:
        overdue = f"a task has run for {duration(step.seconds_overdue)}, far longer than most"
        parts.append(f"perhaps {duration(step.seconds_left)} left ({overdue})")
    elif step.seconds_left:
        parts.append(f"{duration(step.seconds_left)} left")
    elif step.seconds is not None and step.done > step.reused and step.state != states.RUNNING:
        parts.append(duration(step.seconds))
    if step.rounds == states.REACHED_MAX:
        parts.append("rounds reached max without converging")
    elif step.rounds:
        parts.append(f"rounds {step.rounds}")
    elif step.round is not None:
        parts.append(f"round {step.round}")
    return ", ".join([*parts, *filter(None, [step.note, "" if step.selected else "left out by --only"])])


def _rate(per_second: float) -> str:
    if per_second < 0.5:
        return f"{per_second * 3600:,.0f}/h"
    return f"{per_second:.1f}/s" if per_second < 10 else f"{per_second:,.0f}/s"


def _details(step: StepStatus, brief: bool) -> Iterator[str]:
    if step.error:
        yield step.error
    for group in step.failures:
        on = f" on {listed(group['hosts'], 3)}" if group["hosts"] else ""
        yield f"{counted(group['count'], 'task')} failed{on}: {group['cause']}"
        if brief:
            continue
        shown = []
        for example in group["examples"]:
            own_cause = f": {example['cause']}" if example["cause"] != group["cause"] else ""
            if example["task"] or own_cause:
                yield f"  {example['task']}{own_cause}"
            if example["stderr"][-1:] not in shown:
                shown.append(example["stderr"][-1:])
                yield from (f"    | {line}" for line in example["stderr"])
        if group["count"] > len(group["examples"]):
            yield f"  and {group['count'] - len(group['examples']):,} more; `roost logs` shows them all"
    yield from (f"{host} is avoided: {cause}" for host, cause in step.avoided.items())
    yield from (reason if step.state == states.BLOCKED else f"waiting: {reason}" for reason in step.waits)
