"""Getting the blobs of inputs onto this host, and keeping them while tasks need them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress

from roost.common.manifest import Entry, blobs_in, entries_from
from roost.protocol.mailbox import Files
from roost.protocol.messages import Message, Timing
from roost.runner.seat import Seat
from roost.runner.workspace import CACHE, user_folder

_MOST_ADVERTISED = 20_000


class Supplies:
    """For blobs that this host can already read: a local run's, or those that came with the job."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def introduction(self) -> Message:
        """What the steward should know for placing tasks and peers."""
        return {}

    def traffic(self) -> Message:
        return {}

    def set_peers(self, peers: list[tuple[str, int]]) -> None:
        pass

    def hold(self, entries: Sequence[Entry]) -> None:
        pass

    def release(self, entries: Sequence[Entry]) -> None:
        pass

    def close(self) -> None:
        pass


class CachedSupplies(Supplies):
    """For blobs that come from other runners or the submit side."""

    def __init__(self, config: Message, seat: Seat, workspace: str, origin: Files, origin_folder: str) -> None:
        from roost.runner.supply.cache import Cache

        folder = user_folder(config["cache_dir"], CACHE) if config["cache_dir"] else f"{workspace}/{CACHE}"
        self._cache = Cache(folder, config["cache_size"])
        super().__init__(self._cache.held_folder)
        self._origin = origin
        self._origin_folder = origin_folder
        self._patience = Timing(*config["timing"]).steward_silence
        self._from_origin = 0
        self._address = seat.address
        self._relay = None
        if config["pem"] and seat.address:
            # Peers only save time, so a host without TLS or a port to listen on does without them.
            with suppress(ImportError, OSError):
                from roost.runner.supply.relay import Relay

                self._relay = Relay(config["pem"], workspace, self._cache, seat.address)
                self._relay.expect(blobs_in(entries_from(config["inputs"])))

    def introduction(self) -> Message:
        cached = [digest[:12] for digest in self._cache.digests()[:_MOST_ADVERTISED]]
        return {"cached": cached, "relay": self._relay and [self._address, self._relay.port]}

    def traffic(self) -> Message:
        return {"from_submit": self._from_origin, "from_peers": self._relay.from_peers if self._relay else 0}

    def set_peers(self, peers: list[tuple[str, int]]) -> None:
        if self._relay:
            self._relay.set_peers(peers)

    def hold(self, entries: Sequence[Entry]) -> None:
        blobs = blobs_in(entries)
        if self._relay and not all(blob in self._cache for blob in blobs):
            sizes = {blob: start + length for entry in entries for blob, start, length in entry.pieces}
            self._relay.obtain(blobs, self._fetch, sizes)
            return
        for blob in blobs:
            self._cache.hold(blob, lambda: self._fetch(blob))  # noqa: B023 (called at once)

    def release(self, entries: Sequence[Entry]) -> None:
        for blob in blobs_in(entries):
            self._cache.release(blob)

    def close(self) -> None:
        if self._relay:
            self._relay.close()
        self._cache.close()

    def _fetch(self, blob: str) -> bytes:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                data = self._origin.get(f"{self._origin_folder}/{blob}")
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)
            else:
                self._from_origin += len(data)
                return data
