"""Frozen copies of input files, as blobs named by their contents.

A large file is cut into blobs, and small ones share one, so that any input is a few cheap requests for a host.
Each step has an index of its files. A large file's entry is also kept as a note beside the blobs, for other steps.
"""

import hashlib
import os
from collections.abc import Callable, Set
from pathlib import Path
from typing import Any

from roost.common.copying import clone, overlapped
from roost.common.manifest import BLOB_SIZE, LARGE_FILE, SMALL_FILE, Piece, block_starts, digest_of_blocks, file_digest
from roost.errors import RoostError
from roost.files import read_json, replacing, write_json
from roost.store.layout import Layout
from roost.store.stamps import is_settled, settle, stamp_of

_READERS = 4  # of a large file
_SCRAPS_KEPT = 3

Pieces = list[Piece]


class Store:
    """With `dry`, contents are only hashed."""

    def __init__(self, layout: Layout, step: str, dry: bool) -> None:
        self.folder = layout.blobs
        self.dry = dry
        self._step = step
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
            self._index = {path: _loaded(known) for path, known in stored.items()}
        known = self._index.get(path)
        if not (known and (path in self._seen or (known[0] == stamp_of(found) and self._has(known[2])))):
            known = self._index[path] = self._noted(path, found) or list(self._read(path, found))
        self._seen.add(path)
        return known[2], known[1]

    def freeze_bytes(self, data: bytes) -> tuple[Pieces, str]:
        """The same for a file that roost makes up."""
        if len(data) <= SMALL_FILE:
            digest = hashlib.sha256(data).hexdigest()
            return self._add_to_pack(digest, data), digest
        parts = [data[start : start + BLOB_SIZE] for start in block_starts(len(data))]
        pieces = [Piece(self._keep(part), 0, len(part)) for part in parts]
        return pieces, digest_of_blocks((piece.blob for piece in pieces), len(data))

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

    def _noted(self, path: str, found: os.stat_result) -> list[Any] | None:
        if found.st_size >= LARGE_FILE and (note := read_json(self.folder / _note_name(path, stamp_of(found)))):
            return _loaded(note) if self._has(note[2]) else None
        return None

    def _read(self, path: str, found: os.stat_result) -> tuple[list[int] | None, str, Pieces]:
        """Also gives the file's stamp, if any later change is sure to show in it."""
        stamp = stamp_of(found) if is_settled(found) else None
        with open(path, "rb") as file:
            data = file.read(SMALL_FILE + 1)
            if len(data) <= SMALL_FILE:
                digest = hashlib.sha256(data).hexdigest()
                return stamp, digest, self._add_to_pack(digest, data) if data else []
            before = os.fstat(file.fileno())
            if before.st_size >= LARGE_FILE:
                settle(file.fileno(), before)
                stamp = stamp_of(before)
            pieces = self._cut(file.fileno(), before)
            after = os.fstat(file.fileno())
        digest = digest_of_blocks((piece.blob for piece in pieces), before.st_size)
        is_edited = (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns)
        # A new link or mode changes only ctime, but so does an edit that puts the date back.
        if is_edited or (after.st_ctime_ns != before.st_ctime_ns and file_digest(path) != digest):
            raise RoostError(
                f"{self._step}: its input {path} changed while it was being read. Run again when nothing writes to it."
            )
        if before.st_size >= LARGE_FILE and not self.dry:
            write_json(self.folder / _note_name(path, stamp), [stamp, digest, pieces])
        return stamp, digest, pieces

    def _cut(self, file: int, before: os.stat_result) -> Pieces:
        def piece_at(start: int) -> Piece:
            def clone_into(blob: int) -> bool:
                return clone(file, start, len(data), blob, 0) and stamp_of(os.fstat(file)) == stamp_of(before)

            data = os.pread(file, BLOB_SIZE, start)
            return Piece(self._keep(data, clone_into), 0, len(data))

        return list(overlapped(piece_at, block_starts(before.st_size), _READERS))

    def _add_to_pack(self, digest: str, data: bytes) -> Pieces:
        if digest not in self._packed:
            if len(self._pack) + len(data) > BLOB_SIZE // 2:
                self.flush()
            self._packed[digest] = [Piece("", len(self._pack), len(data))]
            self._pack += data
        return self._packed[digest]

    def _keep(self, data: bytes, clone_into: Callable[[int], bool] = lambda _: False) -> str:
        blob = hashlib.sha256(data).hexdigest()
        if not self.dry and not self._has([Piece(blob, 0, len(data))]):
            self.folder.mkdir(exist_ok=True)
            with replacing(self.folder / blob, 0o600) as file:
                if not clone_into(file.fileno()):
                    file.write(data)
        return blob


def _loaded(known: list[Any]) -> list[Any]:
    return [*known[:2], list(map(Piece._make, known[2]))]


def _note_name(path: str, stamp: list[int] | None) -> str:
    return hashlib.sha256(os.fsencode(f"{path} {stamp}")).hexdigest() + ".json"


def collect_garbage(layout: Layout, steps: Set[str], since: int = 0) -> None:
    """Delete the blobs written `since` a time that none of these steps has in its index. No step may be running."""
    if not layout.blobs.exists():
        return
    if blobs := {
        entry.name for entry in list(os.scandir(layout.blobs)) if not since or entry.stat().st_mtime_ns > since
    }:
        indexes = [read_json(layout.step(step).input_index) or {} for step in steps]
        needed = {piece[0] for index in indexes for known in index.values() for piece in known[2]}
        needed |= {_note_name(path, known[0]) for index in indexes for path, known in index.items() if known[2][1:]}
        for blob in blobs - needed:
            Path(layout.blobs, blob).unlink()
