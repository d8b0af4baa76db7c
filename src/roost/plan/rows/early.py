"""Outputs that tasks are planned to read before they have come home. Until then they are only held files."""

import os
from collections import defaultdict
from collections.abc import Iterable

from roost.common.held import is_early
from roost.common.manifest import Entry
from roost.plan.inputs.freezer import Freezer
from roost.plan.rows.news import Delivery
from roost.store.records import Result


class EarlyInputs:
    """Once such a file is home it is frozen like any input, so that its readers no longer depend on its host."""

    def __init__(self, freezer: Freezer) -> None:
        self._freezer = freezer
        self._waiting: defaultdict[str, list[int]] = defaultdict(list)  # input sets, by the digest of such a file
        self._paths: dict[str, str] = {}  # of those that are home, by digest
        self._due: set[str] = set()
        self._sets_seen = 0

    def take_arrivals(self, delivery: Delivery, input_sets: list[list[Entry]]) -> None:
        """Once the delivery's tasks have their input sets. Those that have a file that is now home are replaced."""
        for number in range(self._sets_seen, len(input_sets)):
            for entry in filter(is_early, input_sets[number]):
                self._waiting[entry.digest].append(number)
                self._due.add(entry.digest)  # a group's first members may be home already
        self._sets_seen = len(input_sets)
        for parent, news in delivery.news.items():
            self._add_arrivals(parent, (result for each in news for result in each.arrived))
        self._freeze(input_sets)

    def _add_arrivals(self, parent: str, results: Iterable[Result]) -> None:
        for result in results:
            folder = os.path.join(self._freezer.results, parent, result.get("folder"))
            for output in result.outputs:
                self._paths[output.digest] = os.path.join(folder, output.path)
                self._due.add(output.digest)

    def _freeze(self, input_sets: list[list[Entry]]) -> None:
        """Those that are both wanted and home."""
        store, due, self._due = self._freezer.store, self._due, set()
        pieces, numbers = {}, set()
        for digest in due:
            if digest in self._waiting and (path := self._paths.get(digest)):
                frozen, found = store.freeze(path, os.stat(path))
                if found == digest:  # else it has been edited, and the step is planned again if the copy is lost
                    pieces[digest] = frozen
                    numbers.update(self._waiting.pop(digest))
        store.flush()
        for number in numbers:
            input_sets[number] = [
                entry._replace(pieces=pieces[entry.digest], target="")
                if is_early(entry) and entry.digest in pieces
                else entry
                for entry in input_sets[number]
            ]
