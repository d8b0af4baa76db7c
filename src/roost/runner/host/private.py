"""A user's own folder inside one that others can write to."""

from __future__ import annotations

import errno
import os
from contextlib import suppress


def private_folder(parent: str) -> str:
    """Make and return ``parent/roost-<uid>``. Raises OSError if someone else got there first."""
    user = os.geteuid()
    folder = os.path.join(parent, f"roost-{user}")
    os.makedirs(parent, exist_ok=True)
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    try:
        # Checks go through a descriptor, so that the name can't be swapped between them.
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR):
            raise _unsafe(folder, "is a symlink or a file") from None
        if error.errno == errno.EACCES:
            raise _unsafe(folder, "is closed to this user") from None
        raise
    try:
        status = os.fstat(descriptor)
        if status.st_uid != user:
            raise _unsafe(folder, f"belongs to another user (uid {status.st_uid})")
        if status.st_mode & 0o022 and os.listdir(descriptor):
            raise _unsafe(folder, "may hold other users' files, since they can write to it")
        if status.st_mode & 0o777 != 0o700:
            os.fchmod(descriptor, 0o700)
    finally:
        os.close(descriptor)
    return folder


def _unsafe(folder: str, problem: str) -> OSError:
    return PermissionError(errno.EACCES, f"{folder} {problem}. Remove it, or choose another folder")
