"""Getting the blobs of inputs onto this host, and keeping them while tasks need them."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from roost.common.manifest import blobs_in, entries_from
from roost.protocol.config import Manifest, RunnerConfig
from roost.protocol.mailbox import Files
from roost.protocol.orders import Address, OpenStep
from roost.runner.background import BackgroundThread
from roost.runner.host.workspace import CACHE, user_folder
from roost.runner.supply.home import Home
from roost.runner.work.first_copies import FirstCopies

if TYPE_CHECKING:
    from roost.runner.supply.cache import Cache
    from roost.runner.supply.relay import Relay

_MOST_ADVERTISED = 20_000
_ADVERTISED_LENGTH = 12
_COMMON, _OWN = range(2)  # ranks of fetches: peers may be waiting for a step's common inputs

Done = Callable[["OSError | None"], None]  # called in any thread, with the reason if a fetch has failed


class StepInputs:
    """For blobs that this host can already read: a local run's, or those that came with the job."""

    at_hand = True
    from_submit = from_peers = 0  # bytes

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def hold_common(self, step_folder: str, done: Done) -> None:
        done(None)

    def hold_own(self, manifest: Manifest, is_wanted: Callable[[], bool], done: Done) -> None:
        """A task's own inputs. If it is no longer wanted when its turn comes, nothing is held or called."""
        done(None)

    def release(self, manifest: Manifest) -> None:
        pass

    def close(self) -> None:
        """Release all that is held, and give up any fetch."""


class Origin(NamedTuple):
    """Where blobs come from when no cache or peer has them."""

    files: Files
    is_remote: bool
    folder: str | None = None  # in place of the one that a step names
    outgoing: str | None = None  # for a wave: the folder that goes home with its job


class Fetcher:
    """A runner's caches and its relay. One thread fetches for steps in the order in which they were opened, and a
    step's peers opened it earlier, so runners never wait for each other in a circle."""

    def __init__(self, config: RunnerConfig, address: str, workspace: str, origin: Origin) -> None:
        self.thread = BackgroundThread()
        self.relay: Relay | None = None
        self.address: Address | None = None
        self._private_folder = f"{workspace}/{CACHE}"
        self._origin = origin
        self.home = Home(origin.files, origin.folder or config.home, origin.outgoing or config.home, not config.pem)
        self._patience = config.timing.steward_silence
        self._caches: dict[str, Cache] = {}
        self._unadvertised: list[Cache] = []
        if config.pem and address:
            # Peers only save time, so a host without TLS or a port to listen on does without them.
            with suppress(ImportError, OSError):
                from roost.runner.supply.relay import Relay

                self.relay = Relay(config.pem, workspace, address)
                self.address = (address, self.relay.port)

    def inputs_of(self, order: OpenStep) -> StepInputs:
        config = order.config
        folder = self._origin.folder or config["blobs"]
        if config["has_inputs"] and (self._origin.is_remote or config["cache_dir"]):
            return FetchedInputs(self, order, folder)
        return StepInputs(folder)

    def cache_for(self, cache_dir: str | None, limit: int) -> Cache:
        """A cache's limit is the largest that any of its steps has asked for."""
        from roost.runner.supply.cache import Cache

        folder = user_folder(cache_dir, CACHE) if cache_dir else self._private_folder
        if folder not in self._caches:
            self._caches[folder] = Cache(folder, limit)
            self._unadvertised.append(self._caches[folder])
            if self.relay:
                self.relay.share(self._caches[folder])
        cache = self._caches[folder]
        cache.limit = max(cache.limit or 0, limit)
        return cache

    def advertise(self, everything: bool = False) -> list[str]:
        """The starts of the names of the blobs in the caches that have been opened since the last call, or in all."""
        caches = list(self._caches.values()) if everything else self._unadvertised
        self._unadvertised = []
        return [digest[:_ADVERTISED_LENGTH] for cache in caches for digest in cache.digests()][:_MOST_ADVERTISED]

    def blob_from(self, folder: str, name: str) -> bytes:
        """One that no cache keeps."""
        return self.from_submit_side(f"{self._origin.folder or folder}/{name}")

    def from_submit_side(self, path: str) -> bytes:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._origin.files.get(path)
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)

    def close(self) -> None:
        if self.relay:
            self.relay.close()
        for cache in self._caches.values():
            cache.close()


