"""A runner's own folder on a host."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress

from roost.common.folders import remove
from roost.runner.private import private_folder

RUNNERS, KEPT, CACHE = "runners", "kept", "cache"


def expanded(setting: str) -> str:
    """`scratch_dir` and `cache_dir` may use the host's variables and `~`."""
    return os.path.abspath(os.path.expanduser(os.path.expandvars(setting)))


def user_folder(setting: str, part: str) -> str:
    folder = f"{private_folder(expanded(setting))}/{part}"
    os.makedirs(folder, 0o700, exist_ok=True)
    return folder


def claim(parent: str, runner: str) -> str:
    """Make the folder, and hold it until this process ends."""
    folder = f"{parent}/{runner}"
    os.mkdir(folder, 0o700)
    fcntl.flock(os.open(f"{folder}/lock", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    for part in ("outbox", "tmp", "bin"):
        os.mkdir(f"{folder}/{part}")
    os.close(os.open(f"{folder}/disk-was-full", os.O_CREAT, 0o600))
    os.utime(f"{folder}/disk-was-full", (0, 0))
    return folder


def remove_abandoned(parent: str) -> None:
    """Clear up after runners that were killed outright."""
    for name in os.listdir(parent):
        with suppress(OSError), open(f"{parent}/{name}/lock", "r+b") as lock:
            if os.fstat(lock.fileno()).st_mtime < time.time() - 1:  # else its owner may be about to lock it
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(f"{parent}/{name}")
