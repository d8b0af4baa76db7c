"""Running one task again on this machine, to see why it failed."""

import os
from collections.abc import Mapping
from typing import Any

from roost.backends.local.fork_server import ForkServer
from roost.common.folders import remove
from roost.common.held import is_held
from roost.common.hosts import this_host
from roost.control.launch import conduct
from roost.errors import RoostError
from roost.humanize import task_name
from roost.plan.plan import Plan
from roost.plan.reruns.remakes import makers_among, read_by, steps_that_made
from roost.plan.run import Options, Origin, Run, new_context
from roost.spec.model import Step
from roost.spec.points.sweep import Points
from roost.store.intermediates import entries_of
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.ledger import Ledger
from roost.store.states import read_run
from roost.store.status_file import read_facts
from roost.view.logs import TaskLog, find_step, matching_tasks, task_logs


def replay_task(origin: Origin, layout: Layout, name: str, wanted: Mapping[str, str] | None) -> TaskLog:
    """Run a task here, from the file and inputs as they are now, in a folder of its own. No result changes."""
    ledger = replay(find_step(layout, name)[1].journal)
    failed = [task for task, _ in ledger.failures()]
    tasks = failed[:1] if wanted is None and failed else matching_tasks(ledger, wanted or {})
    if len(tasks) > 1:
        raise RoostError(
            f"{len(tasks):,} tasks match. Name one, like: {task_name(ledger.points[tasks[0]], ledger.labels)}"
        )
    replayer = _Replayer(origin, layout)
    try:
        return replayer.perform(name, ledger, tasks[0])
    finally:
        remove(str(layout.replay_inputs))


class _Replayer:
    """The intermediates that a task reads are made first, by replaying the tasks that made them."""

    def __init__(self, origin: Origin, layout: Layout) -> None:
        self._origin = origin
        self._layout = layout
        self._trial = Layout(layout.replay)
        self._made: dict[str, str] = {}  # the paths of private copies, by their held files' names

    def perform(self, name: str, ledger: Ledger, task: int) -> TaskLog:
        run = self._run_of(name, ledger, task)
        step = run.steps[0]
        if any(run.spec.steps[each].intermediates or run.spec.steps[each].experiment for each in step.sources):
            run.dry = True
            self._make(read_by(Plan(run, step, lambda: [this_host()]), [0]))
            run = self._run_of(name, ledger, task)
            run.stand_ins = self._made
        with ForkServer(run.context.environment) as fork_server:
            conduct(run, None, fork_server, None)
        if error := read_facts(self._trial.step(step.name)).get("error"):
            raise RoostError(error)
        return next(task_logs(self._trial, step.name, None))

    def _make(self, names: set[str]) -> None:
        for maker in steps_that_made(self._layout, names):
            ledger = replay(self._layout.find(maker)[1].journal)
            for task in makers_among(ledger.successes(), names - self._made.keys()):
                self._make_files_of(maker, ledger, task)
        if names - self._made.keys():
            raise RoostError("The task reads intermediates that were made in another results folder. Run it again.")

    def _make_files_of(self, maker: str, ledger: Ledger, task: int) -> None:
        self.perform(maker, ledger, task)
        step = self._trial.step(maker.rpartition("/")[2])
        before, now = ledger.result(task), replay(step.journal).result(0)
        assert before and now
        what = f"{maker} {task_name(ledger.points[task], ledger.labels)}".strip()
        if now.error:
            raise RoostError(f"Its intermediates can't be made again, as {what} failed: {now.error['message']}")
        kept = self._layout.replay_inputs / str(len(self._made))
        self._layout.replay_inputs.mkdir(exist_ok=True)
        (step.results / now.get("folder")).rename(kept)
        for entry in filter(is_held, entries_of(before, str(kept))):
            if not os.path.isfile(entry.path):
                raise RoostError(f"{what} no longer makes {os.path.relpath(entry.path, kept)}. Run it again.")
            self._made[entry.target] = entry.path

    def _run_of(self, name: str, ledger: Ledger, task: int) -> Run:
        origin, layout, trial = self._origin, self._layout, self._trial
        inner, step_layout = find_step(layout, name)
        if inner.results != layout.results:
            outer = read_run(Layout(inner.results.parent))
            file = next(step["file"] for step in outer["steps"] if step["name"] == inner.results.name) or ""
            origin = Origin(file, os.path.dirname(file))
        remove(str(trial.results))
        trial.create()
        trial.steps.mkdir()
        options = Options(read_run(inner)["overrides"], keep_scratch=True)
        run = Run(origin, trial.results, options, new_context(trial.results, False))
        step = run.spec.steps.get(step_layout.name)
        if not (step and step.stages):
            raise RoostError(f"{run.spec.source.label} no longer has a step {step_layout.name} with tasks to replay.")
        for earlier in step.after:
            (trial.results / earlier).symlink_to(inner.results / earlier)
            (trial.steps / earlier).symlink_to(inner.steps / earlier)
        run.steps = [_on_its_own(step)]
        run.picked = Points(tuple(ledger.names), [ledger.points[task]])
        return run


def _on_its_own(step: Step) -> Step:
    """With nothing that concerns other tasks or hosts, and with its intermediates where they can be seen."""
    unset: dict[str, Any] = dict.fromkeys(("rounds", "best", "merge", "publish", "on", "scratch_dir", "cache_dir"))
    outputs = (*step.outputs, *step.intermediates)
    return step._replace(**unset, each_host=False, retries=0, skip=False, outputs=outputs, intermediates=())
