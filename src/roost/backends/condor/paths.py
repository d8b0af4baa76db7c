"""Paths that are safe to write in a DAG or a submit file, where no quoting works in every version."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from roost.errors import RoostError

is_plain = re.compile(r"[A-Za-z0-9_@./+=-]+").fullmatch


def own_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "roost"


def plain(folder: Path) -> Path:
    """The folder itself, or a link to it."""
    if is_plain(str(folder)):
        return folder
    link = own_folder() / "links" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    if not is_plain(str(link)):
        raise RoostError(f"HTCondor can't use the path {folder}. Give --dir a path without spaces or punctuation.")
    link.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(folder)
    return link
