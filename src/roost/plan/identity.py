"""Telling experiments apart, for the sake of their results folders, and which git commit one is at."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roost.spec.document import plain
from roost.spec.model import Spec
from roost.spec.source import Invalid
from roost.store.layout import Layout
from roost.store.owner import Owner, dict_owner, write_owner
from roost.store.provenance import Git

_GIT_PATIENCE = 30.0
_COMMIT = "# branch.oid "


def dict_digest(document: Mapping[str, Any], folder: str, layout: Layout) -> str:
    """Of an experiment given as a dict, whose paths start at `folder`."""
    try:
        return _digest(document, os.path.relpath(folder, layout.results))
    except (Invalid, TypeError, ValueError, RecursionError):
        return ""  # loading it will say what is wrong


def take_folder(layout: Layout, spec: Spec, digest: str) -> None:
    """Record that the folder is this experiment's."""
    if spec.source.path:
        write_owner(layout, Owner(str(spec.source.path), str(layout.results)))
        return
    data = spec.source.data
    shared = dict_digest({key: value for key, value in data.items() if key != "steps"}, str(spec.folder), layout)
    steps: dict[str, str] = {}
    for step in spec.steps.values():
        steps[step.name] = _digest(shared, data["steps"][step.name], [steps[name] for name in step.after])
    write_owner(layout, dict_owner(layout, digest, steps))


def _digest(*parts: object) -> str:
    text = json.dumps(parts, default=lambda thing: repr(thing) if isinstance(thing, range) else plain(thing))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def git_state(spec: Spec) -> Git | None:
    """None outside a repository, or if git can't tell. It is asked once a run."""
    return spec.snapshot.remember("git", lambda: _ask_git(spec.folder))


def _ask_git(folder: Path) -> Git | None:
    if not any(os.path.exists(each / ".git") for each in (folder, *folder.parents)):
        return None
    import subprocess

    words = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return None
    first, *others = os.fsdecode(done.stdout).split("\n")
    commit = first.removeprefix(_COMMIT)
    if done.returncode or not commit.isalnum():  # as before the first commit
        return None
    return Git(commit=commit, dirty=any(line[:1] not in ("", "#") for line in others))
