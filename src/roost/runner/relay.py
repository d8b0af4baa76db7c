"""Passing blobs from runner to runner, while later ones are still arriving.

A request is a letter, a count and that many digests. ASK is answered by a byte for each: ABSENT, COMING or HERE.
GET is answered for each by any number of WAIT frames and then a BLOB, or by a SORRY, which ends the reply.

A WAIT says how many runners further up the chain are waiting too. The more there are, the longer its receiver is
patient: so the runner next to a fault goes round it first, and those behind find that their own peer has recovered.
"""

from __future__ import annotations

import math
import os
import socket
import ssl
import struct
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile

from .cache import BLOB_SIZE, Cache, Corrupt

PERIOD = 1.0  # a source's rate is judged this often
SILENCE = 3.0  # a peer that says nothing for this long is dead; it also bounds connecting
GRACE = 2.0  # a new runner makes peers wait this long for it to learn what it will fetch
FAST_ENOUGH = 8e6  # bytes a second at which a peer is never left for the origin
MAX_CONNECTIONS = 64

_LONG_HAUL = 15.0  # with more seconds than this to go, even a fast peer is compared with other peers
_STARVED = 30.0  # the longest wait for a blob, whoever is to blame
_MEMORY = 60.0  # how long a measured rate is believed
_SHUN = 300.0  # how long a failed peer is left alone
_IDLE = 60.0  # an unused connection is remade after this long, and dropped by its server after twice that
_PEER_MARGIN, _ORIGIN_MARGIN = 1.5, 4.0  # how much faster a less preferred source has to be
_LEAST_WEIGHT = BLOB_SIZE // 8  # small blobs count as this many bytes, or latency would pass for a slow link
_BATCH = 256

_HEADER = struct.Struct("!cI")
_ASK, _GET = b"?", b"G"
_WAIT, _BLOB, _SORRY = b"W", b"B", b"S"
_ABSENT, _COMING, _HERE = range(3)


