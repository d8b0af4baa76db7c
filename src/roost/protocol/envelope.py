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


def unseal(data: bytes) -> tuple[object, memoryview]:
    start = data.find(b"\n") + 1
    if data[:start] != b"%s %08x\n" % (_MAGIC, zlib.crc32(memoryview(data)[start:])):
        raise Damaged("its checksum is wrong")
    end = data.find(b"\n", start) + 1 or len(data)
    try:
        return json.loads(data[start:end]), memoryview(data)[end:]
    except (ValueError, RecursionError) as error:
        raise Damaged("its header isn't JSON") from error
