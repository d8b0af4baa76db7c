"""Which experiment a results folder belongs to.

A file is known by where it is. A dict has no such name, so any dict may run in another's folder, which keeps a
notebook's edits incremental; but only the dict that ran there last may read it.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from roost.errors import RoostError
from roost.files import read_json, write_json
from roost.store.layout import Layout


class Owner(NamedTuple):
    file: str | None  # absolute; None for a dict
    results: str  # where the results folder was when this was written
    digest: str = ""  # of a dict
    steps: Mapping[str, str] = {}  # a digest of what each of a dict's steps depends on
    inherited: Mapping[str, int] = {}  # the sizes of the journals that still hold an earlier dict's rows


def read_owner(layout: Layout) -> Owner | None:
    stored = read_json(layout.owner)
    return Owner(**stored) if stored else None


def write_owner(layout: Layout, owner: Owner) -> None:
    if owner != read_owner(layout):
        write_json(layout.owner, owner._asdict())


def belongs_to(layout: Layout, owner: Owner, file: Path | None) -> bool:
    """Also after the file, its results, or both together have moved."""
    if file is None or owner.file is None:
        return file is None and owner.file is None
    if str(file) == owner.file or os.path.relpath(file, layout.results) == os.path.relpath(owner.file, owner.results):
        return True
    if os.path.realpath(file.with_name(f"{file.stem}.results")) != str(layout.results):
        return False
    both_renamed = layout.results.name != os.path.basename(owner.results)
    moved_with_a_link = file.name == os.path.basename(owner.file) and not os.path.exists(owner.file)
    return both_renamed or moved_with_a_link


def check_owner(layout: Layout, file: Path | None) -> Owner | None:
    """Refuse a folder that is another experiment's. One without an owner is anybody's."""
    owner = read_owner(layout)
    if owner is None:
        refuse_step_folder(layout)
    elif not belongs_to(layout, owner, file):
        raise RoostError(
            f"{layout.results} holds the results of {_named(layout, owner)}. Choose another folder with --dir. "
            f"If this is the same experiment under a new name, take them over with {_how_to_adopt(layout, file)}."
        )
    return owner


def refuse_step_folder(layout: Layout) -> None:
    outer = Layout(layout.results.parent)
    if outer.step(layout.results.name).has_history() and not layout.is_outermost():
        raise RoostError(f"{layout.results} is a step's folder in {outer.results}. Choose another with --dir.")


def check_reader(layout: Layout, file: Path | None, digest: str, step: str | None = None) -> None:
    """Refuse to show or change what another experiment has made."""
    owner = check_owner(layout, file)
    if owner is None or file:
        return
    mend = "Run this one again, or give each its own `dir`."
    if owner.digest != digest:
        raise RoostError(f"A different dict ran in {layout.results} last, so the results there are its own. {mend}")
    if step and step in owner.inherited and _journal_size(layout, step) == owner.inherited[step]:
        raise RoostError(f"{step} hasn't run since a different dict's did, in {layout.results}. {mend}")


def dict_owner(layout: Layout, digest: str, steps: Mapping[str, str]) -> Owner:
    """The owner from when a dict's run begins. A changed step's rows are inherited until its journal grows."""
    last = read_owner(layout) or Owner(None, "", steps=steps)
    inherited = {path: size for path, size in last.inherited.items() if _journal_size(layout, path) == size}
    for name in steps:
        if last.steps.get(name, steps[name]) != steps[name]:
            paths = [name, *(f"{name}/{path}" for path in layout.nested(name).step_paths())]
            inherited.update({path: size for path in paths if (size := _journal_size(layout, path))})
    return Owner(None, str(layout.results), digest, {**last.steps, **steps}, inherited)


def _journal_size(layout: Layout, path: str) -> int:
    journal = layout.find(path)[1].journal
    return journal.stat().st_size if journal.exists() else 0


def _named(layout: Layout, owner: Owner) -> str:
    if owner.file is None:
        return "an experiment given as a dict"
    moved = os.path.normpath(layout.results / os.path.relpath(owner.file, owner.results))
    return moved if os.path.exists(moved) else owner.file


def _how_to_adopt(layout: Layout, file: Path | None) -> str:
    import shlex

    if file is None:
        return "its adopt() method"
    return f"`{shlex.join(['roost', 'adopt', os.path.relpath(file), '--dir', os.path.relpath(layout.results)])}`"
