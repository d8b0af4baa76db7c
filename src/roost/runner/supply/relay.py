"""Passing blobs from runner to runner, while later ones are still arriving."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from roost.common.copying import overlapped, reuse_freed_blocks
from roost.common.manifest import BLOB_SIZE
from roost.runner.supply import wire
from roost.runner.supply.cache import Cache, Corrupt
from roost.runner.supply.line import Line
from roost.runner.supply.peer import Peer, PeerFailed, Switch
from roost.runner.supply.server import Server

_AT_ONCE = 3  # blobs that are being fetched from the origin, verified or stored


class BlobRequest(NamedTuple):
    sizes: Mapping[str, int]  # of the blobs that are wanted, in order
    origin: Callable[[str], bytes]  # fetches one from the submit side
    on_relayed: Callable[[int], object]  # is told the size of each that comes from a peer
    peers_know_by: float = 0.0  # until then, a peer that doesn't expect a blob may just not have read its orders
    on_verified: Callable[[str, bytes], object] = lambda digest, data: None  # is given each that wasn't held already


class Relay:
    def __init__(self, pem: str, folder: str, address: str) -> None:
        reuse_freed_blocks()
        serving, self.calling = wire.contexts(pem, folder)
        self._server = Server(serving, address)
        self.port = self._server.port
        self._host = address
        self._addresses: list[tuple[str, int]] = []
        self._fetching = threading.Lock()  # there is one link to fill; this also guards what follows
        self._peers: dict[tuple[str, int], Peer] = {}
        self._origin_rate = math.inf
        self._origin_measured = -math.inf

    def share(self, cache: Cache) -> None:
        """Let peers fetch from this cache."""
        self._server.caches.append(cache)

    def share_files(self, paths: Mapping[str, str]) -> None:
        """Let peers fetch whatever held files this has, by name, now or later."""
        self._server.files = paths

    def take_lines(self, line: Line) -> None:
        """Let the submit side connect."""
        self._server.on_line = line.serve
        line.address = (self._host, self.port)

    def expect(self, digests: Iterable[str]) -> None:
        """Make peers that ask for these blobs wait for them, until an `obtain` of them ends."""
        self._server.expect(digests)

    def stop_expecting(self, digests: Iterable[str]) -> None:
        self._server.settle(digests)

    def set_peers(self, peers: list[tuple[str, int]]) -> None:
        """Name the runners to fetch from, best first. None of them may fetch from this one, even indirectly."""
        self._addresses = list(dict.fromkeys((host, port) for host, port in peers))

    def obtain(self, cache: Cache, request: BlobRequest) -> None:
        """Hold each distinct blob once. If the cache or a function of the request raises, none stays held."""
        order = _Order(request, cache, self._server)
        try:
            order.take_cached()  # first, so that what arrives doesn't evict them
            if order.missing:
                with self._fetching:
                    order.take_cached()
                    self._fetch(order)
        except BaseException:
            order.cancel()
            raise
        finally:
            if self._server.closed:
                self._hang_up()

    def close(self) -> None:
        self._server.close()
        self._hang_up()

    def _hang_up(self) -> None:
        if self._fetching.acquire(blocking=False):  # or else `obtain` does it on its way out
            while self._peers:
                self._peers.popitem()[1].hang_up()
            self._fetching.release()

    def _fetch(self, order: _Order) -> None:
        try:
            while order.missing:
                self._server.hops = 1  # the delay of connecting is no reason to leave this runner
                peer = self._choose(order)
                if self._peers_may_be_behind(order, peer):
                    time.sleep(wire.PERIOD / 20)
                    continue
                while peer is not None:
                    successor = self._stream(peer, order)
                    if successor is peer:
                        break
                    peer = successor
                if peer is None:
                    self._from_origin(order)
        finally:
            self._server.hops = 0

    def _peers_may_be_behind(self, order: _Order, chosen: Peer | None) -> bool:
        """Whether a nearer source may have yet to read its orders: any peer, or one on this host."""
        if time.monotonic() >= order.request.peers_know_by or (chosen and chosen.shares_files):
            return False
        return any(peer.connected and (chosen is None or peer.shares_files) for peer in self._listed())

    def _listed(self) -> list[Peer]:
        addresses = self._addresses
        for address in self._peers.keys() - addresses:
            if not self._peers[address].streaming:
                self._peers.pop(address).hang_up()
        for address in addresses:
            if address not in self._peers:
                self._peers[address] = Peer(address, self.calling, shares_files=address[0] == self._host)
        return [self._peers[address] for address in addresses]

    def _choose(self, order: _Order) -> Peer | None:
        """The source of the next blob: the first peer that offers it, unless that is slow. None is the origin."""
        if self._server.closed:
            raise ConnectionAbortedError("The relay was closed")
        peers = self._listed()
        for peer in peers:
            peer.dial()  # all at once, so that unreachable ones cost one wait between them
        batch = order.batch()
        current = next((peer for peer in peers if peer.streaming), None)
        best = None
        for peer in peers:
            if current and not current.pace.slow and peer.pace.slow and not peer.pace.hops:
                continue  # even asking it may be slow
            if peer is not current and not peer.offers(batch, needed=best is None and current is None):
                continue
            if best is None or peer.promise(best.pace.rate) > wire.PEER_MARGIN * best.pace.rate:
                best = peer
            # A runner on this host has the same link and disk, so a second source would only slow both.
            if not best.pace.slow or (best.shares_files and not best.pace.starved):
                return best
        if best is None or best.pace.starved:
            return None
        if best.pace.rate >= wire.FAST_ENOUGH or not best.pace.to_blame:
            return best
        return None if self._origin_untried() or self._origin_rate > wire.ORIGIN_MARGIN * best.pace.rate else best

    def _origin_untried(self) -> bool:
        return time.monotonic() - self._origin_measured > wire.MEMORY

    def _stream(self, peer: Peer, order: _Order) -> Peer | None:
        """Take what a peer has offered. Returns a better source if one turns up, and otherwise the same peer."""

        def review() -> None:
            self._server.hops = peer.waiting
            if peer.pace.judge(order.weight(order.missing[0]), order.remaining):
                better = self._choose(order)
                if better is not peer:
                    raise Switch(better)

        try:
            for _ in range(peer.request(order.batch())):
                digest = order.missing[0]
                sent = peer.receive(digest, review)
                if sent is None:
                    break
                if isinstance(sent, bytes):
                    order.take(partial(bytes, sent))
                elif not (order.cache.adopt(digest, sent) and order.take_if_cached()):
                    peer.shares_files = False
                    peer.hang_up()
                    break
                order.request.on_relayed(order.request.sizes[digest])
        except Switch as switch:
            peer.hang_up()  # the only way to take back a request
            peer.pace.restart()
            peer.streaming = False
            peer.dial()  # to be ready if the other source is worse
            return switch.source
        except (PeerFailed, Corrupt):
            peer.shun()
        except BaseException:
            peer.hang_up()
            raise
        finally:
            peer.streaming = False
        return peer

    def _from_origin(self, order: _Order) -> None:
        """Fetch enough to measure the origin; more if it takes long to ask the peers whether they can do better."""
        peers = self._listed()
        # A mere trial of the origin must not set off another in the runner behind.
        self._server.hops = int(self._origin_untried() and any(peer.pace.slow for peer in peers))
        offered = {digest for peer in peers if not peer.pace.slow for digest in peer.offered}
        least = 10 * sum(peer.lag for peer in peers)
        started = time.monotonic()
        before = order.remaining
        while True:
            is_sole_source = not self._origin_untried() and not any(peer.offered for peer in peers)
            order.take_from_origin(max(1, int(self._origin_rate * wire.PERIOD / BLOB_SIZE)) if is_sole_source else 1)
            now = time.monotonic()
            measured = before - order.remaining >= BLOB_SIZE or now - started >= wire.PERIOD
            if measured:
                self._origin_rate = (before - order.remaining) / max(now - started, 1e-6)
                self._origin_measured = now
            if not order.missing or order.missing[0] in offered or (measured and now - started >= least):
                return


class _Order:
    """One call of `obtain`: what it holds so far, and what is missing."""

    def __init__(self, request: BlobRequest, cache: Cache, server: Server) -> None:
        self.request, self.cache, self._server = request, cache, server
        self._held: list[str] = []
        self.missing = deque(request.sizes)
        self.remaining = sum(map(self.weight, self.missing))
        server.expect(self.missing)

    def weight(self, digest: str) -> int:
        return max(self.request.sizes[digest], wire.LEAST_WEIGHT)

    def batch(self) -> list[str]:
        return list(islice(self.missing, wire.BATCH))

    def take(self, fetch: Callable[[], bytes]) -> None:
        """Hold the next blob. Only the origin may be waited for in `fetch`: a peer might share this cache's lock."""
        self._advance(self._hold(self.missing[0], fetch))

    def take_if_cached(self) -> bool:
        if self.missing[0] in self.cache:
            with suppress(Corrupt):  # from the empty fetch, if it was altered or has just been evicted
                self.take(lambda: b"")
                return True
        return False

    def take_from_origin(self, count: int) -> None:
        """Later blobs are on their way while one is verified and stored, or the link would stand idle."""

        def hold(digest: str) -> bytes | None:
            return self._hold(digest, partial(self.request.origin, digest))

        with closing(overlapped(hold, list(islice(self.missing, count)), _AT_ONCE)) as blobs:
            for data in blobs:
                self._advance(data)

    def take_cached(self) -> None:
        for _ in range(len(self.missing)):
            if not self.take_if_cached():
                self.missing.rotate(-1)

    def cancel(self) -> None:
        self._server.settle(self.missing)
        for digest in self._held:
            self.cache.release(digest)

    def _hold(self, digest: str, fetch: Callable[[], bytes]) -> bytes | None:
        data = self.cache.hold(digest, fetch)
        self._held.append(digest)
        return data

    def _advance(self, data: bytes | None) -> None:
        digest = self.missing.popleft()
        self.remaining -= self.weight(digest)
        self._server.settle([digest])
        if data is not None:
            self.request.on_verified(digest, data)
