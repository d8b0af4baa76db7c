"""The envelope of every message, and the timing that both ends rely on."""

from __future__ import annotations

import json
import zlib
from typing import Any, NamedTuple

Message = dict[str, Any]

# How messages travel: through a folder that both ends see, through Chirp, or with the job's own files.
LOCAL, CHIRP, WAVE = "local", "chirp", "wave"
NO_CHIRP = "Chirp is not available"

_MAGIC = b"roost1"


class Timing(NamedTuple):
    """In seconds."""

    heartbeat: float = 8.0
    runner_silence: float = 45.0  # after which the steward takes a runner for lost
    steward_silence: float = 600.0  # after which a runner leaves
    lifetime: float = 3600.0  # after which a runner starts no more tasks
    lease: float = 30.0  # how long a turnstile's grant holds without renewal


class Damaged(ValueError):
    """Bytes that aren't a whole, well-formed message."""


def seal(message: Message, body: bytes = b"") -> bytes:
    header = json.dumps(message, separators=(",", ":")).encode() + b"\n"
    return b"%s %08x\n%s%s" % (_MAGIC, zlib.crc32(body, zlib.crc32(header)), header, body)


def unseal(data: bytes) -> tuple[Message, bytes]:
    envelope, _, content = data.partition(b"\n")
    if envelope != b"%s %08x" % (_MAGIC, zlib.crc32(content)):
        raise Damaged("its checksum is wrong")
    header, _, body = content.partition(b"\n")
    try:
        message = json.loads(header)
    except (ValueError, RecursionError) as error:
        raise Damaged("its header isn't JSON") from error
    if not isinstance(message, dict):
        raise Damaged("its header isn't an object")
    return message, body
