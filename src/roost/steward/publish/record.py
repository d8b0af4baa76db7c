"""What a results folder has published where, so that a destination shows one run and nobody else's files move."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from roost.files import read_json, write_json
from roost.store.layout import Layout

SUPERSEDED = ".superseded"
_SAMPLE = 1 << 16

Stamps = dict[str, list[str]]  # by path: what the copy may be. It has several while it is being replaced


class StaleFile(NamedTuple):
    name: str
    stamps: list[str]
    new_name: str


def stamp_of(file: BinaryIO, size: int) -> str:
    """Tells roost's copy from a file that has since taken its name, without reading all of a large one."""
    digest = hashlib.sha256(file.read(_SAMPLE))
    if size > _SAMPLE:
        file.seek(max(_SAMPLE, size - _SAMPLE))
        digest.update(file.read(_SAMPLE))
    return f"{size}:{digest.hexdigest()[:24]}"


def stamp_here(path: Path) -> str:
    with path.open("rb") as file:
        return stamp_of(file, os.fstat(file.fileno()).st_size)


class Published:
    """One step's files at one destination. Paths start at the outermost results folder."""

    def __init__(self, top: Layout, step: str, destination: str) -> None:
        self._top = top
        self._step = step
        scheme, mark, rest = destination.removeprefix("file://").rpartition("://")
        # Credentials change while the place stays the same.
        place = f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}" if mark else os.path.expanduser(rest)
        self._folder = top.published / _digest(os.path.normpath(place))
        self._path = self._folder / _digest(step)
        self._files: Stamps = (read_json(self._path) or {}).get("files", {})
        self._of_retired_steps: list[Path] = []

    def is_recorded(self) -> bool:
        return self._path.exists()

    def stale(self, current: Iterable[str]) -> Iterator[StaleFile]:
        """What this step no longer has, and all that was published by steps that have since been retired."""
        yield from _stale(self._step, self._files, self._files.keys() - current)
        for path in self._folder.glob("[!.]*"):
            record = read_json(path)
            if record and path != self._path and not self._top.find(record["step"])[1].is_current():
                self._of_retired_steps.append(path)
                yield from _stale(record["step"], record["files"], record["files"])

    def expect(self, stamps: dict[str, str]) -> None:
        """Once the stale files have gone, and before the first copy, since publishing may be cut short."""
        for path in self._of_retired_steps:
            path.unlink(missing_ok=True)
        self._write({name: sorted({stamp, *self._files.get(name, ())}) for name, stamp in stamps.items()})

    def confirm(self, stamps: dict[str, str]) -> None:
        self._write({name: [stamp] for name, stamp in stamps.items()})

    def _write(self, files: Stamps) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        write_json(self._path, {"step": self._step, "files": files})


def _stale(step: str, files: Stamps, names: Iterable[str]) -> Iterator[StaleFile]:
    for name in sorted(names):
        yield StaleFile(name, files[name], f"{step}/{SUPERSEDED}{name.removeprefix(step)}")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]
