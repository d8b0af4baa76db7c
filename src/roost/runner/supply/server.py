"""The end of the relay that serves blobs to other runners."""

from __future__ import annotations

import os
import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from roost.common.held import size_of_held
from roost.runner.supply import wire
from roost.runner.supply.cache import Cache

_LONGEST_NAME = 80
_CHUNK = 1 << 20


class Server:
    """Serves caches to peers, with a thread for each."""

    def __init__(self, context: ssl.SSLContext, address: str) -> None:
        self._context = context
        self.caches: list[Cache] = []
        self.files: Mapping[str, str] = {}  # the paths of held files
        self.on_line: Callable[[ssl.SSLSocket], object] = bool  # returns when it has done with the link
        self._listener = socket.create_server(
            (address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET
        )
        self.port: int = self._listener.getsockname()[1]
        self.hops = 0  # how many runners upstream are waiting, for WAIT frames
        self.closed = False
        self._changed = threading.Condition()
        self._expected: set[str] = set()
        self._links: set[ssl.SSLSocket] = set()
        threading.Thread(target=self._accept, name="relay-accept", daemon=True).start()

    def expect(self, digests: Iterable[str]) -> None:
        with self._changed:
            self._expected.update(digests)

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
                    if self.closed or len(self._links) >= wire.MAX_CONNECTIONS:
                        continue
                    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    link = self._context.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
                    self._links.add(link)
                threading.Thread(target=self._serve, args=(link,), name="relay-serve", daemon=True).start()
            except OSError:
                time.sleep(0.05)  # out of descriptors, perhaps

    def _serve(self, link: ssl.SSLSocket) -> None:
        try:
            link.settimeout(wire.SILENCE)  # for the whole handshake
            link.do_handshake()
            link.settimeout(2 * wire.IDLE)
            with link.makefile("rb") as requests:
                while True:
                    kind, count = wire.HEADER.unpack(requests.read(wire.HEADER.size))
                    if kind == wire.FILES and count <= wire.BATCH * _LONGEST_NAME:
                        for name in requests.read(count).decode(errors="replace").split():
                            self._send_file(link, name)
                        continue
                    if kind == wire.LINE:
                        link.settimeout(wire.LINE_SILENCE)
                        self.on_line(link)
                    if kind not in (wire.ASK, wire.GET, wire.SHARE) or count > wire.BATCH:
                        return
                    digests = [raw.hex() for raw in struct.unpack("32s" * count, requests.read(32 * count))]
                    if kind == wire.ASK:
                        link.sendall(bytes(map(self._state, digests)))
                    elif not all(self._send(link, digest, kind) for digest in digests):
                        link.sendall(wire.HEADER.pack(wire.SORRY, 0))
        except (OSError, struct.error):
            pass  # a stranger, or a peer that has gone
        finally:
            with self._changed:
                self._links.discard(link)
                link.close()

    def _send_file(self, link: ssl.SSLSocket, name: str) -> None:
        try:
            file = open(self.files[name], "rb", buffering=0)  # noqa: SIM115
        except (KeyError, OSError):
            return link.sendall(wire.HEADER.pack(wire.SORRY, 0))
        with file:
            is_whole = os.fstat(file.fileno()).st_size == size_of_held(name)
            link.sendall(wire.HEADER.pack(wire.BLOB if is_whole else wire.SORRY, 0))
            while is_whole and (data := file.read(_CHUNK)):
                link.sendall(data)

    def _coming(self, digest: str) -> bool:
        return digest in self._expected

    def _state(self, digest: str) -> int:
        coming = self._coming(digest)  # read first: a blob is cached before it stops being expected
        if any(digest in cache for cache in self.caches):
            return wire.HERE
        return wire.COMING if coming else wire.ABSENT

    def _frame(self, digest: str, request: bytes) -> tuple[bytes, bytes] | None:
        for cache in self.caches:
            if request == wire.SHARE and (path := cache.path_of(digest)):
                return wire.PATH, os.fsencode(path)
            if request == wire.GET and (data := cache.read(digest)) is not None:
                return wire.BLOB, data
        return None

    def _send(self, link: ssl.SSLSocket, digest: str, request: bytes) -> bool:
        while True:
            coming = self._coming(digest)
            if frame := self._frame(digest, request):
                wire.send(link, *frame)
                return True
            if not coming:
                return False
            link.sendall(wire.HEADER.pack(wire.WAIT, self.hops))
            with self._changed:
                self._changed.wait_for(lambda: not self._coming(digest), wire.PERIOD / 4)