class FetchedInputs(StepInputs):
    """For blobs that come from other runners or the submit side, through a cache."""

    at_hand = False

    def __init__(self, fetcher: Fetcher, order: OpenStep, origin_folder: str) -> None:
        self._cache = fetcher.cache_for(order.config["cache_dir"], order.config["cache_size"])
        super().__init__(self._cache.held_folder)
        self._fetcher = fetcher
        self._relay = fetcher.relay if order.config["relays"] else None
        self._peers = list(order.peers)
        shipped = filter(None, (order.config["software"], order.config["container"]))
        self._inputs = order.config["inputs"]
        self._common = [*(entry for each in shipped for entry in each["files"]), *self._inputs]
        self._origin_folder = origin_folder
        self._lock = Lock()  # guards what follows
        self._holds: Counter[str] = Counter()
        self._closed = False

    def hold_common(self, step_folder: str, done: Done) -> None:
        def fetch() -> None:
            copies = FirstCopies(step_folder, entries_from(self._inputs), self.folder)
            error = self._hold(self._common, peers_know_by, copies.add)
            copies.discard_partial()
            done(error)

        peers_know_by = 0.0
        if self._relay:
            from roost.runner.supply.wire import GRACE

            peers_know_by = time.monotonic() + GRACE
            self._relay.expect(blobs_in(entries_from(self._common)))
        self._fetcher.thread.add(fetch, _COMMON)

    def hold_own(self, manifest: Manifest, is_wanted: Callable[[], bool], done: Done) -> None:
        def fetch() -> None:
            if is_wanted():
                done(self._hold(manifest))

        self._fetcher.thread.add(fetch, _OWN)

    def release(self, manifest: Manifest) -> None:
        with self._lock:
            if not self._closed:
                for blob in blobs_in(entries_from(manifest)):
                    self._holds[blob] -= 1
                    self._cache.release(blob)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._release_all()

    def _release_all(self) -> None:
        for blob in self._holds.elements():
            self._cache.release(blob)
        self._holds.clear()

    def _hold(
        self,
        manifest: Manifest,
        peers_know_by: float = 0.0,
        on_verified: Callable[[str, bytes], None] = lambda blob, data: None,
    ) -> OSError | None:
        sizes = {blob: start + length for entry in entries_from(manifest) for blob, start, length in entry.pieces}
        try:
            self._check_open()
            if self._relay:
                from roost.runner.supply.relay import BlobRequest

                self._relay.set_peers(self._peers)
                request = BlobRequest(sizes, self._fetch, self._on_relayed, peers_know_by, on_verified)
                self._relay.obtain(self._cache, request)
                self._note_held(list(sizes))
            else:
                for blob in sizes:
                    if data := self._cache.hold(blob, partial(self._fetch, blob)):
                        on_verified(blob, data)
                    self._note_held([blob])
        except OSError as error:
            if self._relay:
                self._relay.stop_expecting(sizes)
            return error
        return None

    def _note_held(self, blobs: list[str]) -> None:
        with self._lock:
            self._holds.update(blobs)
            if self._closed:
                self._release_all()

    def _check_open(self) -> None:
        if self._closed:
            raise InterruptedError("its step was closed")

    def _fetch(self, blob: str) -> bytes:
        self._check_open()
        data = self._fetcher.from_submit_side(f"{self._origin_folder}/{blob}")
        with self._lock:
            self.from_submit += len(data)
        return data

    def _on_relayed(self, size: int) -> None:
        self.from_peers += size
        self._check_open()
