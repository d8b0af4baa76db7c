"""The tables and the merged file in a step's folder. Only those that roost wrote are replaced or deleted."""

import filecmp
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from roost.common.folders import remove, size_of
from roost.errors import StepFailed
from roost.files import read_json, write_json
from roost.spec.model import RESULT_FILES
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.outputs import Outputs

_PARTIAL = "results.partial.csv"  # `cancel` writes it too, so the name is always roost's


def state_of(path: Path) -> list[int] | None:
    """What shows whether a file has changed."""
    if not path.exists():
        return None
    found = path.stat()
    return [found.st_size, found.st_mtime_ns]


class StepFiles:
    """The list is kept apart from the journal, whose end may be lost."""

    def __init__(self, layout: StepLayout, ledger: Ledger) -> None:
        self._layout = layout
        self._ledger = ledger
        listed = read_json(layout.own_files)
        if listed is None:  # the step is new, or was last run by roost 0.1
            merged = (ledger.notes.get("merged") or [])[:1]
            listed = [name for name in (*RESULT_FILES, *merged) if os.path.lexists(layout.results / name)]
        self._names = {*listed, _PARTIAL}
        self._set_aside: dict[Path, Path] = {}  # where each file that seemed edited has gone

    def claim(self, name: str) -> Path:
        """The path of a file that is about to be written."""
        path = self._layout.results / name
        if name not in self._names and os.path.lexists(path):
            raise StepFailed(f"{path} is there already, and isn't roost's. Move it, and run again.")
        self._retire_if_edited(name)
        self._save(self._names | {name})
        return path

    def remove_tables(self, but: str = "") -> int:
        """Returns the bytes freed."""
        return self._remove(self._names.intersection(RESULT_FILES) - {but})

    def remove_merged(self) -> int:
        return self._remove(self._names.difference(RESULT_FILES))

    def discard_duplicates(self) -> None:
        """A file that was only touched or copied seemed edited, until roost wrote the same bytes again."""
        for path, moved in self._set_aside.items():
            if path.is_file() and filecmp.cmp(path, moved, shallow=False):
                remove(str(moved.parent))
        self._set_aside.clear()

    def _remove(self, names: Iterable[str]) -> int:
        freed = 0
        for name in names:
            self._retire_if_edited(name)
            path = self._layout.results / name
            if os.path.lexists(path):
                freed += size_of(str(path))
                remove(str(path))
            with suppress(OSError):  # at the first folder that holds something else
                for parent in Path(name).parents[:-1]:
                    (self._layout.results / parent).rmdir()
        self._save(self._names.difference(names) | {_PARTIAL})
        return freed

    def _retire_if_edited(self, name: str) -> None:
        """Roost can write its own version again, but not the user's changes."""
        written: dict[str, list[int] | None] = {}
        if tables := self._ledger.notes.get("tables"):
            written.update(zip(RESULT_FILES, tables[1], strict=True))
        if merged := self._ledger.notes.get("merged"):
            written[merged[0]] = merged[2] and merged[2][0]
        path = self._layout.results / name
        if written.get(name) and path.exists() and state_of(path) != written[name]:
            self._set_aside[path] = Outputs(self._layout).set_aside(path)

    def _save(self, names: set[str]) -> None:
        if names != self._names or not self._layout.own_files.exists():
            write_json(self._layout.own_files, sorted(names))
        self._names = names
