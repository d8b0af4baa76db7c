"""Running an experiment's steps here, each as soon as those before it are done. On a pool, DAGMan does this."""

from __future__ import annotations

import threading
from collections import defaultdict
from queue import SimpleQueue

from roost.backends.local.computer import Computer
from roost.backends.local.nursery import Nursery
from roost.backends.local.pool import LocalPool
from roost.plan.run import Run
from roost.spec.model import Step
from roost.steward.gate import open_generated, passed_over
from roost.steward.step import conduct_step
from roost.store import states


class Conductor:
    def __init__(self, cores: int, nursery: Nursery) -> None:
        self.computer = Computer(cores, nursery)
        self.stop = threading.Event()
        self._room = threading.Semaphore(max(8, 2 * cores))  # for stewards, which each hold some files open

    def conduct(self, run: Run) -> str:
        selected = {step.name for step in run.steps}
        awaited = {step.name: selected.intersection(step.after) for step in run.steps}
        followers = defaultdict(list)
        for step in run.steps:
            for name in awaited[step.name]:
                followers[name].append(step)
        ended: SimpleQueue[tuple[str, str | BaseException]] = SimpleQueue()
        outcomes: list[str | BaseException] = []
        ready, started = [step for step in run.steps if not awaited[step.name]], 0
        while True:
            for step in () if self.stop.is_set() else ready:
                threading.Thread(target=self._report, args=(run, step, ended), daemon=True).start()
                started += 1
            if len(outcomes) == started:
                break
            name, outcome = ended.get()
            outcomes.append(outcome)
            ready = []
            for step in followers[name] if outcome in states.LET_OTHERS_START else ():
                awaited[step.name].remove(name)
                ready += [] if awaited[step.name] else [step]
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return states.overall([*map(str, outcomes), *[states.BLOCKED] * (started < len(selected))])

    def _report(self, run: Run, step: Step, ended: SimpleQueue[tuple[str, str | BaseException]]) -> None:
        try:
            ended.put((step.name, passed_over(run, step) or self._conduct_step(run, step)))
        except BaseException as error:
            self.stop.set()
            ended.put((step.name, error))

    def _conduct_step(self, run: Run, step: Step) -> str:
        if step.experiment:
            inner = run.nested.get(step.name) or open_generated(run, step)
            return self.conduct(inner) if inner else states.FAILED
        pool = LocalPool(self.computer, step, run.layout.step(step.name))
        with self._room:
            return states.INTERRUPTED if self.stop.is_set() else conduct_step(run, step, pool, run.id, self.stop)
