"""Running one task again on this machine, to see why it failed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from roost.backends.local.fork_server import ForkServer
from roost.common.folders import remove
from roost.control.launch import conduct
from roost.errors import RoostError
from roost.files import read_json
from roost.humanize import task_name
from roost.plan.run import Options, Origin, Run, new_context
from roost.spec.sweep import Points
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.view.logs import TaskLog, find_step, matching_tasks, task_logs
from roost.view.status import read_run


def replay_task(origin: Origin, layout: Layout, name: str, wanted: Mapping[str, str] | None) -> TaskLog:
    """Run a task here, from the file and inputs as they are now, in a folder of its own. No result changes."""
    inner, step_layout = find_step(layout, name)
    ledger = replay(step_layout.journal)
    failed = [task for task, _ in ledger.failures()]
    tasks = failed[:1] if wanted is None and failed else matching_tasks(ledger, wanted or {})
    if len(tasks) > 1:
        raise RoostError(
            f"{len(tasks):,} tasks match. Name one, like: {task_name(ledger.points[tasks[0]], ledger.labels)}"
        )
    if inner.results != layout.results:
        outer = read_run(Layout(inner.results.parent)) or {}
        file = next(step["file"] for step in outer["steps"] if step["name"] == inner.results.name)
        origin = Origin(file, os.path.dirname(file))
    trial = Layout(layout.replay)
    remove(str(trial.results))
    trial.create()
    trial.steps.mkdir()
    options = Options((read_run(inner) or {})["overrides"], only=(step_layout.name,), keep_scratch=True)
    run = Run(origin, trial.results, options, new_context(trial.results, False))
    for earlier in run.steps[0].after:
        (trial.results / earlier).symlink_to(inner.results / earlier)
        (trial.steps / earlier).symlink_to(inner.steps / earlier)
    alone: dict[str, Any] = dict.fromkeys(("rounds", "best", "merge", "publish", "on", "scratch_dir", "cache_dir"))
    run.steps = [run.steps[0]._replace(**alone, each_host=False, retries=0, skip=False)]
    run.picked = Points(tuple(ledger.names), [ledger.points[tasks[0]]])
    with ForkServer(run.context.environment) as fork_server:
        conduct(run, None, fork_server, None)
    if error := (read_json(trial.step(step_layout.name).status) or {}).get("error"):
        raise RoostError(error)
    return next(task_logs(trial, step_layout.name, None))
