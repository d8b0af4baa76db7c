"""Making intermediates again, when tasks want them and no one holds them.

The tasks that made them are marked to run again, and their steps are planned anew, with every step that follows. So
signatures decide what other bytes undo, just as after an edit. That waits until those steps have nothing else to
run, so that no task is cut short and many losses cost one replanning.

A step that was told of a row whose outputs never came home is planned anew in the same way.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Reversible
from itertools import filterfalse
from typing import NamedTuple

from roost.common.held import maker_of, step_mark
from roost.errors import RoostError
from roost.plan.plan import Plan
from roost.plan.reruns.remakes import makers_among, read_by, steps_that_made, why_not_made
from roost.scheduler import events
from roost.scheduler.actions import Note
from roost.scheduler.scheduler import Scheduler
from roost.steward.order import Node
from roost.steward.readers import Readers
from roost.steward.session import Session
from roost.steward.steps import Steps
from roost.steward.task_step import Phase
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.ledger import Ledger
from roost.store.remakes import add_remakes

_LOOK_EVERY = 0.2
_MOST_TIMES = 10  # that one task's files are made again

LostFiles = Mapping[str, Mapping[int, list[str]]]  # by step and task


class Makers(NamedTuple):
    ledger: Ledger
    tasks: list[int]


class Remaking:
    def __init__(
        self, layout: Layout, session: Session, steps: Steps, scheduler: Scheduler, tell: Callable[[events.Event], None]
    ) -> None:
        self.readers = Readers(steps, tell)
        self._layout = layout
        self._session = session
        self._steps = steps
        self._scheduler = scheduler
        self._tell = tell
        self._look_at = 0.0
        self._times: Counter[tuple[str, str]] = Counter()  # by the reader's step, and its task's folder

    def look(self, now: float) -> None:
        """Call it when no action waits to be carried out."""
        stuck = [self._steps.open[name].node for name in self._scheduler.stuck_steps()]
        misled = [step.node for step in self._steps.under_way.values() if step.node.is_misled]
        if not (stuck or misled) or now < self._look_at:
            return
        self._look_at = now + _LOOK_EVERY
        if not all(map(self._is_still, self._steps.order.downstream_of([*stuck, *misled]))):
            return
        lost = {node.name: self._scheduler.lost_files(node.name) for node in stuck}
        names = {name for tasks in lost.values() for names in tasks.values() for name in names}
        nodes = {node.name: node for node in self._steps.order.all_nodes() if not node.step.skip}
        makers = [nodes[name] for name in steps_that_made(self._layout, names) if name in nodes]
        affected = self._steps.order.downstream_of([*stuck, *misled, *makers])
        if self._can_rewind(affected) and not self._give_up(lost, nodes.keys()):
            to_remake = self._lineage(names, nodes.values())
            if self._can_rewind(wider := self._steps.order.downstream_of([*affected, *to_remake])):
                self._rewind(wider, to_remake)
            else:
                self._rewind(affected, {node: to_remake[node] for node in makers if node in to_remake})

    def _lineage(self, names: Iterable[str], nodes: Reversible[Node]) -> dict[Node, Makers]:
        """The tasks that made these files, and those that made the lost files which they read, and so on back.

        What this misses is found when its reader is parked, but a long chain would then be planned once for each link.
        """
        found: dict[Node, Makers] = {}
        wanted = set(names)
        marks = set(map(maker_of, wanted))
        for node in reversed(nodes):
            if step_mark(node.name) not in marks:
                continue
            ledger = replay(node.run.layout.step(node.step.name).journal)
            if tasks := makers_among(ledger.successes(), wanted):
                found[node] = Makers(ledger, tasks)
                lost = set(filterfalse(self._scheduler.is_held, _read_by(node, found[node])))
                wanted |= lost
                marks.update(map(maker_of, lost))
        return found

    def _can_rewind(self, affected: Collection[Node]) -> bool:
        """A parent that is running has already passed on rows that a new plan would miss."""
        others = [node for node in self._steps.order.all_nodes() if node not in affected and not node.has_ended]
        is_fed = any(node.has_begun and reader in affected for node in others for reader in node.readers)
        return not is_fed and all(map(self._is_still, affected))

    def _is_still(self, node: Node) -> bool:
        step = self._steps.under_way.get(node.name)
        if step is None:
            return not self._steps.is_busy_with(node)
        is_listening = step.phase is Phase.RUNNING and not (step.is_taking_rows or step.has_failed)
        return is_listening and not (node.name in self._steps.open and self._scheduler.can_run(node.name))

    def _give_up(self, lost: LostFiles, selected: Collection[str]) -> bool:
        """Returns whether any task was failed."""
        causes: dict[tuple[str, str], list[int]] = {}
        left_out = {step for step in self._all_makers(lost) if step not in selected}
        for step, tasks in lost.items():
            for task, names in tasks.items():
                if left_out and (makers := left_out.intersection(steps_that_made(self._layout, names))):
                    causes.setdefault((step, self._why_left_out(min(makers))), []).append(task)
                elif self._times[self._key(step, task)] >= _MOST_TIMES:
                    cause = f"the intermediates that it reads were made {_MOST_TIMES} times over, and lost each time"
                    causes.setdefault((step, cause), []).append(task)
        for (step, cause), failing in causes.items():
            self._tell(events.LostFilesGivenUp(step, failing, cause))
        if not causes:
            self._times.update(self._key(step, task) for step, tasks in lost.items() for task in tasks)
        return bool(causes)

    def _all_makers(self, lost: LostFiles) -> list[str]:
        return steps_that_made(self._layout, (n for tasks in lost.values() for names in tasks.values() for n in names))

    def _why_left_out(self, maker: str) -> str:
        if any(node.name == maker for node in self._steps.order.all_nodes()):
            return f"the intermediates of {maker} are gone, and it is skipped. Take off its `skip`."
        return why_not_made(maker)

    def _key(self, step: str, task: int) -> tuple[str, str]:
        return step, self._steps.open[step].ledger.place(task)

    def _rewind(self, affected: Collection[Node], to_remake: Mapping[Node, Makers]) -> None:
        """The marks come last: a steward that found one would take the later steps' statuses for final."""
        self._steps.rewind(affected)
        for node, (ledger, tasks) in to_remake.items():
            results = {ledger.points[task]: ledger.results[ledger.points[task]] for task in tasks}
            add_remakes(node.run.layout.step(node.step.name), node.run.id, results)
            reason = "a later step wants its intermediates, and no host has them"
            self._session.history.add_tasks(Note("made again", reason, node.name, tasks=tasks), ledger)
        self.readers.on_rewound(affected)


def _read_by(node: Node, makers: Makers) -> set[str]:
    """The held files that these tasks read, if that is settled."""
    sources = [node.run.spec.steps[name] for name in node.step.sources]
    if not (node.has_ended and any(step.intermediates or step.experiment for step in sources)):
        return set()
    try:
        plan = Plan(node.run, node.step, lambda: ())
    except (RoostError, OSError):  # its own planning will report this
        return set()
    points = {makers.ledger.points[task] for task in makers.tasks}
    return read_by(plan, [task for task, point in enumerate(plan.points) if point in points])
