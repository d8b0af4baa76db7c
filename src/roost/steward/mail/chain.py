"""Which runners each one fetches its inputs from. They form a chain, so that every link carries one copy."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

from roost.store.journal import line_of, records_in

_PEERS = 4
Address = list[object]


class Chain:
    """It is kept in a file, or a steward that takes over would start a second chain from the submit side."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._relays: dict[str, tuple[str, Address]] = {}  # by runner: its host and address
        self._links: dict[str, None] = {}  # runners in the order in which they began to fetch
        with suppress(FileNotFoundError), path.open("rb") as file:
            for record in records_in(file):
                self._apply(record)

    def note_relay(self, runner: str, host: str, address: Address) -> None:
        if runner not in self._relays:
            self._commit({"runner": runner, "host": host, "address": address})

    def link(self, runner: str, live: Container[str]) -> list[Address] | None:
        """Its peers, nearest first. None if it has had them, or has no relay."""
        if runner not in self._relays or runner in self._links:
            return None
        latest_first = [self._relays[other] for other in reversed(self._links) if other in live]
        nearest = sorted(latest_first, key=lambda relay: relay[0] != self._relays[runner][0])
        self._commit({"runner": runner})
        return [address for _, address in nearest[:_PEERS]]

    def _commit(self, record: dict[str, Any]) -> None:
        with self._path.open("ab") as file:
            file.write(line_of(record))
        self._apply(record)

    def _apply(self, record: dict[str, Any]) -> None:
        if "address" in record:
            self._relays[record["runner"]] = (record["host"], record["address"])
        elif record["runner"] in self._relays:
            self._links[record["runner"]] = None