class Relay:
    def __init__(self, pem: str, folder: str, cache: Cache, address: str) -> None:
        serving, self._context = _contexts(pem, folder)
        self._cache = cache
        self._server = _Server(serving, cache, address)
        self.port = self._server.port
        self.from_peers = 0
        self._addresses: list[tuple[str, int]] = []
        self._fetching = threading.Lock()  # there is one link to fill; this also guards what follows
        self._peers: dict[tuple[str, int], _Peer] = {}
        self._origin_rate = math.inf
        self._origin_measured = -math.inf

    def expect(self, digests: Iterable[str]) -> None:
        """Make peers that ask for these blobs wait for them, until an `obtain` of them ends."""
        self._server.expect(digests)

    def set_peers(self, peers: list[tuple[str, int]]) -> None:
        """Name the runners to fetch from, best first. None of them may fetch from this one, even indirectly."""
        self._addresses = list(dict.fromkeys((host, port) for host, port in peers))

    def obtain(
        self, digests: list[str], origin: Callable[[str], bytes], size_of: Mapping[str, int] | None = None
    ) -> None:
        """Hold each distinct blob once. If the origin or the cache raises, none stays held."""
        order = _Order(digests, size_of or {}, self._cache, self._server)
        try:
            order.take_cached()  # first, so that what arrives doesn't evict them
            if order.missing:
                with self._fetching:
                    order.take_cached()
                    self._fetch(order, origin)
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

    def _fetch(self, order: _Order, origin: Callable[[str], bytes]) -> None:
        try:
            while order.missing:
                self._server.hops = 1  # the delay of connecting is no reason to leave this runner
                peer = self._choose(order)
                while peer is not None:
                    successor = self._stream(peer, order)
                    if successor is peer:
                        break
                    peer = successor
                else:
                    self._from_origin(order, origin)
        finally:
            self._server.hops = 0

    def _listed(self) -> list[_Peer]:
        addresses = self._addresses
        for address in self._peers.keys() - addresses:
            if not self._peers[address].streaming:
                self._peers.pop(address).hang_up()
        for address in addresses:
            if address not in self._peers:
                self._peers[address] = _Peer(address, self._context)
        return [self._peers[address] for address in addresses]

    def _choose(self, order: _Order) -> _Peer | None:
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
            if best is None or peer.promise(best.pace.rate) > _PEER_MARGIN * best.pace.rate:
                best = peer
            if not best.pace.slow:
                return best
        if best is None or best.pace.starved:
            return None
        if best.pace.rate >= FAST_ENOUGH or not best.pace.to_blame:
            return best
        return None if self._origin_untried() or self._origin_rate > _ORIGIN_MARGIN * best.pace.rate else best

    def _origin_untried(self) -> bool:
        return time.monotonic() - self._origin_measured > _MEMORY

    def _stream(self, peer: _Peer, order: _Order) -> _Peer | None:
        """Take what a peer has offered. Returns a better source if one turns up, and otherwise the same peer."""

        def review() -> None:
            self._server.hops = peer.waiting
            if peer.pace.judge(order.weight(order.missing[0]), order.remaining):
                better = self._choose(order)
                if better is not peer:
                    raise _Switch(better)

        try:
            for _ in range(peer.request(order.batch())):
                data = peer.receive(order.missing[0], review)
                if data is None:
                    break
                order.take(partial(bytes, data))
                self.from_peers += len(data)
        except _Switch as switch:
            peer.hang_up()  # the only way to take back a request
            peer.pace.restart()
            peer.streaming = False
            peer.dial()  # to be ready if the other source is worse
            return switch.source
        except (_PeerFailed, Corrupt):
            peer.shun()
        except BaseException:
            peer.hang_up()
            raise
        finally:
            peer.streaming = False
        return peer

    def _from_origin(self, order: _Order, origin: Callable[[str], bytes]) -> None:
        """Fetch enough to measure the origin; more if it takes long to ask the peers whether they can do better."""
        peers = self._listed()
        # A mere trial of the origin must not set off another in the runner behind.
        self._server.hops = int(self._origin_untried() and any(peer.pace.slow for peer in peers))
        offered = {digest for peer in peers if not peer.pace.slow for digest in peer.offered}
        least = 10 * sum(peer.lag for peer in peers)
        started = time.monotonic()
        before = order.remaining
        while True:
            order.take(lambda: origin(order.missing[0]))
            now = time.monotonic()
            measured = before - order.remaining >= BLOB_SIZE or now - started >= PERIOD
            if measured:
                self._origin_rate = (before - order.remaining) / max(now - started, 1e-6)
                self._origin_measured = now
            if not order.missing or order.missing[0] in offered or (measured and now - started >= least):
                return


class _Switch(Exception):
    """Stops a read from a peer that is no longer wanted."""

    def __init__(self, source: _Peer | None) -> None:
        self.source = source


class _PeerFailed(Exception):
    """Not an OSError, so that it can't be confused with this host's own troubles."""


class _Order:
    """One call of `obtain`: what it holds so far, and what is missing."""

    def __init__(self, digests: list[str], sizes: Mapping[str, int], cache: Cache, server: _Server) -> None:
        self._sizes, self._cache, self._server = sizes, cache, server
        self._held: list[str] = []
        self.missing = deque(dict.fromkeys(digests))
        self.remaining = sum(map(self.weight, self.missing))
        server.expect(self.missing)

    def weight(self, digest: str) -> int:
        return max(self._sizes.get(digest, BLOB_SIZE), _LEAST_WEIGHT)

    def batch(self) -> list[str]:
        return list(islice(self.missing, _BATCH))

    def take(self, fetch: Callable[[], bytes]) -> None:
        """Hold the next blob. Only the origin may be waited for in `fetch`: a peer might share this cache's lock."""
        digest = self.missing[0]
        self._cache.hold(digest, fetch)
        self._held.append(self.missing.popleft())
        self.remaining -= self.weight(digest)
        self._server.settle([digest])

    def take_cached(self) -> None:
        for _ in range(len(self.missing)):
            if self.missing[0] in self._cache:
                with suppress(Corrupt):  # from the empty fetch, if it was altered or has just been evicted
                    self.take(lambda: b"")
                    continue
            self.missing.rotate(-1)

    def cancel(self) -> None:
        self._server.settle(self.missing)
        for digest in self._held:
            self._cache.release(digest)


