"""Frozen copies of input files, as blobs named by their contents.

A large file is cut into blobs, and small ones share one, so that any input is a few cheap requests for a host.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Set
from pathlib import Path
from typing import Any

from roost.common.manifest import BLOB_SIZE, SMALL_FILE, Piece, digest_of_blobs
from roost.files import read_json, replacing, write_json
from roost.store.layout import Layout

_READERS = 4  # of a large file
_SCRAPS_KEPT = 3
_SETTLED_NS = 2 * 10**9  # a file changed more lately could change again without its times showing it

Pieces = list[Piece]


class Store:
    """With `dry`, contents are only hashed."""

    def __init__(self, layout: Layout, step: str, dry: bool) -> None:
        self.folder = layout.blobs
        self.dry = dry
        self._index_path = layout.step(step).input_index
        self._index: dict[str, list[Any]] | None = None  # by path: what stat said, the digest, the pieces
        self._seen: set[str] = set()
        self._present: set[str] = set()
        self._pack = bytearray()
        self._packed: dict[str, Pieces] = {}
        self._scraps: list[str] = []  # packs that were flushed while nearly empty

    def freeze(self, path: str, found: os.stat_result) -> tuple[Pieces, str]:
        """A file's pieces, which are only complete after `flush`, and its digest."""
        if self._index is None:
            stored = read_json(self._index_path) or {}
            self._index = {path: [*known[:2], list(map(Piece._make, known[2]))] for path, known in stored.items()}
        state = [found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino]
        known = self._index.get(path)
        if not (known and (path in self._seen or (known[0] == state and self._has(known[2])))):
            settled = found.st_ctime_ns < time.time_ns() - _SETTLED_NS
            known = self._index[path] = [state if settled else None, *self._read(path)]
        self._seen.add(path)
        return known[2], known[1]

    def freeze_bytes(self, data: bytes) -> tuple[Pieces, str]:
        """The same for a file that roost makes up."""
        if len(data) <= SMALL_FILE:
            digest = hashlib.sha256(data).hexdigest()
            return self._add_to_pack(digest, data), digest
        parts = [data[start : start + BLOB_SIZE] for start in range(0, len(data), BLOB_SIZE)]
        pieces = [Piece(self._keep(part), 0, len(part)) for part in parts]
        return pieces, digest_of_blobs(piece.blob for piece in pieces)

    def flush(self) -> None:
        if self._packed:
            blob = self._keep(bytes(self._pack))
            for pieces in self._packed.values():
                pieces[0] = pieces[0]._replace(blob=blob)
            if len(self._pack) < SMALL_FILE:
                self._scraps.append(blob)
            self._pack, self._packed = bytearray(), {}

    def save(self, needed: Set[str] | None = None) -> None:
        """Write the index, without the files whose blobs aren't `needed`.

        A slow stream makes a scrap for each task. Their files are left out too, and the next run packs them together.
        """
        if needed is not None:
            needed = needed - set(self._scraps[_SCRAPS_KEPT:])
        index = read_json(self._index_path) if self._index is None and needed is not None else self._index
        if index and not self.dry:
            self._index_path.parent.mkdir(parents=True, exist_ok=True)
            if needed is not None:
                index = {path: known for path, known in index.items() if all(each[0] in needed for each in known[2])}
            write_json(self._index_path, index)

    def _has(self, pieces: Pieces) -> bool:
        if self.dry:
            return True
        for blob, offset, length in pieces:
            if blob not in self._present:
                if not (self.folder / blob).exists() or (self.folder / blob).stat().st_size < offset + length:
                    return False
                self._present.add(blob)
        return True

    def _read(self, path: str) -> tuple[str, Pieces]:
        with open(path, "rb") as file:
            data = file.read(SMALL_FILE + 1)
            if len(data) <= SMALL_FILE:
                digest = hashlib.sha256(data).hexdigest()
                return digest, self._add_to_pack(digest, data) if data else []
            pieces = self._cut(file.fileno())
        return digest_of_blobs(piece.blob for piece in pieces), pieces

    def _cut(self, file: int) -> Pieces:
        from concurrent.futures import ThreadPoolExecutor

        def piece_at(offset: int) -> Piece:
            data = os.pread(file, BLOB_SIZE, offset)
            return Piece(self._keep(data), 0, len(data))

        with ThreadPoolExecutor(_READERS) as threads:
            return list(threads.map(piece_at, range(0, os.fstat(file).st_size, BLOB_SIZE)))

    def _add_to_pack(self, digest: str, data: bytes) -> Pieces:
        if digest not in self._packed:
            if len(self._pack) + len(data) > BLOB_SIZE // 2:
                self.flush()
            self._packed[digest] = [Piece("", len(self._pack), len(data))]
            self._pack += data
        return self._packed[digest]

    def _keep(self, data: bytes) -> str:
        blob = hashlib.sha256(data).hexdigest()
        if not self.dry and not self._has([Piece(blob, 0, len(data))]):
            self.folder.mkdir(exist_ok=True)
            with replacing(self.folder / blob, 0o600) as file:
                file.write(data)
        return blob


def collect_garbage(layout: Layout, steps: Set[str], since: int = 0) -> None:
    """Delete the blobs written `since` a time that none of these steps has in its index. No step may be running."""
    if not layout.blobs.exists():
        return
    if blobs := {
        entry.name for entry in list(os.scandir(layout.blobs)) if not since or entry.stat().st_mtime_ns > since
    }:
        indexes = [read_json(layout.step(step).input_index) or {} for step in steps]
        needed = {piece[0] for index in indexes for known in index.values() for piece in known[2]}
        for blob in blobs - needed:
            Path(layout.blobs, blob).unlink()
