"""Passing a step's rows, as they come, to the steps that take them through `for_each`."""

from collections.abc import Iterable, Sequence

from roost.plan.row_tasks import Delivery
from roost.plan.rows import RowNews, heading_of, rows_of
from roost.steward.order import Node
from roost.store.ledger import Ledger


class Outlet:
    """Of a step that is running. Its news waits here until the loop hands it over."""

    def __init__(self, node: Node, ledger: Ledger) -> None:
        self._node = node
        self._ledger = ledger
        self._news: list[RowNews] = []
        self._is_told = bytearray()  # for each task, whether its row has been
        ledger.just_finished = []

    def add_tasks(self, promised: Sequence[str], kept: Sequence[str]) -> None:
        """Tell of the tasks that have joined the ledger, and pass on the promises of those upstream."""
        added = range(len(self._is_told), len(self._ledger.points))
        self._is_told += bytes(len(added))
        self._tell(added, [*promised, *self._ledger.points[added.start :]], kept)

    def add_results(self) -> None:
        """Tell of those that the journal has just been given."""
        if finished := self._ledger.just_finished:
            self._ledger.just_finished = []
            self._tell(finished, (), ())

    def hand_over(self) -> list[Node]:
        """Returns the steps that have been given news."""
        news, self._news = self._news, []
        readers = [node for node in self._node.readers if news and node.is_streamed and not node.has_ended]
        for reader in readers:
            reader.news.setdefault(self._node.step.name, []).extend(news)
        return readers

    def _tell(self, tasks: Iterable[int], promised: Sequence[str], kept: Sequence[str]) -> None:
        successes = []
        for task in tasks:
            if not self._is_told[task] and (result := self._ledger.result(task)) and not result.error:
                self._is_told[task] = True
                successes.append((task, result))
        news = RowNews(heading_of(self._node.step, self._ledger), rows_of(self._ledger, successes))
        if self._node.feeds_a_group:  # no other step has a use for promises
            news = news._replace(promised=promised, kept=[*kept, *(row.point for row in news.rows)])
        self._news.append(news)


def next_delivery(node: Node) -> Delivery:
    """Take the news that has been handed to a step."""
    news, node.news = node.news, {name: [] for name in node.news}
    return Delivery(news, is_last=not node.live_parents)