class _Pace:
    """How fast a peer delivers, counting only the time during which something is asked of it."""

    def __init__(self) -> None:
        self.rate = math.inf
        self.hops = 0  # how many runners were waiting, from the peer upwards
        self.starved = False
        self.judged = -math.inf
        self._strikes = 0  # poor periods in a row
        self._own_strikes = 0  # the same, while the peer wasn't waiting for another runner
        self.restart()

    @property
    def slow(self) -> bool:
        return self._strikes >= 2 + 3 * min(self.hops, 4)

    @property
    def to_blame(self) -> bool:
        """Whether it is slow of itself. If not, a runner further up will find the cure."""
        return self._own_strikes >= 2 + 3 * self.hops

    def restart(self) -> None:
        self._bytes = self._hops = 0
        self._seconds = 0.0
        self._due = PERIOD
        self.resume()

    def resume(self) -> None:
        self._clock = time.monotonic()

    def arrived(self, size: int) -> None:
        self._bytes += size

    def waits(self, hops: int) -> None:
        self._hops = max(self._hops, hops)

    def judge(self, awaited: int, remaining: int) -> bool:
        """Update the verdict if a period is over, and say whether one was."""
        now = time.monotonic()
        self._seconds += now - self._clock
        self._clock = now
        if self._seconds < self._due:
            return False
        self.judged, self.hops = now, self._hops
        # A waiting peer gets credit for the blob that may be about to come, or a slow origin would look like a stall.
        self.rate = (self._bytes + (awaited if self.hops else 0)) / self._seconds
        poor = self.rate < FAST_ENOUGH or remaining > _LONG_HAUL * self.rate
        self._strikes = self._strikes + 1 if poor else 0
        self._own_strikes = self._own_strikes + 1 if poor and self.hops <= 1 else 0
        self.starved = not self._bytes and self._seconds > _STARVED
        if self._bytes:
            self.restart()
        else:
            self._due = self._seconds + PERIOD
            self._hops = 0
        return True


