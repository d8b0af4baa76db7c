"""The files that a runner holds for later steps. The steward says what to fetch, send home and drop."""

from __future__ import annotations

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from roost.common.held import is_copy
from roost.protocol import reports
from roost.protocol.orders import FetchFiles, Source
from roost.runner.background import BackgroundThread, Callbacks
from roost.runner.supply.home import Home

if TYPE_CHECKING:
    from roost.runner.supply.relay import Relay

_PEERS_AT_ONCE = 8


class _HomeFailed(Exception):
    """Not an OSError, so that it can't be confused with this host's own troubles."""


class HeldFiles:
    """Only the supervisor's thread changes it. `on_news` is told a file's name, what became of it, and any error."""

    def __init__(
        self, home: Home, relay: Relay | None, callbacks: Callbacks, on_news: Callable[[str, str, OSError | None], None]
    ) -> None:
        self.paths: dict[str, str] = {}
        self.folders: list[str] = []  # in which it may have files, the latest last
        self.coming: set[str] = set()
        self._home = home
        self._relay = relay
        self._callbacks = callbacks
        self._on_news = on_news
        self._at_home: set[str] = set()
        self._news: deque[tuple[str, str]] = deque()
        self._home_thread = BackgroundThread()
        self._peer_threads = itertools.cycle([BackgroundThread() for _ in range(_PEERS_AT_ONCE)])
        if relay:
            relay.share_files(self.paths)

    def use_folder(self, folder: str) -> None:
        self.folders = [*(each for each in self.folders if each != folder), folder]

    def free_disk(self) -> int:
        with suppress(OSError, IndexError):
            disk = os.statvfs(self.folders[-1])
            return disk.f_bavail * disk.f_frsize
        return 0

    def add(self, name: str, folder: str) -> None:
        self.paths[name] = f"{folder}/{name}"
        self.tell(reports.HELD, name)

    def tell(self, what: str, name: str) -> None:
        self._news.append((what, name))

    def take_news(self) -> list[tuple[str, str]]:
        """Called in the mail thread."""
        return [self._news.popleft() for _ in range(len(self._news))]

    def drop(self, names: Iterable[str]) -> None:
        for name in names:
            self._at_home.discard(name)
            if path := self.paths.pop(name, None):
                with suppress(OSError):
                    os.unlink(path)

    def fetch(self, order: FetchFiles, folder: str) -> None:
        for name in self.paths.keys() & order.names:
            self._conclude(name, reports.HELD)
        names = [name for name in order.names if name not in self.paths and name not in self.coming]
        self.coming.update(names)
        self.use_folder(folder)
        if order.source:
            next(self._peer_threads).add(partial(self._from_peer, Source(*order.source), names, folder))
        else:
            self._home_thread.add(partial(self._from_home, names, folder))

    def send_home(self, names: Sequence[str]) -> None:
        for name in names:
            self._home_thread.add(partial(self._to_home, name))

    def hand_on(self, seconds: float) -> None:
        """As the runner leaves: send home what there is time for."""
        deadline = time.monotonic() + seconds

        def check() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError

        with suppress(OSError):
            for name, path in self.paths.items():
                if name not in self._at_home and not is_copy(name):
                    self._home.write(name, path, check)
                    self.tell(reports.SENT_HOME, name)

    def _conclude(self, name: str, what: str, error: OSError | None = None) -> None:
        self.tell(what, name)
        self._on_news(name, what, error)

    def _on_fetched(self, name: str, what: str, folder: str, error: OSError | None) -> None:
        self.coming.discard(name)
        if what == reports.HELD:
            self.paths[name] = f"{folder}/{name}"
        self._conclude(name, what, error)

    # In other threads

    def _report(self, name: str, what: str, folder: str, error: OSError | None = None) -> None:
        self._callbacks.add(partial(self._on_fetched, name, what, folder, error))

    def _from_peer(self, source: Source, names: list[str], folder: str) -> None:
        from roost.runner.supply.peer import PeerFailed
        from roost.runner.supply.pulling import pull

        left = dict.fromkeys(name for name in names if not self._link(name, source.folders, folder))
        what, problem = reports.UNREACHED, None
        try:
            if left and self._relay:
                for name, contents in pull(source.address, self._relay.calling, list(left)):
                    if contents:
                        _write(f"{folder}/{name}", contents)
                    del left[name]
                    self._report(name, reports.HELD if contents else reports.LACKED, folder)
        except PeerFailed:
            pass
        except OSError as error:
            what, problem = reports.NO_ROOM, error
        for name in left:
            self._report(name, what, folder, problem)

    def _link(self, name: str, neighbours: Sequence[str], folder: str) -> bool:
        """Runners on one host share a file, where the site lets them see each other's folders."""
        for neighbour in neighbours:
            with suppress(OSError):
                os.link(f"{neighbour}/{name}", f"{folder}/{name}")
                self._report(name, reports.HELD, folder)
                return True
        return False

    def _from_home(self, names: list[str], folder: str) -> None:
        def contents(name: str) -> Iterable[bytes]:
            try:
                yield from self._home.read(name)
            except OSError as error:
                raise _HomeFailed(reports.UNREACHED if isinstance(error, ConnectionError) else reports.LACKED) from None

        for name in names:
            try:
                _write(f"{folder}/{name}", contents(name))
                self._at_home.add(name)
                self._report(name, reports.HELD, folder)
            except _HomeFailed as failed:
                time.sleep(1 if failed.args[0] == reports.UNREACHED else 0)  # it will be asked for again
                self._report(name, failed.args[0], folder)
            except OSError as error:
                self._report(name, reports.NO_ROOM, folder, error)

    def _to_home(self, name: str) -> None:
        what = reports.SENT_HOME
        try:
            self._home.write(name, self.paths[name], lambda: None)
            self._at_home.add(name)
        except ConnectionError:
            time.sleep(1)  # a runner that stays cut off leaves
            return self.send_home([name])
        except (OSError, KeyError):
            what = reports.SPOILT
        self._callbacks.add(partial(self._conclude, name, what))


def _write(path: str, contents: Iterable[bytes]) -> None:
    """Its readers verify it, as they copy it."""
    try:
        with open(f"{path}~", "wb") as file:
            file.writelines(contents)
        os.rename(f"{path}~", path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(f"{path}~")
