"""Telling the scheduler which steps may still read the files that runners hold."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from roost.common.held import maker_of, step_mark
from roost.scheduler import events
from roost.steward.order import Node
from roost.steward.policy import PlanPlaces, holds_outputs
from roost.steward.steps import Steps
from roost.steward.task_step import Phase, TaskStep

# Making one lost file again can undo results whose own files have just been dropped, and so on for ever.
_REPLANS_BEFORE_KEEPING = 3
_THE_RUN = "(the run)"  # a reader that never has all its tasks


class Readers:
    def __init__(self, steps: Steps, tell: Callable[[events.Event], None]) -> None:
        self._steps = steps
        self._tell = tell
        self._announced: set[str] = set()
        self._replans: Counter[Node] = Counter()
        self._incomplete: dict[Node, int] = {}  # readers that may get more tasks, and how many they have told of
        self.announce(steps.order.all_nodes())

    def announce(self, nodes: Collection[Node]) -> None:
        for node in nodes:
            self._announced.add(node.name)
            if node.step.intermediates or holds_outputs(node.run, node.step):
                readers = list(_readers_of(node))
                for reader in readers:
                    self._incomplete.setdefault(reader, 0)
                is_streamed = any(reader.is_streamed for reader in node.readers)
                names = {each.name for each in readers}
                if self._replans[node] >= _REPLANS_BEFORE_KEEPING:
                    names.add(_THE_RUN)
                is_grouped = any(reader.step.group_by for reader in node.readers)
                self._tell(events.ReadersExpected(node.name, frozenset(names), is_streamed, is_grouped))
                if node.step.intermediates:
                    node.run.top.intermediates.mkdir(exist_ok=True)

    def on_rewound(self, nodes: Collection[Node]) -> None:
        self._tell(events.StepsReplanned(frozenset(node.name for node in nodes)))
        self._replans.update(nodes)
        self._incomplete.clear()
        self.announce(self._steps.order.all_nodes())

    def look(self) -> None:
        under_way = self._steps.under_way
        if not self._announced.issuperset(under_way):  # an experiment that a step wrote has begun
            self.announce([step.node for name, step in under_way.items() if name not in self._announced])
        for node in list(self._incomplete):
            step = under_way.get(node.name)
            is_running = step is not None and step.phase is Phase.RUNNING
            if node.has_ended or (step and is_running and not (step.is_streaming or node.step.rounds)):
                del self._incomplete[node]
                self._tell(events.AllTasksAdded(node.name))
            elif step and is_running and step.plan.rows:
                self._claim(step, step.plan.rows.parents_taken_once())

    def _claim(self, step: TaskStep, parents: Collection[str]) -> None:
        """The tasks that come from one row of these parents all come together."""
        node = step.node
        tasks = range(self._incomplete[node], len(step.ledger.points))
        if tasks:
            self._incomplete[node] = tasks.stop
            prefix, places = node.name.removesuffix(node.step.name), PlanPlaces(step.plan, node.name)
            marks = {step_mark(prefix + parent) for parent in parents if parent not in node.step.reads}
            names = {name for task in tasks for name in places.held_files(task) if maker_of(name) in marks}
            self._tell(events.FilesClaimed(node.name, sorted(names)))


def _readers_of(maker: Node) -> Iterator[Node]:
    node: Node | None = maker
    while node:
        yield from (follower for follower in node.followers if node.step.name in follower.step.sources)
        node = node.outer
