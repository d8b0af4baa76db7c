"""The names of files that stay on hosts for later steps. A name says who made the file, its size and its digest."""

from __future__ import annotations

import re
import zlib

from roost.common.manifest import FILE, SMALL_FILE, Entry

_COPY = "anoutput"
is_held_name = re.compile(r"[0-9a-f]{8}\w{8}-\d{1,19}-[0-9a-f]{32}", re.ASCII).fullmatch


def held_name(step: str, point: str, entry: Entry) -> str:
    """Of an intermediate. A task that makes the same bytes again makes the same name."""
    return f"{step_mark(step)}{_mark(point)}-{entry.size}-{entry.digest[-32:]}"


def name_of_copy(step: str, entry: Entry) -> str:
    """Under which an output stays where it was made, as well as going home."""
    return f"{step_mark(step)}{_COPY}-{entry.size}-{entry.digest[-32:]}"


def is_worth_holding(entry: Entry) -> bool:
    return entry.kind == FILE and entry.size > SMALL_FILE


def is_copy(name: str) -> bool:
    return name[8:16] == _COPY


def step_mark(step: str) -> str:
    return _mark(step)


def maker_of(name: str) -> str:
    """Its step's mark."""
    return name[:8]


def size_of_held(name: str) -> int:
    return int(name[17:-33])


def is_held(entry: Entry) -> bool:
    """Whether its contents are the held file that `target` names, and not pieces of the submit side's blobs."""
    return entry.kind == FILE and bool(entry.target)


def is_early(entry: Entry) -> bool:
    """Whether it is an output that has yet to come home."""
    return is_held(entry) and is_copy(entry.target)


def _mark(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"
