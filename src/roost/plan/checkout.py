"""The git commit that an experiment's folder is at."""

from __future__ import annotations

import os
from pathlib import Path

from roost.spec.model import Spec
from roost.store.provenance import Git

_PATIENCE = 30.0
_COMMIT = "# branch.oid "


def git_state(spec: Spec) -> Git | None:
    """None outside a repository, or if git can't tell. It is asked once a run."""
    return spec.snapshot.remember("git", lambda: _ask_git(spec.folder))


def _ask_git(folder: Path) -> Git | None:
    if not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return None
    import subprocess

    words = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return None
    first, *others = os.fsdecode(done.stdout).split("\n")
    commit = first.removeprefix(_COMMIT)
    if done.returncode or not commit.isalnum():  # as before the first commit
        return None
    return Git(commit=commit, dirty=any(line[:1] not in ("", "#") for line in others))
