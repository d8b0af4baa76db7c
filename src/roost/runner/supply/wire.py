"""What both ends of the relay agree on: its frames, its timing and its TLS.

A request is a letter, a count and that many digests. ASK is answered by a byte for each: ABSENT, COMING or HERE.
GET is answered for each by any number of WAIT frames and then a BLOB, or by a SORRY, which ends the reply.
SHARE is a GET from the same host. It is answered with a PATH in place of each BLOB, so that one file serves both.
FILES is followed by that many bytes of held files' names. Each is answered by a BLOB and the whole file, or a SORRY.
LINE comes from the submit side, and turns the connection round: the runner then sends GET and a path, or PUT, a path
and a BLOB. Each is answered by a BLOB or a SORRY.

A WAIT says how many runners further up the chain are waiting too. The more there are, the longer its receiver is
patient: so the runner next to a fault goes round it first, and those behind find that their own peer has recovered.
"""

from __future__ import annotations

import os
import socket
import ssl
import struct
from collections.abc import Callable

from roost.common.manifest import BLOB_SIZE

PERIOD = 1.0  # a source's rate is judged this often
SILENCE = 3.0  # a peer that says nothing for this long is dead; it also bounds connecting
GRACE = 2.0  # how long after opening a step a runner waits for its peers to read their own orders to open it
FAST_ENOUGH = 8e6  # bytes a second at which a peer is never left for the origin
LINE_SILENCE = 5.0  # twice this, and a line is given up
MAX_CONNECTIONS = 64

LONG_HAUL = 15.0  # with more seconds than this to go, even a fast peer is compared with other peers
STARVED = 30.0  # the longest wait for a blob, whoever is to blame
MEMORY = 60.0  # how long a measured rate is believed
SHUN = 300.0  # how long a failed peer is left alone
IDLE = 60.0  # an unused connection is remade after this long, and dropped by its server after twice that
PEER_MARGIN, ORIGIN_MARGIN = 1.5, 4.0  # how much faster a less preferred source has to be
LEAST_WEIGHT = BLOB_SIZE // 8  # small blobs count as this many bytes, or latency would pass for a slow link
BATCH = 256

HEADER = struct.Struct("!cI")
ASK, GET, SHARE, FILES = b"?", b"G", b"H", b"F"
LINE, PUT = b"L", b"U"
WAIT, BLOB, PATH, SORRY = b"W", b"B", b"P", b"S"
ABSENT, COMING, HERE = range(3)

_GATHERED = 1 << 18  # bytes that the kernel collects before it wakes a reader: waking costs more than decrypting
_LARGEST_FRAME = 32 * BLOB_SIZE


def send(link: ssl.SSLSocket, kind: bytes, data: bytes) -> None:
    link.sendall(HEADER.pack(kind, len(data)))
    view = memoryview(data)
    while view:  # the timeout of `sendall` is for the whole, which a slow link would miss
        view = view[link.send(view[:_GATHERED]) :]


def receive_frame(link: ssl.SSLSocket) -> tuple[bytes, bytes]:
    kind, size = HEADER.unpack(receive(link, HEADER.size))
    if size > _LARGEST_FRAME:
        raise ConnectionError("the frame is too long")
    return kind, receive(link, size)


def receive(
    link: ssl.SSLSocket,
    size: int,
    patience: int = 2,
    review: Callable[[], object] = int,
    arrived: Callable[[int], object] = int,
) -> bytes:
    """Calls `review` before each read, and `arrived` after. It fails after `patience` of the link's timeouts in a row.

    Timeouts are counted, and not time, so that a suspension of this process isn't blamed on the other end.
    """
    data = memoryview(bytearray(size))
    least, timeouts = 1, 0
    while size:
        review()
        if least != (wanted := _GATHERED if size > 2 * _GATHERED else 1):
            least = wanted
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, least)
        try:
            count = link.recv_into(data[-size:])  # TLS yields one record at a time
            if not count:
                raise ConnectionError("the other end has gone")
            size, timeouts = size - count, 0
            arrived(count)
        except socket.timeout:
            timeouts += 1
            if timeouts >= patience:
                raise
    return bytes(data)


def contexts(pem: str, folder: str) -> tuple[ssl.SSLContext, ssl.SSLContext]:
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
