"""Passing a step's rows, as they come, to the steps that take them through `for_each`."""

from collections.abc import Iterable, Sequence

from roost.plan.rows.news import Delivery, Heading, RowNews, heading_of, rows_of
from roost.steward.order import Node
from roost.store.ledger import Ledger
from roost.store.outputs import folder_name
from roost.store.records import Result


class Outlet:
    """Of a step that is running. Its news waits here until the loop hands it over.

    A row is told as soon as its task has succeeded, even if its outputs are still on their way home. Should that
    attempt then never give a result, the readers have been misled: they can't end until they are planned again.
    """

    def __init__(self, node: Node, ledger: Ledger) -> None:
        self._node = node
        self._ledger = ledger
        self._news: list[RowNews] = []
        self._heading: Heading | None = None  # the last that was told
        self._is_told = bytearray()  # for each task, whether its row has been
        self._unconfirmed: dict[int, int] = {}  # the attempts of such rows, by task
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
        readers = self._readers() if news else []
        for reader in readers:
            reader.news.setdefault(self._node.step.name, []).extend(news)
        return readers

    def close(self) -> None:
        """Its step has ended."""
        self.hand_over()
        for reader in self._readers():
            reader.is_misled |= bool(self._unconfirmed)

    def _readers(self) -> list[Node]:
        return [node for node in self._node.readers if node.is_streamed and not node.has_ended]

    def _tell(self, tasks: Iterable[int], promised: Sequence[str], kept: Sequence[str]) -> None:
        ledger, successes, arrived = self._ledger, [], []
        for task in tasks:
            result = ledger.result(task)
            if result is None and task in ledger.on_their_way and not self._is_told[task]:
                successes.append((task, self._early_result(task)))
            elif result is None or result.error:
                continue
            elif not self._is_told[task]:
                successes.append((task, result))
            elif task in self._unconfirmed:
                arrived.append(result)
                if self._unconfirmed[task] == result.attempt:
                    del self._unconfirmed[task]
            self._is_told[task] = True
        news = RowNews(heading_of(self._node.step, ledger), rows_of(ledger, successes), arrived=arrived)
        if self._node.feeds_a_group:  # no other step has a use for promises
            news = news._replace(promised=promised, kept=[*kept, *(row.point for row in news.rows)])
        # News of nothing would pass down a whole chain of steps, each time that one of them got a task.
        if news.heading != self._heading or news.rows or news.arrived or news.promised or news.kept:
            self._heading = news.heading
            self._news.append(news)

    def _early_result(self, task: int) -> Result:
        result = self._ledger.on_their_way[task]
        self._unconfirmed[task] = result.attempt
        return result.amended({"folder": folder_name(self._ledger.points[task], self._ledger.labels)})


def next_delivery(node: Node) -> Delivery:
    """Take the news that has been handed to a step."""
    news, node.news = node.news, {name: [] for name in node.news}
    return Delivery(news, is_last=not node.awaits_rows)
