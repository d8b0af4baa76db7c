"""Finding programs as bash does, and quoting words for it."""

from __future__ import annotations

import os


def find_program(name: str, search_path: str) -> str | None:
    """None too if a relative folder comes first, since its contents differ from task to task."""
    for folder in search_path.split(":"):
        if not folder.startswith("/"):
            return None
        path = os.path.join(folder, name)
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    return None


def find_bash(search_path: str) -> str:
    return find_program("bash", search_path) or "/bin/bash"


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"
