"""An imitation runner's held files. They have names, and no contents."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roost.common.held import held_name, is_copy, name_of_copy
from roost.common.manifest import FILE, SMALL_FILE, Entry, digest_of_blocks
from roost.protocol import orders, reports
from simulator.schedule import SimulatedStep

if TYPE_CHECKING:
    from simulator.world import World


def summary_of(names: Iterable[str]) -> str:
    """Of the files that a task read."""
    return sha256(" ".join(sorted(names)).encode()).hexdigest()[:12]


def files_in(inputs: Iterable[Entry]) -> list[str]:
    """Those that tasks have made, by their names as held files, however they come."""
    made = [entry for entry in inputs if entry.path.endswith("/x")]
    return [entry.target or name_of_copy(entry.path.partition("/")[0], entry) for entry in made]


class SimulatedFiles:
    def __init__(self, world: World, host: str, incoming: Path) -> None:
        self.names: set[str] = set()
        self.news: list[tuple[str, str]] = []
        self.address = (host, len(world.stores))
        self._world = world
        self._incoming = incoming
        world.stores.append(self)

    def make(self, step: SimulatedStep, point: str, read: Sequence[str], stamp: str) -> tuple[str, dict[str, Any]]:
        """Returns a success's column, which says what it read and what it made, and its extras."""
        digest = sha256(f"{summary_of(read)} {'' if step.is_deterministic else stamp}".encode()).hexdigest()
        entry = Entry("x", FILE, 0o644, step.file_size, digest, 10**18)
        entry = entry._replace(target=held_name(step.name, point, entry))
        if step.file_size:
            self._gain(entry.target)
        return f"{summary_of(read)} {digest[-8:]}", {"intermediates": [entry]} if step.file_size else {}

    def make_output(self, step: SimulatedStep, point: str, read: Sequence[str], stamp: str) -> tuple[str, Entry, bytes]:
        """Returns a success's column, the entry of its output's copy, and that output."""
        contents = f"{summary_of(read)} {point if step.is_deterministic else stamp}".encode().ljust(SMALL_FILE + 1)
        digest = digest_of_blocks([sha256(contents).hexdigest()], len(contents))
        entry = Entry("x", FILE, 0o644, len(contents), digest, 10**18)
        entry = entry._replace(target=name_of_copy(step.name, entry))
        self._gain(entry.target)
        return f"{summary_of(read)} {entry.digest[-8:]}", entry, contents

    def obey(self, order: orders.FetchFiles | orders.SendHome | orders.DropFiles) -> list[str]:
        """Returns the files that are no longer to be waited for."""
        if isinstance(order, orders.DropFiles):
            self.names.difference_update(() if order.spares_arrivals else order.names)
            return list(order.names)
        if isinstance(order, orders.SendHome):
            self.send_home(order.names)
            return []
        outcomes = [(self._fetch(name, order.source), name) for name in order.names]
        self.names.update(name for what, name in outcomes if what == reports.HELD)
        self.news += outcomes
        return [name for what, name in outcomes if what == reports.LACKED]

    def send_home(self, names: Iterable[str]) -> None:
        home = self._world.layout.intermediates
        for name in sorted(names):
            assert not is_copy(name), "an output was sent home twice"
            if name in self.names and home.exists():
                (home / name).touch()
                self._world.sent_home += 1
            self.news.append((reports.SENT_HOME if (home / name).exists() else reports.SPOILT, name))

    def ask_for(self, names: Iterable[str]) -> None:
        self.news += [(reports.WANTED, name) for name in sorted(set(names) - self.names)]

    def answer_roll_call(self) -> None:
        self.news += [(reports.HELD, name) for name in sorted(self.names)]

    def _gain(self, name: str) -> None:
        self.names.add(name)
        self.news.append((reports.HELD, name))

    def _fetch(self, name: str, source: orders.Source | None) -> str:
        if name in self.names:
            return reports.HELD
        if source is None:
            return reports.HELD if (self._incoming / name).exists() else reports.LACKED
        host, number = source[0]
        store = self._world.stores[number]
        is_barred = self._world.schedule.has_firewalls and host != self.address[0]
        if is_barred or not self._world.is_answering(store):
            return reports.UNREACHED
        return reports.HELD if name in store.names else reports.LACKED
