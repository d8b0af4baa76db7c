"""Keeping roost's provenance.json out of globs and input folders: its dates change when no result does."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PROVENANCE = "provenance.json"


def is_provenance(path: Path | str) -> bool:
    """Whether roost wrote this file, for a step of any experiment. That step's state then has a copy."""
    if os.path.basename(path) != PROVENANCE:
        return False
    folder = Path(os.path.realpath(os.path.dirname(path)))
    with suppress(OSError):
        written = (folder.parent / ".roost/steps" / folder.name / PROVENANCE).read_bytes()
        return os.path.getsize(path) == len(written) and Path(path).read_bytes() == written
    return False


def without_provenance(matches: Iterable[str], folder: Path, pattern: str) -> Iterable[str]:
    """Unless the glob names it."""
    if os.path.basename(pattern) == PROVENANCE:
        return matches
    return (path for path in matches if not (path.endswith(PROVENANCE) and is_provenance(folder / path)))
