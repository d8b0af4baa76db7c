"""Earlier steps' intermediates, as if they lay in their tasks' folders beside the outputs."""

import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from roost.common.manifest import FOLDER, Entry
from roost.plan.inputs.globs import Listing
from roost.store.intermediates import entries_of
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.outputs import folder_name

Excludes = Callable[[str], bool]


class HeldTree:
    """Its paths start at the results folder."""

    def __init__(self, layout: Layout, steps: Iterable[str]) -> None:
        self._entries: dict[str, Entry] = {}
        self._children: defaultdict[str, list[str]] = defaultdict(list)
        self._listings: dict[str, Listing] = {}  # of what is in the folders that a pattern matches
        for step in steps:
            self._add_step(layout, step)

    def matches(self, pattern: str) -> list[str]:
        """As `glob` would find them."""
        paths = self._matching(os.path.normpath(pattern))
        if pattern.endswith("/"):
            paths = [path for path in paths if path and self._entries[path].kind == FOLDER]
        return sorted(set(paths) - {""})

    def walk(self, path: str, excludes: Excludes) -> Iterator[Entry]:
        """The path itself is never left out."""
        path = os.path.normpath(path)
        if path in self._entries:
            yield self._entries[path]
            for child in self._children.get(path, ()):
                if not excludes(child):
                    yield from self.walk(child, excludes)

    def _matching(self, pattern: str) -> list[str]:
        if not glob.has_magic(pattern):
            return [pattern] if pattern in self._entries or not pattern else []
        folders, name = os.path.split(pattern)
        if name == "**":
            paths = self._matching(folders)
            for path in paths:  # it grows with what is in each
                paths += [child for child in self._children.get(path, ()) if os.path.basename(child)[0] != "."]
            return paths
        if folders not in self._listings:
            inside = (self._children.get(folder, ()) for folder in self._matching(folders))
            self._listings[folders] = Listing(chain.from_iterable(inside))
        return self._listings[folders].matching(name)

    def _add_step(self, layout: Layout, path: str) -> None:
        experiment, step = layout.find(path)
        if step.is_current():
            ledger = replay(step.journal)
            for task, result in ledger.successes():
                if result.get("intermediates"):
                    folder = os.path.normpath(f"{path}/{folder_name(ledger.points[task], ledger.labels)}")
                    for entry in entries_of(result, folder):
                        self._add(entry)
        for inner in experiment.nested(step.name).step_names():
            self._add_step(layout, f"{path}/{inner}")

    def _add(self, entry: Entry) -> None:
        parent = os.path.dirname(entry.path)
        if parent and parent not in self._entries:
            self._add(Entry(parent, FOLDER, 0o755))
        if entry.path not in self._entries:
            self._children[parent].append(entry.path)
        self._entries[entry.path] = entry
