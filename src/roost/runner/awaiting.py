"""Tasks that read held files: they wait until the runner has those, and then learn where they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from roost.common.held import is_held
from roost.common.manifest import Entry
from roost.protocol.config import Manifest
from roost.runner.serving.served_step import ServedStep

Waiter = tuple[ServedStep, int]  # and the attempt


class AwaitedFiles:
    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths
        self._waiters: defaultdict[str, list[Waiter]] = defaultdict(list)
        self._absent: dict[Waiter, set[str]] = {}

    def wait_for_absent(self, waiter: Waiter, manifest: Manifest) -> set[str]:
        """Returns the files that the task must wait for."""
        absent = {entry.target for entry in map(Entry._make, manifest) if is_held(entry)}
        absent = {name for name in absent if name not in self._paths}
        for name in absent:
            self._waiters[name].append(waiter)
        if absent:
            self._absent[waiter] = absent
        return absent

    def names(self) -> list[str]:
        """Of the files that tasks still wait for."""
        return [name for name in self._waiters if self.waiters(name)]

    def waiters(self, name: str) -> list[Waiter]:
        """Less those that have been given back."""
        return [(step, attempt) for step, attempt in self._waiters.get(name, ()) if attempt in step.unfetched]

    def on_arrived(self, name: str) -> list[Waiter]:
        """Returns the tasks that wait no longer."""
        ready = []
        for waiter in self._waiters.pop(name, ()):
            absent = self._absent.get(waiter, set())
            absent.discard(name)
            if not absent and self._absent.pop(waiter, None) is not None:
                ready.append(waiter)
        return ready

    def give_up(self, names: Iterable[str]) -> dict[ServedStep, list[int]]:
        """Returns the attempts that waited for any of them."""
        attempts: dict[ServedStep, list[int]] = {}
        for name in names:
            for step, attempt in self._waiters.pop(name, ()):
                if self._absent.pop((step, attempt), None) is not None and attempt in step.unfetched:
                    attempts.setdefault(step, []).append(attempt)
        return attempts

    def located(self, manifest: Manifest) -> Manifest:
        """With the paths of its held files in place of their names."""
        entries = map(Entry._make, manifest)
        return [
            (*entry[:-1], self._paths.get(entry.target, f"/{entry.target}")) if is_held(entry) else tuple(entry)
            for entry in entries
        ]
