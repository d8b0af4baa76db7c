"""Noticing that a workspace's disk is full, or has been. Many programs ignore a failed write, and exit with 0."""

from __future__ import annotations

import os
import time
from contextlib import suppress

_NEARLY_FULL = 1 << 20
_MARK = "disk-was-full"  # a file in each workspace, dated when that was last so
_TIME_TO_NOTICE = 0.5  # seconds; every supervisor looks several times in it


def create_mark(workspace: str) -> None:
    os.close(os.open(f"{workspace}/{_MARK}", os.O_CREAT, 0o600))
    os.utime(f"{workspace}/{_MARK}", (0, 0))


def note_if_full(workspace: str) -> bool:
    """If it is, tell every runner that shares this `scratch_dir`."""
    disk = os.statvfs(workspace)
    if not disk.f_blocks or disk.f_bavail * disk.f_frsize >= _NEARLY_FULL:
        return False
    parent, now = os.path.dirname(workspace), time.time()
    for name in os.listdir(parent):
        with suppress(OSError):  # not a workspace, or one that is coming or going
            os.utime(f"{parent}/{name}/{_MARK}", (now, now))
    return True


def was_full_since(workspace: str, moment: float) -> bool:
    """For a worker, before it makes room."""
    if note_if_full(workspace):
        time.sleep(_TIME_TO_NOTICE)  # runners in other jobs' sandboxes have to see it for themselves
        return True
    return os.stat(f"{workspace}/{_MARK}").st_mtime > moment
