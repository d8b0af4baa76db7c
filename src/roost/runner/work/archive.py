"""A checkpoint as one file: a tar archive of paths in the current folder, read and written as a stream."""

from __future__ import annotations

import hashlib
import json
import os
import tarfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roost.common.folders import remove
from roost.common.manifest import BLOB_SIZE, file_digest

_HEADER = "roost.checkpoint"


class Label(NamedTuple):
    patterns: list[str]  # the step's, when it was saved
    paths: list[str]  # what they matched
    digest: str


def contents_digest(paths: Sequence[str]) -> str:
    """Dates are left out, since writing the same bytes again is no progress."""
    return hashlib.sha256(json.dumps([each for path in paths for each in _contents(path)]).encode()).hexdigest()


def _contents(path: str) -> Iterator[tuple[str, str]]:
    if os.path.islink(path):
        yield path, os.readlink(path)
    elif os.path.isfile(path):
        yield path, file_digest(path)
    elif os.path.isdir(path):
        yield path, ""
        for name in sorted(os.listdir(path)):
            yield from _contents(f"{path}/{name}")


def pack(target: str, label: Label) -> None:
    try:
        with tarfile.open(f"{target}~", "w", pax_headers={_HEADER: json.dumps(label)}) as archive:
            archive.copybufsize = BLOB_SIZE  # type: ignore[attr-defined]
            for path in label.paths:
                archive.add(path)
        os.rename(f"{target}~", target)
    finally:
        remove(f"{target}~")


def unpack(source: str, patterns: Sequence[str]) -> Label | None:
    """It replaces inputs of the same names. None if it was saved for other patterns, so that it may lack a file."""
    with tarfile.open(source, "r:") as archive:
        label = Label(*json.loads(archive.pax_headers[_HEADER]))
        if set(label.patterns) != set(patterns):
            return None
        for path in label.paths:
            remove(path)
        archive.extraction_filter = lambda member, _: member  # the task's own files, with their modes and links
        archive.copybufsize = BLOB_SIZE  # type: ignore[attr-defined]
        archive.extractall()
    return label
