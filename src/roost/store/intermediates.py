"""What results say of their intermediates, and the folder for those that have come to the submit side."""

import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from roost.common.held import is_held, is_held_name
from roost.common.manifest import BLOB_SIZE, Entry
from roost.store.records import Result


def entries_of(result: Result, under: str) -> list[Entry]:
    """As inputs, below a folder."""
    return [Entry(f"{under}/{path}", *fields) for path, *fields in result.get("intermediates") or ()]


def names_in(entries: Iterable[Entry]) -> list[str]:
    return list(dict.fromkeys(entry.target for entry in entries if is_held(entry)))


def names_at_home(folder: Path, in_parts: bool = False) -> list[str]:
    """A local run leaves large files whole, and Chirp can't carry those."""
    names = filter(is_held_name, os.listdir(folder)) if folder.is_dir() else ()
    return [name for name in names if not in_parts or (folder / name).stat().st_size <= BLOB_SIZE]


def parts_at_home(folder: Path, name: str) -> Iterator[Path]:
    """See `runner.supply.home`."""
    later = (folder / f"{name}.{number}" for number in itertools.count(1))
    return itertools.takewhile(Path.exists, itertools.chain([folder / name], later))


def remove_at_home(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        with suppress(OSError):
            for part in parts_at_home(folder, name):
                part.unlink()
