"""Held files on the submit side. Chirp moves only whole files, so one may be in parts: NAME, NAME.1, NAME.2..."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from roost.common.held import size_of_held
from roost.common.manifest import BLOB_SIZE
from roost.protocol.mailbox import Files, deliver


class Home(NamedTuple):
    files: Files
    incoming: str  # the folder to fetch from; only a wave's differs from the next
    outgoing: str
    takes_links: bool  # no host will ask for its files, so they needn't be in parts

    def read(self, name: str) -> Iterator[bytes]:
        left = size_of_held(name)
        for number in itertools.count():
            before = left
            for data in self._read_part(f"{self.incoming}/{_part(name, number)}"):
                left -= len(data)
                yield data
            if left <= 0 or left == before:
                return

    def _read_part(self, path: str) -> Iterator[bytes]:
        if self.takes_links:
            with open(path, "rb") as file:
                yield from iter(lambda: file.read(BLOB_SIZE), b"")
        else:
            yield self.files.get(path)

    def write(self, name: str, path: str, check: Callable[[], None]) -> None:
        """The first part goes last, as it shows that the file is whole. `check` may raise, to give up."""
        if self.takes_links:
            with suppress(OSError):
                return os.link(path, f"{self.outgoing}/{name}")
        with open(path, "rb") as file:
            first = file.read(BLOB_SIZE)
            for number, data in enumerate(iter(lambda: file.read(BLOB_SIZE), b""), 1):
                check()
                deliver(self.files, self.outgoing, _part(name, number), data)
        check()
        deliver(self.files, self.outgoing, name, first)


def _part(name: str, number: int) -> str:
    return f"{name}.{number}" if number else name
