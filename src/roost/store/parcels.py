"""Building the tree of files that a host has sent for an attempt."""

import os
from collections.abc import Sequence

from roost.common.folders import link_stays_inside, remove
from roost.common.manifest import FILE, FOLDER, LINK, Entry


class BadParcel(Exception):
    """What a host sent isn't what it says it sent."""


def assemble(root: str, parcel: Sequence[Entry]) -> set[str]:
    """Build the tree at `root` from the staged files `root.NUMBER`. Returns the names at its top.

    Links come after files, so that nothing is written through one.
    """
    remove(root)
    entries = [(number, entry) for number, entry in enumerate(parcel) if entry.kind in (FILE, FOLDER, LINK)]
    try:
        for number, entry in entries:
            parts = entry.path.split("/")
            if parts[0] not in ("outputs", "scratch") or {"", ".", ".."}.intersection(parts):
                raise BadParcel(f"{entry.path!r} lies outside its folder")
            if len(parts) == 1 and entry.kind != FOLDER:
                raise BadParcel(f"{entry.path!r} should be a folder")
            path = f"{root}/{entry.path}"
            os.makedirs(path if entry.kind == FOLDER else os.path.dirname(path), exist_ok=True)
            if entry.kind == FILE:
                if os.path.getsize(f"{root}.{number}") != entry.size:
                    raise BadParcel(f"{entry.path} arrived incomplete")
                os.rename(f"{root}.{number}", path)
            if entry.kind != LINK:
                os.chmod(path, entry.mode & 0o777 | (0o700 if entry.kind == FOLDER else 0o400))
        links = [entry for _, entry in entries if entry.kind == LINK]
        for entry in links:
            os.symlink(entry.target, f"{root}/{entry.path}")
        for entry in links:
            if not link_stays_inside(f"{root}/{entry.path}", f"{root}/{entry.path.partition('/')[0]}"):
                raise BadParcel(f"the link {entry.path!r} leads outside its folder")
        for _, entry in entries:  # last, as filling a folder changes its date
            if entry.modified and entry.kind != LINK:
                os.utime(f"{root}/{entry.path}", ns=(entry.modified, entry.modified))
    except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError, ValueError) as error:
        raise BadParcel(f"its outputs don't fit together: {error}") from None
    return {entry.path.partition("/")[0] for _, entry in entries}
