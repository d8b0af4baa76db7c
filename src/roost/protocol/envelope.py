"""The envelope of every message: a checksum, a line of JSON, and a body of bytes."""

from __future__ import annotations

import json
import zlib

_MAGIC = b"roost2"


class Damaged(ValueError):
    """Bytes that aren't a whole, well-formed message."""


def seal(header: object, body: bytes = b"") -> bytes:
    line = json.dumps(header, separators=(",", ":")).encode() + b"\n"
    return b"%s %08x\n%s%s" % (_MAGIC, zlib.crc32(body, zlib.crc32(line)), line, body)


def unseal(data: bytes) -> tuple[object, bytes]:
    envelope, _, content = data.partition(b"\n")
    if envelope != b"%s %08x" % (_MAGIC, zlib.crc32(content)):
        raise Damaged("its checksum is wrong")
    line, _, body = content.partition(b"\n")
    try:
        return json.loads(line), body
    except (ValueError, RecursionError) as error:
        raise Damaged("its header isn't JSON") from error
