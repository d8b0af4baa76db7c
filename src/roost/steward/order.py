"""Which of a run's steps may start. The steps of nested experiments are among them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator

from roost.plan.rows.news import RowNews
from roost.plan.run import Run
from roost.scheduler.model import Profile
from roost.spec.model import Step
from roost.steward.policy import profile_of
from roost.store import states

_FARTHEST = 32  # or a long chain of steps would take memory by the square


class Node:
    """A step's place in the run."""

    def __init__(self, run: Run, step: Step, outer: Node | None) -> None:
        self.run = run
        self.step = step
        self.outer = outer
        self.name: str = f"{outer.name}/{step.name}" if outer else step.name
        self.state = states.WAITING
        self.ended_before = False  # under an earlier steward
        self.awaited = 0  # steps that must end first
        self.followers: list[Node] = []
        self.readers: list[Node] = []  # those of them that take its rows, and so can do without some
        self.has_begun = False  # its readers have stopped waiting for it, unless they need it to end
        self.is_streamed = False  # it may start before its parents end
        self.live_parents = 0  # of those that it is a reader of
        self.is_misled = False  # a parent has ended without a row that it told of
        self.news: dict[str, list[RowNews]] = {}  # from each parent that has begun
        self.upstream: list[str] = []  # the steps whose rows stream to it, however indirectly
        self.feeds_a_group = False
        self.inner: list[Node] | None = None  # a nested experiment's steps, once they are known
        self.unended = 0  # of those
        self.expected: Profile | None = None  # until it has opened, or never will

    @property
    def has_ended(self) -> bool:
        return self.state not in (states.WAITING, states.RUNNING)

    @property
    def awaits_rows(self) -> bool:
        return bool(self.live_parents) or self.is_misled


class StepOrder:
    def __init__(self, run: Run) -> None:
        self.ready: deque[Node] = deque()
        self._expected: Counter[Profile] = Counter()
        self._top = self._nodes_of(run, None)
        self._unended = len(self._top)
        self.ready += [node for node in self._top if not node.awaited]

    @property
    def is_over(self) -> bool:
        return not self._unended

    def state(self) -> str:
        return states.overall([node.state for node in self._top])

    def expected_profiles(self) -> frozenset[Profile]:
        return frozenset(self._expected)

    def expect_no_longer(self, node: Node) -> None:
        if node.expected:
            self._expected -= Counter([node.expected])
            node.expected = None
        for inner in node.inner or ():
            self.expect_no_longer(inner)

    def enter(self, node: Node, inner: Run) -> None:
        """Start a nested experiment."""
        if node.inner is None:
            node.inner = self._nodes_of(inner, node)
        node.unended = len(node.inner)
        self.ready += [each for each in node.inner if not each.awaited]

    def begin(self, node: Node) -> None:
        """A step has told its first rows, or that they are to come."""
        if not node.has_begun:
            node.has_begun = True
            for reader in node.readers:
                if reader.is_streamed:
                    self._stop_waiting(reader)

    def _stop_waiting(self, node: Node) -> None:
        node.awaited -= 1
        if node.state == states.WAITING and not node.awaited:
            node.state = states.RUNNING
            self.ready.append(node)

    def end(self, node: Node, state: str, has_rows: bool = False) -> None:
        """With `has_rows`, its readers go on whatever its state."""
        ended = [(node, state)]
        while ended:  # it grows with the steps that one blocks, and the nested experiment that it completes
            each, each_state = ended.pop()
            each.state = each_state
            self.expect_no_longer(each)
            readers = set(each.readers)
            for follower in each.followers:
                is_reader = follower in readers
                if is_reader:
                    follower.live_parents -= 1
                if is_reader and follower.is_streamed and each.has_begun:
                    continue
                if each.state in states.LET_OTHERS_START or (is_reader and has_rows and each is node):
                    self._stop_waiting(follower)
                elif follower.state == states.WAITING:
                    follower.state = states.BLOCKED
                    ended.append((follower, states.BLOCKED))
            if each.outer is None:
                self._unended -= 1
                continue
            each.outer.unended -= 1
            if not each.outer.unended:
                ended.append((each.outer, states.overall([sibling.state for sibling in each.outer.inner or ()])))

    def all_nodes(self) -> list[Node]:
        return list(_with_inner(self._top))

    def downstream_of(self, nodes: Iterable[Node]) -> set[Node]:
        """Those nodes and all that follow them. A nested experiment counts as one."""
        found, unseen = set(), list(map(_outermost, nodes))
        while unseen:
            if (node := unseen.pop()) not in found:
                found.add(node)
                unseen += node.followers
        return set(_with_inner(found))

    def rewind(self, nodes: Collection[Node], has_rows: Callable[[Node], bool]) -> None:
        """Have steps wait to start again. `nodes` are as `downstream_of` gives them."""
        again = [node for node in self._top if node in nodes]
        for node in again:
            if node.has_ended:
                self._unended += 1
            self.expect_no_longer(node)
            node.state, node.ended_before, node.has_begun, node.news = states.WAITING, False, False, {}
            node.awaited, node.live_parents, node.is_misled = 0, 0, False
            self._expect(node)
        blocked = []
        for earlier in self._top:
            for node in [follower for follower in earlier.followers if follower in nodes]:
                is_reader = node in earlier.readers
                if not earlier.has_ended:
                    node.awaited += 1
                    if is_reader:
                        node.live_parents += 1
                elif not (earlier.state in states.LET_OTHERS_START or (is_reader and has_rows(earlier))):
                    blocked.append(node)
        for node in blocked:
            if not node.has_ended:
                self.end(node, states.BLOCKED)
        for node in again:
            if not (node.awaited or node.has_ended):
                node.state = states.RUNNING
                self.ready.append(node)

    def _expect(self, node: Node) -> None:
        run, step = node.run, node.step
        node.inner = self._nodes_of(run.nested[step.name], node) if step.name in run.nested else None
        if step.stages and not step.skip:
            node.expected = profile_of(run, step)
            self._expected[node.expected] += 1

    def _nodes_of(self, run: Run, outer: Node | None) -> list[Node]:
        nodes = {step.name: Node(run, step, outer) for step in run.steps}
        for node in nodes.values():
            for name in node.step.after:
                if name in nodes:  # else --only has left it out
                    node.awaited += 1
                    nodes[name].followers.append(node)
            _link_to_parents(node, [nodes[name] for name in node.step.parents if name in nodes])
            self._expect(node)
        for node in reversed(nodes.values()):
            node.feeds_a_group = any(reader.step.group_by or reader.feeds_a_group for reader in node.readers)
        return list(nodes.values())


def _with_inner(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from _with_inner(node.inner or ())


def _outermost(node: Node) -> Node:
    return _outermost(node.outer) if node.outer else node


def _link_to_parents(node: Node, parents: list[Node]) -> None:
    run, step = node.run, node.step
    # Which tasks come first, and which are accepted, can only be said of them all.
    node.is_streamed = run.options.limit is None and not run.is_flagged(step, run.options.accept)
    for parent in parents:
        needs_all = parent.step.name in (*step.reads, *step.written_after) or parent.step.best or parent.step.rounds
        if not needs_all:
            parent.readers.append(node)
            node.live_parents += 1
            node.upstream += [parent.name, *parent.upstream[:_FARTHEST]]
