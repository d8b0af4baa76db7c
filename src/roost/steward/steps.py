"""Taking each step through its phases. Whatever is slow about one happens in the background."""

import errno
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import TypeVar

from roost.errors import Interrupted, RoostError, StepFailed
from roost.plan.rows.news import Delivery
from roost.plan.run import Run
from roost.scheduler import events
from roost.steward.background import Background, Lane, reraise
from roost.steward.order import Node, StepOrder
from roost.steward.pool import Refused
from roost.steward.progress import Progress
from roost.steward.session import Session
from roost.steward.streams import next_delivery
from roost.steward.task_step import Phase, TaskStep
from roost.store import states
from roost.store.journal import Journal

T = TypeVar("T")

_MOST_AT_ONCE = 256  # each holds its journal open
STEP_ERRORS = (RoostError, Refused, OSError, MemoryError)


class Steps:
    """`tell` passes an event to the scheduler, and `before_closing` is called while it still knows the step."""

    def __init__(
        self,
        run: Run,
        session: Session,
        background: Background,
        tell: Callable[[events.Event], None],
        before_closing: Callable[[TaskStep], None],
    ) -> None:
        self._session = session
        self._background = background
        self._tell = tell
        self._before_closing = before_closing
        self.order = StepOrder(run)
        self.under_way: dict[str, TaskStep] = {}
        self.open: dict[str, TaskStep] = {}  # those that the scheduler knows
        self._opening: dict[str, Node] = {}  # of any kind, while it is decided whether and how they run
        self._dags: dict[str, Node] = {}

    def start_ready(self) -> None:
        while self.order.ready and len(self.under_way) + len(self._opening) < _MOST_AT_ONCE:
            node = self.order.ready.popleft()
            self._opening[node.name] = node
            self._in_background(node, partial(self._open, node), partial(self._on_opened, node))

    @property
    def are_being_opened(self) -> bool:
        """Whether a step has yet to find its first tasks, or that it has none, or waits for its parent's tables."""
        ending = (Phase.CONCLUDING, Phase.ENDED)
        return bool(self._opening) or any(
            step.phase is Phase.PLANNING or (step.phase in ending and step.node.readers and not step.outlet)
            for step in self.under_way.values()
        )

    def journals(self) -> dict[str, Journal]:
        return {name: step.journal for name, step in self.under_way.items() if step.phase is not Phase.ENDED}

    def on_settled(self, name: str) -> None:
        step = self.open[name]
        step.is_settled = True
        if not step.is_streaming:
            self._advance(step, Phase.CHOOSING)

    def pass_rows_on(self, step: TaskStep) -> None:
        """Call it once records of the step have been written."""
        if step.outlet:
            for reader in step.outlet.hand_over():
                self._take_rows(reader)

    def fail(self, node: Node, error: Exception) -> None:
        """End one step. A full disk, a wish to stop and a bug are the whole run's concern, and are raised."""
        if is_disk_full(error) or not isinstance(error, STEP_ERRORS):
            raise error
        if step := self.under_way.get(node.name):
            if step.has_failed:
                return
            step.has_failed = True
            self._close(step)
        self._background.start(
            Lane.STEPS, partial(self._write_failure, node, step, error), partial(self._end, node), reraise
        )

    def is_busy_with(self, node: Node) -> bool:
        """For one that isn't under way: whether it is about to be, or is a DAG that is running."""
        return node.name in self._opening or node.name in self._dags or node in self.order.ready

    def rewind(self, nodes: Collection[Node]) -> None:
        """Have steps start again from their journals. None may have work in the background, or on a runner."""
        for node in [node for node in reversed(self.order.all_nodes()) if node in nodes]:
            if step := self.under_way.pop(node.name, None):
                self._close(step)
                step.put_off()
            Progress.reopen(node.run.layout.step(node.step.name), self._session.id)
        self.order.rewind(nodes, _has_rows)
        self._tell(events.StepsExpected(self.order.expected_profiles()))

    def abandon(self, error: Exception | None) -> None:
        """Say how the steps that were under way have ended. No work may be left in the background."""
        nodes = {**self._opening, **self._dags, **{name: step.node for name, step in self.under_way.items()}}
        for name, node in nodes.items():
            if not Progress.ended_as(node.run.layout.step(node.step.name), self._session.id):
                self._write_failure(node, self.under_way.get(name), error)

    # In the background

    def _open(self, node: Node) -> str | Run | TaskStep | None:
        """Returns the step's state if it isn't to run, its nested experiment, its tasks, or None for a DAG."""
        run, step = node.run, node.step
        if state := Progress.ended_as(run.layout.step(step.name), self._session.id):
            node.ended_before = True
            return state
        if step.skip:
            self._session.progress_of(node).write(state=states.SKIPPED)
            return states.SKIPPED
        if reason := states.reason_to_postpone(run.layout, step, run.id):
            self._session.progress_of(node).write(state=states.POSTPONED, note=reason)
            return states.POSTPONED
        if step.experiment:
            return run.nested.get(step.name) or run.open_generated(step)
        return None if step.dag else TaskStep(node, self._session)

    def _write_failure(self, node: Node, step: TaskStep | None, error: Exception | None) -> str:
        progress = step.progress if step else self._session.progress_of(node)
        if step:
            with suppress(OSError):
                step.abandon()
        if error is None or isinstance(error, Interrupted):
            progress.write(state=states.INTERRUPTED, waits=[], running=0)
            return states.INTERRUPTED
        message = explained(error, node.run)
        is_bad_file = isinstance(error, RoostError) and not isinstance(error, StepFailed)
        try:
            progress.write(state=states.FAILED, error=message, bad_file=is_bad_file, note=None, waits=[], running=0)
        except OSError:
            raise StepFailed(f"{node.name}: {message}") from None
        return states.FAILED

    # In the loop

    def _in_background(
        self, node: Node, work: Callable[[], T], then: Callable[[T], None], lane: Lane = Lane.STEPS
    ) -> None:
        self._background.start(lane, work, then, partial(self.fail, node))

    def _on_opened(self, node: Node, opened: str | Run | TaskStep | None) -> None:
        del self._opening[node.name]
        if isinstance(opened, str):
            self._end(node, opened)
        elif isinstance(opened, Run):
            self.order.enter(node, opened)
        elif opened is None:
            from roost.steward.dag_step import run_dag_step

            self._dags[node.name] = node
            self._in_background(node, partial(run_dag_step, node, self._session), partial(self._end, node), Lane.DAGS)
        else:
            self.under_way[node.name] = opened
            opened.delivery = next_delivery(node)
            self._advance(opened, Phase.PLANNING)

    def _advance(self, step: TaskStep, phase: Phase) -> None:
        step.phase = phase
        if not self._session.stop.is_set():
            self._in_background(step.node, step.next_tasks, partial(self._on_tasks, step))

    def _on_tasks(self, step: TaskStep, tasks: list[int] | None) -> None:
        if self._session.stop.is_set():
            return
        if tasks is None:
            self._close(step)
            step.phase = Phase.CONCLUDING
            return self._in_background(step.node, step.conclude, partial(self._end, step.node))
        step.phase = Phase.RUNNING
        if tasks or step.ledger.held:
            self._schedule(step, tasks)
        if step.outlet:
            self.pass_rows_on(step)
            self.order.begin(step.node)
        self._take_rows(step.node)

    def _schedule(self, step: TaskStep, tasks: list[int]) -> None:
        step.is_settled = False
        if step.name not in self.open:
            self.open[step.name] = step
            step.progress.hasten()
            self._tell(step.opened())
            if not step.is_streaming:
                self._expect_no_longer(step.node)
        self._tell(events.TasksAdded(step.name, tasks))

    def _take_rows(self, node: Node) -> None:
        """Have a step's plan take the news that waits for it, unless it is busy with the last."""
        step = self.under_way.get(node.name)
        if not (step and step.phase is Phase.RUNNING and step.is_streaming) or step.is_taking_rows or step.has_failed:
            return
        if node.awaits_rows and not any(node.news.values()):
            return
        step.is_taking_rows, delivery = True, next_delivery(node)
        self._in_background(node, partial(step.plan.take, delivery), partial(self._on_rows, step, delivery))

    def _on_rows(self, step: TaskStep, delivery: Delivery, _: None) -> None:
        step.is_taking_rows, is_last = False, delivery.is_last
        if step.has_failed or self._session.stop.is_set():
            return
        try:
            tasks = step.adopt_rows(is_last)
        except STEP_ERRORS as error:
            return self.fail(step.node, error)
        if tasks:
            self._schedule(step, tasks)
        if delivery.has_arrivals and step.name in self.open:
            self._tell(events.OutputsCameHome(step.name))
        self.pass_rows_on(step)
        self._take_rows(step.node)
        if is_last and step.name in self.open:
            self._expect_no_longer(step.node)
        if is_last and step.is_settled:
            self._advance(step, Phase.CHOOSING)

    def _close(self, step: TaskStep) -> None:
        if step.name in self.open:
            self._before_closing(step)
            self._tell(events.StepClosed(step.name))
            del self.open[step.name]

    def _end(self, node: Node, state: str) -> None:
        if (step := self.under_way.get(node.name)) and step.outlet:
            step.outlet.close()
        for steps in (self._opening, self._dags, self.under_way):
            steps.pop(node.name, None)
        has_rows = bool(node.readers) and state in (states.FAILED, states.BLOCKED) and _has_rows(node)
        self.order.end(node, state, has_rows)
        node.news.clear()
        for reader in node.readers:
            self._take_rows(reader)
        if not node.ended_before:
            self._session.history.add("step ended", state, node.name)
        self._expect_no_longer(node)

    def _expect_no_longer(self, node: Node) -> None:
        self.order.expect_no_longer(node)
        self._tell(events.StepsExpected(self.order.expected_profiles()))


def _has_rows(node: Node) -> bool:
    """Whether the step got as far as bringing its journal in line with this run."""
    status = states.last_status(node.run.layout, node.step.name)
    return status["run"] == node.run.id and "rows" in status


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def explained(error: Exception, run: Run) -> str:
    if isinstance(error, MemoryError):
        return "roost ran out of memory here. If `ulimit -v` sets a limit, raise it."
    return f"the disk that holds {run.layout.results} is full: {error}" if is_disk_full(error) else str(error)
