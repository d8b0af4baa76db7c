"""The scheduler's actions on held files, as orders."""

from collections.abc import Container, Iterable, Sequence
from pathlib import Path

from roost.common.manifest import Entry, entries_from
from roost.plan.plan import Plan
from roost.plan.task_files import copy_name, entries_of_task
from roost.protocol import orders
from roost.protocol.reports import Report
from roost.scheduler import actions
from roost.scheduler.model import HOME
from roost.store.intermediates import names_in, parts_at_home, remove_at_home

FileAction = actions.FetchFiles | actions.SendHome | actions.DropFiles


class HeldMail:
    def __init__(self, home: Path) -> None:
        self._home = home
        self.reports: dict[str, Report] = {}  # each runner's last, for its address and its folders

    def hear(self, runner: str, report: Report) -> None:
        self.reports[runner] = report._replace(steps=(), files=(), cached=())

    def order_for(self, action: FileAction) -> orders.Order | None:
        """None if it was for the submit side, and has been done."""
        if isinstance(action, actions.SendHome):
            return orders.SendHome(action.names)
        if isinstance(action, actions.FetchFiles):
            return orders.FetchFiles(action.names, None if action.source == HOME else self._source(action))
        if action.runner != HOME:
            return orders.DropFiles(action.names, action.spares_arrivals)
        remove_at_home(self._home, action.names)
        return None

    def for_wave(self, bunch: orders.Bunch) -> tuple[list[orders.Order], list[Path]]:
        """The order that goes with a wave's bunch, and the files."""
        names = names_in(entry for manifest in bunch.input_sets for entry in entries_from(manifest))
        parts = [part for name in names for part in parts_at_home(self._home, name)]
        return [orders.FetchFiles(names, None)] if names else [], parts

    def _source(self, action: actions.FetchFiles) -> orders.Source:
        asker, source = self.reports[action.runner], self.reports[action.source]
        assert source.relay
        return orders.Source(source.relay, source.held_in if source.host == asker.host else ())


def input_set(plan: Plan, task: int, step: str, copies: Container[str]) -> Sequence[Entry]:
    """As it is sent. `copies` are the outputs that are to be read as held files."""
    entries = entries_of_task(plan, task)
    return list(_with_copies(plan, entries, step, copies)) if copies else entries


def _with_copies(plan: Plan, entries: Iterable[Entry], step: str, copies: Container[str]) -> Iterable[Entry]:
    for entry in entries:
        name = copy_name(plan, step, entry)
        yield entry._replace(pieces=(), target=name) if name in copies else entry
