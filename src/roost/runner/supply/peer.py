"""Another runner as a source of blobs, and how well it is doing."""

from __future__ import annotations

import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from roost.common.manifest import BLOB_SIZE
from roost.runner.supply import wire


class Switch(Exception):
    """Stops a read from a peer that is no longer wanted."""

    def __init__(self, source: Peer | None) -> None:
        self.source = source


class PeerFailed(Exception):
    """Not an OSError, so that it can't be confused with this host's own troubles."""


class Pace:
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
        self._due = wire.PERIOD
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
        poor = self.rate < wire.FAST_ENOUGH or remaining > wire.LONG_HAUL * self.rate
        self._strikes = self._strikes + 1 if poor else 0
        self._own_strikes = self._own_strikes + 1 if poor and self.hops <= 1 else 0
        self.starved = not self._bytes and self._seconds > wire.STARVED
        if self._bytes:
            self.restart()
        else:
            self._due = self._seconds + wire.PERIOD
            self._hops = 0
        return True


class Peer:
    """A runner to fetch from."""

    def __init__(self, address: tuple[str, int], context: ssl.SSLContext, shares_files: bool) -> None:
        self._address, self._context = address, context
        self.shares_files = shares_files  # it is on this host, and so far its blobs could be linked to
        self._call: _Call | None = None
        self._used = 0.0
        self._shunned_until = -math.inf
        self._lacks = ""  # a blob that it offered, and then didn't have
        self._lead = 0  # how many of the next blobs it has already
        self.offered: set[str] = set()
        self.lag = 0.0  # the time it took to answer
        self.streaming = False
        self.waiting = 0  # how many runners are waiting just now, from the peer upwards
        self.pace = Pace()

    @property
    def connected(self) -> bool:
        return self._call is not None

    def dial(self) -> None:
        """Start connecting if need be, and forget what is out of date."""
        if self.streaming:
            return
        now = time.monotonic()
        self.offered, self.lag = set(), 0.0
        if now - self.pace.judged > wire.MEMORY and self.pace.rate != math.inf:
            self.pace = Pace()
        if now - self._used > wire.IDLE:
            self.hang_up()
        if self._call is None and now >= self._shunned_until:
            self._call, self._used = _Call(self._address, self._context), now

    def offers(self, batch: list[str], needed: bool) -> bool:
        """Ask which blobs it has or expects, and say whether the first is one. Only a needed peer is waited for."""
        if self._call is None or not (self._call.settled() or (needed and not self.pace.slow)):
            return False

        def give_up() -> None:
            if not needed and time.monotonic() - started > wire.PERIOD / 5:
                raise Switch(None)

        try:
            self._call.link()
            started = time.monotonic()
            self._send(wire.ASK, batch)
            states = self._read(len(batch), give_up)
        except Switch:
            self.hang_up()  # the next call will show, in the background, whether it is dead
            return False
        except PeerFailed:
            self.shun()
            return False
        self.lag = time.monotonic() - started
        self.offered = {digest for digest, state in zip(batch, states) if state != wire.ABSENT} - {self._lacks}
        here = len(states) - len(states.lstrip(bytes([wire.HERE])))
        self._lead = wire.BATCH if here == len(batch) else here
        if self.pace.starved or (self.pace.hops and here):  # it was only behind
            self.pace = Pace()
        return batch[0] in self.offered

    def promise(self, rival: float) -> float:
        """The rate to expect. An untried peer is worth a try only if it is clearly ahead of the rival's rate."""
        if self.streaming:
            return self.pace.rate * 1.3  # a switch loses part of a blob, so a near tie must not cause one
        if self.pace.rate != math.inf:
            return self.pace.rate
        return math.inf if self._lead > min(2 * wire.PERIOD * rival // BLOB_SIZE, wire.BATCH - 1) else 0.0

    def request(self, batch: list[str]) -> int:
        """Ask for all the next blobs that it offered at once, which keeps the link full. Returns how many."""
        wanted = list(takewhile(self.offered.__contains__, batch))
        self.streaming, self.waiting = True, 0
        self.pace.resume()
        self._send(wire.SHARE if self.shares_files else wire.GET, wanted)
        return len(wanted)

    def receive(self, digest: str, review: Callable[[], None]) -> bytes | str | None:
        """The next blob, unverified, or its path; None if the peer lacks it. Calls `review` several times a period."""
        while True:
            kind, number = wire.HEADER.unpack(self._read(wire.HEADER.size, review))
            if kind != wire.WAIT:
                break
            self.waiting = min(number, 254) + 1
            self.pace.waits(self.waiting)
        self.waiting = 0
        if kind == wire.SORRY:
            self._lacks = digest
            return None
        if kind not in (wire.BLOB, wire.PATH) or number > BLOB_SIZE:
            raise PeerFailed
        if kind == wire.PATH:
            self.pace.arrived(BLOB_SIZE)
            return os.fsdecode(self._read(number, review))
        data = self._read(number, review, self.pace.arrived)
        self.pace.arrived(max(wire.LEAST_WEIGHT - number, 0))
        return data

    def hang_up(self) -> None:
        if self._call is not None:
            self._call.close()
            self._call = None
        self.offered = set()

    def shun(self) -> None:
        self.hang_up()
        self._shunned_until = time.monotonic() + wire.SHUN

    def _link(self) -> ssl.SSLSocket:
        if self._call is None:
            raise PeerFailed
        self._used = time.monotonic()
        return self._call.link()

    def _send(self, kind: bytes, digests: list[str]) -> None:
        link = self._link()
        try:
            link.settimeout(wire.SILENCE)
            link.sendall(wire.HEADER.pack(kind, len(digests)) + bytes.fromhex("".join(digests)))
            link.settimeout(wire.PERIOD / 4)
        except OSError as error:
            raise PeerFailed from error

    def _read(self, size: int, review: Callable[[], None], arrived: Callable[[int], object] = int) -> bytes:
        try:
            return wire.receive(self._link(), size, round(4 * wire.SILENCE / wire.PERIOD), review, arrived)
        except OSError as error:
            raise PeerFailed from error


class _Call:
    """A connection that is made in the background."""

    def __init__(self, address: tuple[str, int], context: ssl.SSLContext) -> None:
        self._deadline = time.monotonic() + wire.SILENCE
        self._done = threading.Event()
        self._closed = False
        self._link: ssl.SSLSocket | None = None
        threading.Thread(target=self._connect, args=(address, context), name="relay-call", daemon=True).start()

    def settled(self) -> bool:
        return self._done.is_set()

    def link(self) -> ssl.SSLSocket:
        self._done.wait(max(self._deadline - time.monotonic(), 0))
        if self._link is None:
            raise PeerFailed
        return self._link

    def close(self) -> None:
        self._closed = True
        if self._link is not None:
            self._link.close()

    def _connect(self, address: tuple[str, int], context: ssl.SSLContext) -> None:
        with suppress(OSError, ValueError, OverflowError), socket.create_connection(address, wire.SILENCE) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._link = context.wrap_socket(plain)
        if self._closed:
            self.close()
        self._done.set()
