"""Using the time for which a task waits for some held files to make its private copies of the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

from roost.common.held import is_held
from roost.common.manifest import SMALL_FILE, Entry
from roost.runner.background import BackgroundThread
from roost.runner.ipc.commands import QueuedTask
from roost.runner.serving.served_step import ServedStep
from roost.runner.work.first_copies import drop_first_copy, make_first_copy


class _Copy(NamedTuple):
    step: ServedStep
    attempt: int
    entry: Entry


class CopiesAhead:
    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths
        self._copies: defaultdict[str, list[_Copy]] = defaultdict(list)  # by held file, until that is dropped
        self._thread = BackgroundThread()

    def begin(self, step: ServedStep, task: QueuedTask) -> None:
        """Only for a task that has a slot to wait in, so the copies take no more of the disk than it would."""
        attempt, _, details = task
        if not details or len(step.unfinished) > step.width:
            return
        for entry in map(Entry._make, details["inputs"]):
            if is_held(entry) and entry.size > SMALL_FILE:
                copy = _Copy(step, attempt, entry)
                self._copies[entry.target].append(copy)
                if entry.target in self._paths:
                    self._thread.add(partial(self._make, copy))

    def on_arrived(self, name: str) -> None:
        for copy in self._copies.get(name, ()):
            self._thread.add(partial(self._make, copy))

    def drop(self, names: Iterable[str]) -> None:
        """Those that no worker has taken."""
        for name in names:
            for copy in self._copies.pop(name, ()):
                self._thread.add(partial(drop_first_copy, copy.step.folder, copy.entry))

    def _make(self, copy: _Copy) -> None:
        if copy.attempt in copy.step.unfetched and (source := self._paths.get(copy.entry.target)):
            make_first_copy(copy.step.folder, copy.entry, source)
