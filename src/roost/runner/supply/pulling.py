"""Fetching held files from another runner's relay."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Iterator

from roost.common.held import size_of_held
from roost.common.manifest import BLOB_SIZE
from roost.protocol.orders import Address
from roost.runner.supply import wire
from roost.runner.supply.peer import PeerFailed

_STALL = 10.0  # a link that is shared with other transfers may be silent for twice this


def pull(address: Address, context: ssl.SSLContext, names: list[str]) -> Iterator[tuple[str, Iterator[bytes] | None]]:
    """Each file with its contents, which must be read to their end, or None if the peer lacks it."""
    try:
        with socket.create_connection((address[0], address[1]), wire.SILENCE) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.settimeout(_STALL)
            with context.wrap_socket(plain) as link:
                for start in range(0, len(names), wire.BATCH):
                    batch = names[start : start + wire.BATCH]
                    request = " ".join(batch).encode()
                    link.sendall(wire.HEADER.pack(wire.FILES, len(request)) + request)
                    for name in batch:
                        kind, _ = wire.HEADER.unpack(b"".join(_read(link, wire.HEADER.size)))
                        yield name, _read(link, size_of_held(name)) if kind == wire.BLOB else None
    except OSError as error:
        raise PeerFailed from error


def _read(link: ssl.SSLSocket, size: int) -> Iterator[bytes]:
    while size:
        try:
            chunk = wire.receive(link, min(size, BLOB_SIZE))
        except OSError as error:
            raise PeerFailed from error
        size -= len(chunk)
        yield chunk
