"""What a process has open."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from typing import NamedTuple

from roost.runner.host.processes import read_proc


class OpenFile(NamedTuple):
    descriptor: int
    path: str  # or "pipe:[NUMBER]" and the like
    identity: tuple[int, int]  # its device and inode
    is_pipe: bool  # with or without a name
    is_file: bool  # a regular one that still has a name
    for_writing: bool


def open_files(pid: int) -> list[OpenFile]:
    folder = f"/proc/{pid}/fd"
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    files = []
    for name in names:
        link = f"{folder}/{name}"
        with suppress(OSError):
            found = os.stat(link)
            files.append(
                OpenFile(
                    descriptor=int(name),
                    path=os.readlink(link),
                    identity=(found.st_dev, found.st_ino),
                    is_pipe=stat.S_ISFIFO(found.st_mode),
                    is_file=stat.S_ISREG(found.st_mode) and found.st_nlink > 0,
                    for_writing=bool(os.lstat(link).st_mode & stat.S_IWUSR),  # the link's mode is the descriptor's
                )
            )
    return files


def files_being_written(pid: int) -> set[str]:
    """Through a descriptor, or through shared memory."""
    mappings = [line.split(maxsplit=5) for line in read_proc(f"{pid}/maps").splitlines()]
    mapped = {os.fsdecode(fields[5]) for fields in mappings if fields[1] == b"rw-s" and len(fields) > 5}
    return mapped | {file.path for file in open_files(pid) if file.is_file and file.for_writing}
