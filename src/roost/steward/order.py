"""Which of a run's steps may start. The steps of nested experiments are among them."""

from __future__ import annotations

from collections import Counter, deque

from roost.plan.run import Run
from roost.scheduler.model import Profile
from roost.spec.model import Step
from roost.steward.policy import profile_of
from roost.store import states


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
        self.inner: list[Node] | None = None  # a nested experiment's steps, once they are known
        self.unended = 0  # of those
        self.expected: Profile | None = None  # until it has opened, or never will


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

    def end(self, node: Node, state: str) -> None:
        ended = [(node, state)]
        while ended:  # it grows with the steps that one blocks, and the nested experiment that it completes
            each, each_state = ended.pop()
            each.state = each_state
            self.expect_no_longer(each)
            for follower in each.followers:
                follower.awaited -= 1
                if follower.state != states.WAITING:
                    continue
                if each.state not in states.LET_OTHERS_START:
                    follower.state = states.BLOCKED
                    ended.append((follower, states.BLOCKED))
                elif not follower.awaited:
                    self.ready.append(follower)
            if each.outer is None:
                self._unended -= 1
                continue
            each.outer.unended -= 1
            if not each.outer.unended:
                ended.append((each.outer, states.overall([sibling.state for sibling in each.outer.inner or ()])))

    def _nodes_of(self, run: Run, outer: Node | None) -> list[Node]:
        nodes = {step.name: Node(run, step, outer) for step in run.steps}
        for node in nodes.values():
            for name in node.step.after:
                if name in nodes:  # else --only has left it out
                    node.awaited += 1
                    nodes[name].followers.append(node)
            if node.step.name in run.nested:
                node.inner = self._nodes_of(run.nested[node.step.name], node)
            elif node.step.stages and not node.step.skip:
                node.expected = profile_of(run, node.step)
                self._expected[node.expected] += 1
        return list(nodes.values())
