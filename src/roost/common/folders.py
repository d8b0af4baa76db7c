"""Files and folders as tasks and filesystems leave them: any permissions, any links, and coarse times."""

from __future__ import annotations

import os
import stat
from contextlib import suppress

COARSEST_TICK = 2.1  # seconds, of any filesystem's clock


def remove(path: str) -> None:
    """Remove a file, a link or a whole folder. It may be absent."""
    try:
        os.unlink(path)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError:
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            raise
        with suppress(OSError):  # an empty one needn't be listed
            return os.rmdir(path)
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(f"{path}/{name}")
        os.rmdir(path)


def size_of(path: str) -> int:
    """Bytes in the files at or under a path."""
    found = os.lstat(path)
    if stat.S_ISDIR(found.st_mode):
        return sum(size_of(f"{path}/{name}") for name in os.listdir(path))
    return found.st_size


def link_stays_inside(link: str, folder: str) -> bool:
    """Whether a symbolic link would still work if the folder were moved."""
    target = os.readlink(link)
    lexical = os.path.normpath(os.path.join(os.path.relpath(os.path.dirname(link) or ".", folder), target))
    if os.path.isabs(target) or lexical.split("/")[0] == "..":
        return False
    return (os.path.realpath(link) + "/").startswith(os.path.realpath(folder) + "/")
