"""A manifest lists files, folders and links: a task's inputs, or its outputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from roost.common.copying import copy_block, overlapped

FILE, FOLDER, LINK = "file", "folder", "link"
URL = "url"  # an input that each host fetches for itself
DROPPED = "dropped"  # an output that isn't sent; it keeps its place, as files travel under their entry's number
BLOB_SIZE = 2 << 20  # the largest
SMALL_FILE = BLOB_SIZE // 8  # files up to this size share blobs
LARGE_FILE = 8 * BLOB_SIZE  # from this size, it pays to go out of the way to spare a pass over a file


class Piece(NamedTuple):
    """A stretch of a blob."""

    blob: str
    offset: int
    length: int


class Block(NamedTuple):
    """A stretch of a file, cut as a blob would be."""

    start: int
    data: bytes
    digest: str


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
    return [(*facts, list(map(tuple, pieces)), target) for *facts, pieces, target in entries]


def blobs_in(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(piece.blob for entry in entries for piece in entry.pieces))


def bytes_in(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def block_starts(size: int) -> range:
    """Where a file is cut into blobs. An empty one has a single block."""
    return range(0, size or 1, BLOB_SIZE)


def digest_of_blocks(digests: Iterable[str], size: int) -> str:
    """A file's digest is made from its blocks' SHA-256s, so that they can be hashed side by side."""
    import hashlib

    joined = "".join(digests)
    return joined if size <= SMALL_FILE else "+" + hashlib.sha256(joined.encode()).hexdigest()


def read_blocks(path: str, size: int, hashes: bool = True) -> Iterator[Block]:
    """The next few are read and hashed while one is used."""
    import hashlib

    def block_at(start: int) -> Block:
        data = os.pread(file.fileno(), min(BLOB_SIZE, size - start), start)
        return Block(start, data, hashlib.sha256(data).hexdigest() if hashes else "")

    with open(path, "rb", buffering=0) as file:
        yield from overlapped(block_at, block_starts(size))


def file_digest(path: str) -> str:
    """The digest that the file would have as an input."""
    import hashlib

    with open(path, "rb", buffering=0) as file:
        if (size := os.fstat(file.fileno()).st_size) <= SMALL_FILE:
            return hashlib.sha256(file.readall()).hexdigest()
    return digest_of_blocks((block.digest for block in read_blocks(path, size)), size)


def copy_file(source: str, target: str, size: int) -> str:
    """Make a private copy, or a clone, of a file's first `size` bytes. Returns the digest of the copy."""

    def copy_at(start: int) -> str:
        return copy_block(old.fileno(), start, min(BLOB_SIZE, size - start), new.fileno(), start)

    with open(source, "rb", buffering=0) as old, open(target, "w+b", buffering=0) as new:
        return digest_of_blocks(overlapped(copy_at, block_starts(size)), size)
