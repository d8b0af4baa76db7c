"""Keeping a runner's held files and its tasks in step: results add files, and tasks wait for theirs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from roost.common.held import is_held, size_of_held
from roost.common.manifest import SMALL_FILE, Entry
from roost.protocol import reports
from roost.protocol.config import Manifest
from roost.protocol.orders import DropFiles, FetchFiles, SendHome
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA, Result
from roost.runner.awaiting import AwaitedFiles
from roost.runner.background import Callbacks
from roost.runner.copies_ahead import CopiesAhead
from roost.runner.ipc.commands import QueuedTask
from roost.runner.serving.served_step import ServedStep
from roost.runner.supply.held_files import HeldFiles
from roost.runner.supply.inputs import Fetcher


class TaskCalls(NamedTuple):
    go_on: Callable[[ServedStep, Sequence[QueuedTask]], None]  # these have their held files
    give_back: Callable[[ServedStep, list[int]], None]
    fail: Callable[[ServedStep, OSError], None]
    report: Callable[[], None]
    report_soon: Callable[[], None]


class HeldSupply:
    def __init__(self, fetcher: Fetcher, callbacks: Callbacks, folder: str, calls: TaskCalls) -> None:
        """Files that no task waits for are fetched into `folder`."""
        self.files = HeldFiles(fetcher.home, fetcher.relay, callbacks, self._on_news)
        self._awaited = AwaitedFiles(self.files.paths)
        self._ahead = CopiesAhead(self.files.paths)
        self._folder = folder
        self._calls = calls
        self._unasked: set[str] = set()

    def admit(self, step: ServedStep, tasks: Sequence[QueuedTask]) -> None:
        ready = []
        for task in tasks:
            attempt, _, details = task
            if absent := self._awaited.wait_for_absent((step, attempt), details.get("inputs", ()) if details else ()):
                self._unasked.update(absent)
                self._ahead.begin(step, task)
            else:
                ready.append(task)
        self._go_on(step, ready)

    def obey(self, order: FetchFiles | SendHome | DropFiles) -> None:
        if isinstance(order, SendHome):
            self.files.send_home(order.names)
        elif isinstance(order, FetchFiles):
            waiters = self._awaited.waiters(order.names[0])
            self.files.fetch(order, waiters[0][0].workspace.held if waiters else self._folder)
        elif order.spares_arrivals:
            self._give_back(order.names)
        else:
            self.files.drop(order.names)
            self._ahead.drop(order.names)
            self._give_back(order.names)

    def ask_for_absent(self) -> None:
        """After each message: the steward may take this runner to have a file that it hasn't."""
        unasked, self._unasked = self._unasked - self.files.coming, set()
        for name in filter(self._awaited.waiters, unasked):
            self.files.tell(reports.WANTED, name)
            self._calls.report()

    def answer_roll_call(self) -> None:
        for name in self.files.paths:
            self.files.tell(reports.HELD, name)
        for name in self._awaited.names():
            self.files.tell(reports.WANTED, name)

    def take_in(self, step: ServedStep, results: Sequence[Result]) -> list[reports.Made]:
        """Returns the successes that later steps can read before their outputs are home."""
        early = []
        for row, _ in results:
            if extra := row[EXTRA]:
                files = extra.get("intermediates", [])
                made = _names_in(files)
                if copies := extra.pop("held_outputs", None):
                    # An earlier task's copy of the same bytes may have been dropped since this one found it there.
                    made += [name for name in _names_in(copies) if os.path.exists(f"{step.workspace.held}/{name}")]
                    if "error" not in extra:
                        early.append(reports.Made(row[ATTEMPT], row[COLUMNS], [*copies, *files]))
                for name in made:
                    self.files.add(name, step.workspace.held)
                if spoilt := extra.pop("spoilt", ""):
                    self.files.drop([spoilt])
                    self.files.tell(reports.SPOILT, spoilt)
                for name in made:
                    self._wake(name)
        return early

    def _on_news(self, name: str, what: str, error: OSError | None) -> None:
        if what == reports.HELD:
            is_awaited = bool(self._awaited.waiters(name))
            self._wake(name)
            if is_awaited and size_of_held(name) <= SMALL_FILE:  # there may be thousands, and none is worth a report
                return self._calls.report_soon()
        elif what == reports.LACKED:
            self._give_back([name])
        elif error:
            for step in self._awaited.give_up([name]):
                self._calls.fail(step, error)
        self._calls.report()

    def _give_back(self, names: Sequence[str]) -> None:
        for step, attempts in self._awaited.give_up(names).items():
            self._calls.give_back(step, attempts)

    def _wake(self, name: str) -> None:
        for step, attempt in self._awaited.on_arrived(name):
            if attempt in step.unfetched:
                self._go_on(step, [step.unfetched[attempt]])
        self._ahead.on_arrived(name)

    def _go_on(self, step: ServedStep, tasks: Sequence[QueuedTask]) -> None:
        for _, _, details in tasks:
            if details and "inputs" in details:
                details["inputs"] = self._awaited.located(details["inputs"])
        self._calls.go_on(step, tasks)


def _names_in(manifest: Manifest) -> list[str]:
    return [entry.target for entry in map(Entry._make, manifest) if is_held(entry)]
