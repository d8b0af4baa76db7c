"""The last whole checkpoint of each unfinished task.

A task's folder is named after its point and signature. It holds an archive cut into blobs that are named by their
contents, and a list of them. The list is replaced only once all of a new checkpoint's blobs are there.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from roost.common.folders import remove
from roost.files import read_json, replacing
from roost.store.layout import StepLayout

_LIST = "whole.json"


class Checkpoints:
    """A task is an index into `points` and `signatures`."""

    def __init__(self, layout: StepLayout, points: Sequence[str], signatures: Sequence[str]) -> None:
        self._root = layout.checkpoints
        self._points = points
        self._signatures = signatures

    def add_blob(self, task: int, data: memoryview) -> None:
        path = self.folder_of(task) / hashlib.sha256(data).hexdigest()
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, data)

    def commit(self, task: int, blobs: Sequence[str]) -> None:
        """Nothing changes unless every blob has arrived."""
        folder = self.folder_of(task)
        present = _names_in(folder) - {_LIST}
        if blobs and present.issuperset(blobs):
            _write(folder / _LIST, json.dumps(blobs).encode())
            for name in present.difference(blobs):
                (folder / name).unlink()

    def blobs_of(self, task: int) -> list[str]:
        """Empty if it has no whole checkpoint."""
        folder = self.folder_of(task)
        blobs: list[str] = read_json(folder / _LIST) or []
        return blobs if blobs and _names_in(folder).issuperset(blobs) else []

    def folder_of(self, task: int) -> Path:
        key = os.fsencode(f"{self._signatures[task]}\0{self._points[task]}")
        return self._root / hashlib.sha256(key).hexdigest()[:32]

    def discard(self, tasks: Iterable[int]) -> None:
        if _names_in(self._root):
            for task in tasks:
                remove(str(self.folder_of(task)))

    def all_but(self, tasks: Iterable[int]) -> list[Path]:
        """The folders of other tasks, and of other signatures."""
        names = _names_in(self._root)
        if names:
            names -= {self.folder_of(task).name for task in tasks}
        return [self._root / name for name in names]


def _write(path: Path, data: bytes | memoryview) -> None:
    """To the disk itself, since the checkpoint before is about to be deleted."""
    with replacing(path, 0o600) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except FileNotFoundError:
        return set()
