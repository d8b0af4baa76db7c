"""Single tasks' logs, as they run or afterwards."""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from roost.common.values import texts_in
from roost.errors import RoostError, suggestion
from roost.files import read_json
from roost.humanize import task_name
from roost.store.journal import Reader, read_logs, replay
from roost.store.layout import Layout, StepLayout
from roost.store.ledger import Ledger
from roost.store.states import read_run
from roost.store.status_file import read_facts
from roost.store.tables import cause_of
from roost.view.status import presence_of


class TaskLog(NamedTuple):
    task: str  # NAME=VALUE ...
    state: str  # done, failed or pending
    host: str = ""
    seconds: float = 0.0
    cause: str = ""
    scratch: str | None = None  # a kept folder: here, or as HOST:PATH
    stdout: bytes = b""
    stderr: bytes = b""


def find_step(layout: Layout, name: str) -> tuple[Layout, StepLayout]:
    """For STEP, or OUTER/INNER in a nested experiment."""
    inner, step = layout.find(name)
    if step.name not in ("", ".", "..") and step.is_current():
        return inner, step
    known = list(step_names(layout))
    if name in known or not known:
        raise RoostError(f"{name} has no results yet in {layout.results}. Run it first.")
    raise RoostError(f"There is no step {name!r} with tasks. {suggestion(name, known)}")


def step_names(layout: Layout) -> Iterator[str]:
    for step in read_run(layout).get("steps", ()):
        if step["kind"] == "experiment":
            yield from (f"{step['name']}/{name}" for name in step_names(layout.nested(step["name"])))
        else:
            yield step["name"]


def matching_tasks(ledger: Ledger, wanted: Mapping[str, str]) -> list[int]:
    if name := next((name for name in wanted if name not in ledger.names), None):
        raise RoostError(f"The step has no parameter {name!r}. {suggestion(name, ledger.names)}")
    hint = next(iter(wanted.values()), "")  # a cheap first test
    tasks = [
        task for task, point in enumerate(ledger.points) if hint in point and wanted.items() <= texts_in(point).items()
    ]
    if not tasks:
        raise RoostError(f"No task has {' '.join(f'{name}={text}' for name, text in wanted.items()) or 'run'}.")
    return sorted(tasks, key=ledger.place) if ledger.places else tasks


def _log_of(step: StepLayout, ledger: Ledger, task: int) -> TaskLog:
    name, result = task_name(ledger.points[task], ledger.labels), ledger.result(task)
    if result is None:
        return TaskLog(name, "pending")
    scratch = f"{result.host}:{result.get('kept')}" if result.get("kept") else None
    if result.get("kept_here") and (step.kept / result.get("kept_here")).exists():
        scratch = str(step.kept / result.get("kept_here"))
    state = "failed" if result.error else "done"
    return TaskLog(name, state, result.host, result.seconds, cause_of(result), scratch, *read_logs(step.logs, result))


def task_logs(layout: Layout, name: str, wanted: Mapping[str, str] | None) -> Iterator[TaskLog]:
    """Without `wanted`: the failed tasks, or the only task. A `dag` step counts as one task."""
    status = read_facts(layout.find(name)[1])
    if "dag" in status and not layout.find(name)[1].is_current():
        cause, _, details = (status.get("error") or "").partition("\n")
        return iter([TaskLog("", status["state"], cause=cause, stderr=details.encode())])
    step = find_step(layout, name)[1]
    ledger = replay(step.journal)
    if wanted is None and len(ledger.points) != 1:
        tasks = [task for task, _ in ledger.failures()]
    else:
        tasks = matching_tasks(ledger, wanted or {})
    return (_log_of(step, ledger, task) for task in tasks)


def follow(layout: Layout, name: str, wanted: Mapping[str, str]) -> Iterator[TaskLog]:
    """A task's log so far, each time that it grows, until the task or the run ends. A running task is preferred."""
    step = layout.find(name)[1]
    reader, task, last, checked_at = Reader(step.journal), None, None, 0.0
    while True:
        ledger, run = reader.catch_up(), read_run(layout).get("id", "")
        is_current = read_facts(step).get("run") == run and ledger.session.startswith(run)
        if task is None and is_current and ledger.points:
            tasks, held = matching_tasks(ledger, wanted), ledger.held_tasks()
            task = min(tasks, key=lambda each: (each not in held, ledger.result(each) is not None))
        if task is not None and ledger.result(task):
            yield _log_of(step, ledger, task)
            return
        if time.monotonic() > checked_at + 3:
            checked_at = time.monotonic()
            if not presence_of(layout).active:
                yield next(task_logs(layout, name, wanted))
                return
            if task is not None and step.follow.exists():
                (step.follow / str(task)).touch()
        if task is not None and (live := read_json(step.follow / f"{task}.json")) and live != last:
            last = live
            yield _log_of(step, ledger, task)._replace(stdout=live[1].encode(), stderr=live[2].encode())
        time.sleep(0.3)
