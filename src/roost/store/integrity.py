"""Whether a result's outputs are still as its task left them. `stat` settles most cases, and hashing the rest."""

import os
import stat
from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from roost.common.manifest import file_digest
from roost.store.records import NO_FILE, Output


class Integrity(IntEnum):
    """From best to worst."""

    INTACT = 0
    UNSTAMPED = 1  # intact, but without `stamped` the next look will be as slow
    MISSING = 2
    EDITED = 3


def integrity_of(folder: str, outputs: Iterable[Output]) -> Integrity:
    return max([_integrity(f"{folder}/{output.path}", output) for output in outputs])


def _integrity(path: str, output: Output) -> Integrity:
    try:
        found = os.lstat(path)
        if output.size == NO_FILE:
            is_same = os.readlink(path) == output.digest if output.digest else not stat.S_ISREG(found.st_mode)
            return Integrity.INTACT if is_same else Integrity.EDITED
        if found.st_size != output.size or not stat.S_ISREG(found.st_mode):
            return Integrity.EDITED
        if found.st_ctime_ns == output.changed and found.st_mtime_ns == output.modified:
            return Integrity.INTACT
        # Format 1 kept no digests, so its outputs are taken as they are found.
        is_same = not output.digest or file_digest(path) == output.digest
        return Integrity.UNSTAMPED if is_same else Integrity.EDITED
    except (FileNotFoundError, NotADirectoryError):
        return Integrity.MISSING
    except OSError:
        return Integrity.EDITED


def stamped(folder: str, outputs: Iterable[Output]) -> list[list[Any]]:
    """For the journal: outputs that are known to be intact, with the times that their files have now."""
    return [list(_stamped(f"{folder}/{output.path}", output)) for output in outputs]


def _stamped(path: str, output: Output) -> Output:
    if output.size == NO_FILE:
        return output
    try:
        found = os.lstat(path)
        digest = output.digest or file_digest(path)
    except OSError:
        return output  # the next look will find it missing
    return Output(output.path, output.size, digest, found.st_mtime_ns, found.st_ctime_ns)
