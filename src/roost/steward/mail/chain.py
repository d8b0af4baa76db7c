"""Which runners each one fetches a step's inputs from. They form a chain, so that every link carries one copy."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.protocol.orders import Address
from roost.scheduler.held.reach import may_reach

_PEERS = 4


class Link(NamedTuple):
    step: str
    runner: str
    host: str
    address: Address
    site: str = ""


class Chains:
    """They are kept in a file, or a steward that takes over would start second ones from the submit side."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._links: dict[str, dict[str, Link]] = {}  # by step and runner, in the order in which they began to fetch
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                with suppress(ValueError):  # a line that a dying steward left torn
                    step, runner, host, address, site = json.loads(line)
                    self._links.setdefault(step, {})[runner] = Link(step, runner, host, tuple(address), site)

    def join_with_software(self, link: Link, software: str, is_live: Callable[[str], object]) -> list[Address]:
        """Steps may share their software, so the first runner of one fetches that from the runners of the others."""
        peers = self.join(link, is_live)
        shared = link._replace(step=f"software {software}")
        if not software or link.runner in self._links.get(shared.step, ()):
            return peers
        others = self.join(shared, is_live)
        return peers or others

    def join(self, link: Link, is_live: Callable[[str], object]) -> list[Address]:
        """The runner's peers, nearest first. Each joined before it, so that none waits for it in turn."""
        chain = self._links.setdefault(link.step, {})
        if link.runner not in chain:
            with self._path.open("ab") as file:
                file.write(b"\n" + json.dumps(link).encode())
            chain[link.runner] = link
        links = list(chain.values())
        earlier = [each for each in reversed(links[: list(chain).index(link.runner)]) if is_live(each.runner)]
        earlier = [each for each in earlier if may_reach(each.address, each.site, link.site)]
        # Hosts go by their first runners, or one whose second joined late would have to send two copies.
        places = {host: place for place, host in enumerate(dict.fromkeys(each.host for each in links))}
        earlier.sort(key=lambda each: (each.host != link.host, -places[each.host]))
        return [each.address for each in earlier[:_PEERS]]