class _Peer:
    """A runner to fetch from."""

    def __init__(self, address: tuple[str, int], context: ssl.SSLContext) -> None:
        self._address, self._context = address, context
        self._call: _Call | None = None
        self._used = 0.0
        self._shunned_until = -math.inf
        self._lacks = ""  # a blob that it offered, and then didn't have
        self._lead = 0  # how many of the next blobs it has already
        self.offered: set[str] = set()
        self.lag = 0.0  # the time it took to answer
        self.streaming = False
        self.waiting = 0  # how many runners are waiting just now, from the peer upwards
        self.pace = _Pace()

    def dial(self) -> None:
        """Start connecting if need be, and forget what is out of date."""
        if self.streaming:
            return
        now = time.monotonic()
        self.offered, self.lag = set(), 0.0
        if now - self.pace.judged > _MEMORY and self.pace.rate != math.inf:
            self.pace = _Pace()
        if now - self._used > _IDLE:
            self.hang_up()
        if self._call is None and now >= self._shunned_until:
            self._call, self._used = _Call(self._address, self._context), now

    def offers(self, batch: list[str], needed: bool) -> bool:
        """Ask which blobs it has or expects, and say whether the first is one. Only a needed peer is waited for."""
        if self._call is None or not (self._call.settled() or (needed and not self.pace.slow)):
            return False

        def give_up() -> None:
            if not needed and time.monotonic() - started > PERIOD / 5:
                raise _Switch(None)

        try:
            self._call.link()
            started = time.monotonic()
            self._send(_ASK, batch)
            states = self._read(len(batch), give_up)
        except _Switch:
            self.hang_up()  # the next call will show, in the background, whether it is dead
            return False
        except _PeerFailed:
            self.shun()
            return False
        self.lag = time.monotonic() - started
        self.offered = {digest for digest, state in zip(batch, states) if state != _ABSENT} - {self._lacks}
        here = len(states) - len(states.lstrip(bytes([_HERE])))
        self._lead = _BATCH if here == len(batch) else here
        if self.pace.starved or (self.pace.hops and here):  # it was only behind
            self.pace = _Pace()
        return batch[0] in self.offered

    def promise(self, rival: float) -> float:
        """The rate to expect. An untried peer is worth a try only if it is clearly ahead of the rival's rate."""
        if self.streaming:
            return self.pace.rate * 1.3  # a switch loses part of a blob, so a near tie must not cause one
        if self.pace.rate != math.inf:
            return self.pace.rate
        return math.inf if self._lead > min(2 * PERIOD * rival // BLOB_SIZE, _BATCH - 1) else 0.0

    def request(self, batch: list[str]) -> int:
        """Ask for all the next blobs that it offered at once, which keeps the link full. Returns how many."""
        wanted = list(takewhile(self.offered.__contains__, batch))
        self.streaming, self.waiting = True, 0
        self.pace.resume()
        self._send(_GET, wanted)
        return len(wanted)

    def receive(self, digest: str, review: Callable[[], None]) -> bytes | None:
        """The next blob, unverified, or None if the peer lacks it after all. Calls `review` several times a period."""
        while True:
            kind, number = _HEADER.unpack(self._read(_HEADER.size, review))
            if kind != _WAIT:
                break
            self.waiting = min(number, 254) + 1
            self.pace.waits(self.waiting)
        self.waiting = 0
        if kind == _SORRY:
            self._lacks = digest
            return None
        if kind != _BLOB or number > BLOB_SIZE:
            raise _PeerFailed
        data = self._read(number, review, self.pace.arrived)
        self.pace.arrived(max(_LEAST_WEIGHT - number, 0))
        return data

    def hang_up(self) -> None:
        if self._call is not None:
            self._call.close()
            self._call = None
        self.offered = set()

    def shun(self) -> None:
        self.hang_up()
        self._shunned_until = time.monotonic() + _SHUN

    def _link(self) -> ssl.SSLSocket:
        if self._call is None:
            raise _PeerFailed
        self._used = time.monotonic()
        return self._call.link()

    def _send(self, kind: bytes, digests: list[str]) -> None:
        link = self._link()
        try:
            link.settimeout(SILENCE)
            link.sendall(_HEADER.pack(kind, len(digests)) + bytes.fromhex("".join(digests)))
            link.settimeout(PERIOD / 4)
        except OSError as error:
            raise _PeerFailed from error

    def _read(self, size: int, review: Callable[[], None], arrived: Callable[[int], object] = int) -> bytes:
        link = self._link()
        pieces = []
        silence = 0.0  # summed from timeouts, so that a suspension of this process isn't blamed on the peer
        while size:
            review()
            try:
                piece = link.recv(min(size, 1 << 14))  # TLS yields one record at a time
            except socket.timeout:
                silence += PERIOD / 4
                if silence >= SILENCE:
                    raise _PeerFailed from None
                continue
            except OSError as error:
                raise _PeerFailed from error
            if not piece:
                raise _PeerFailed
            silence = 0.0
            size -= len(piece)
            arrived(len(piece))
            pieces.append(piece)
        return b"".join(pieces)


class _Call:
    """A connection that is made in the background."""

    def __init__(self, address: tuple[str, int], context: ssl.SSLContext) -> None:
        self._deadline = time.monotonic() + SILENCE
        self._done = threading.Event()
        self._closed = False
        self._link: ssl.SSLSocket | None = None
        threading.Thread(target=self._connect, args=(address, context), name="relay-call", daemon=True).start()

    def settled(self) -> bool:
        return self._done.is_set()

    def link(self) -> ssl.SSLSocket:
        self._done.wait(max(self._deadline - time.monotonic(), 0))
        if self._link is None:
            raise _PeerFailed
        return self._link

    def close(self) -> None:
        self._closed = True
        if self._link is not None:
            self._link.close()

    def _connect(self, address: tuple[str, int], context: ssl.SSLContext) -> None:
        with suppress(OSError, ValueError, OverflowError), socket.create_connection(address, SILENCE) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._link = context.wrap_socket(plain)
        if self._closed:
            self.close()
        self._done.set()


class _Server:
    """Serves the cache to peers, with a thread for each."""

    def __init__(self, context: ssl.SSLContext, cache: Cache, address: str) -> None:
        self._context, self._cache = context, cache
        self._listener = socket.create_server(
            (address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET
        )
        self.port: int = self._listener.getsockname()[1]
        self.hops = 0  # how many runners upstream are waiting, for WAIT frames
        self.closed = False
        self._changed = threading.Condition()
        self._expected: set[str] = set()
        self._grace_ends = time.monotonic() + GRACE
        self._links: set[ssl.SSLSocket] = set()
        threading.Thread(target=self._accept, name="relay-accept", daemon=True).start()

    def expect(self, digests: Iterable[str]) -> None:
        with self._changed:
            self._expected.update(digests)
            self._grace_ends = -math.inf
            self._changed.notify_all()

    def settle(self, digests: Iterable[str]) -> None:
        """These blobs have come, or never will."""
        with self._changed:
            self._expected.difference_update(digests)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            for link in (self._listener, *self._links):
                with suppress(OSError):
                    # Wakes the link's thread. SSLSocket's own shutdown would let it go on without encryption.
                    socket.socket.shutdown(link, socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        while not self.closed:
            try:
                plain, _ = self._listener.accept()
                with plain, self._changed:
                    if self.closed or len(self._links) >= MAX_CONNECTIONS:
                        continue
                    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    link = self._context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
                    self._links.add(link)
                threading.Thread(target=self._serve, args=(link,), name="relay-serve", daemon=True).start()
            except OSError:
                time.sleep(0.05)  # out of descriptors, perhaps

    def _serve(self, link: ssl.SSLSocket) -> None:
        try:
            link.settimeout(SILENCE)  # for the whole handshake
            link.do_handshake()
            link.settimeout(2 * _IDLE)
            with link.makefile("rb") as requests:
                while True:
                    kind, count = _HEADER.unpack(requests.read(_HEADER.size))
                    if kind not in (_ASK, _GET) or count > _BATCH:
                        return
                    digests = [raw.hex() for raw in struct.unpack("32s" * count, requests.read(32 * count))]
                    if kind == _ASK:
                        link.sendall(bytes(map(self._state, digests)))
                    elif not all(self._send(link, digest) for digest in digests):
                        link.sendall(_HEADER.pack(_SORRY, 0))
        except (OSError, struct.error):
            pass  # a stranger, or a peer that has gone
        finally:
            with self._changed:
                self._links.discard(link)
                link.close()

    def _coming(self, digest: str) -> bool:
        return digest in self._expected or time.monotonic() < self._grace_ends

    def _state(self, digest: str) -> int:
        coming = self._coming(digest)  # read first: a blob is cached before it stops being expected
        return _HERE if digest in self._cache else _COMING if coming else _ABSENT

    def _send(self, link: ssl.SSLSocket, digest: str) -> bool:
        while True:
            coming = self._coming(digest)
            data = self._cache.read(digest)
            if data is not None:
                link.sendall(_HEADER.pack(_BLOB, len(data)) + data)
                return True
            if not coming:
                return False
            link.sendall(_HEADER.pack(_WAIT, self.hops))
            with self._changed:
                self._changed.wait_for(lambda: not self._coming(digest), PERIOD / 4)


def _contexts(pem: str, folder: str) -> tuple[ssl.SSLContext, ssl.SSLContext]:
    """For serving and for calling. Both present the run's certificate and accept no other."""
    contexts = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    path = os.path.join(folder, f"relay-{os.urandom(8).hex()}.pem")  # ssl loads keys only from files
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "w", encoding="ascii") as file:
            file.write(pem)
        for context in contexts:
            context.minimum_version = ssl.TLSVersion.TLSv1_3 if ssl.HAS_TLSv1_3 else ssl.TLSVersion.TLSv1_2
            context.check_hostname = False
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_cert_chain(path)
            context.load_verify_locations(path)
    finally:
        os.unlink(path)
    return contexts
