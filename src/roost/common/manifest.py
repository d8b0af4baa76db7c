"""A manifest lists files, folders and links: a task's inputs, or its outputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

FILE, FOLDER, LINK = "file", "folder", "link"
URL = "url"  # an input that each host fetches for itself
DROPPED = "dropped"  # an output that isn't sent; it keeps its place, as files travel under their entry's number
BLOB_SIZE = 2 << 20  # the largest
SMALL_FILE = BLOB_SIZE // 8  # files up to this size share blobs


class Piece(NamedTuple):
    """A stretch of a blob."""

    blob: str
    offset: int
    length: int


class Entry(NamedTuple):
    path: str
    kind: str
    mode: int = 0
    size: int = 0
    digest: str = ""
    modified: int = 0  # nanoseconds since 1970; 0 if it has no date of its own
    pieces: Sequence[Piece] = ()  # where an input's contents are stored
    target: str = ""  # of a link, or the URL; or the name of a file that hosts hold, which then has no pieces


def entries_from(plain: Iterable[Sequence[Any]]) -> list[Entry]:
    """Entries that have been through JSON or `plain_entries`."""
    entries = map(Entry._make, plain)
    return [entry._replace(pieces=list(map(Piece._make, entry.pieces))) if entry.pieces else entry for entry in entries]


def plain_entries(entries: Iterable[Entry]) -> list[tuple[Any, ...]]:
    """For `marshal`, which takes no named tuples."""
    return [tuple(entry._replace(pieces=list(map(tuple, entry.pieces)))) for entry in entries]  # type: ignore[arg-type]


def blobs_in(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(piece.blob for entry in entries for piece in entry.pieces))


def bytes_in(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def digest_of_blobs(blobs: Iterable[str]) -> str:
    """A large file's digest is made from those of its blobs, so that they can be hashed side by side."""
    import hashlib

    return "+" + hashlib.sha256("".join(blobs).encode()).hexdigest()


def file_digest(path: str) -> str:
    """The digest that the file would have as an input."""
    import hashlib

    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= SMALL_FILE:
            return hashlib.sha256(file.read()).hexdigest()
        return digest_of_blobs(hashlib.sha256(data).hexdigest() for data in iter(lambda: file.read(BLOB_SIZE), b""))
