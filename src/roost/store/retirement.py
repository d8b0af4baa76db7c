"""Steps that leave an experiment, or change kind. Their results leave the folder, and return if they do.

A step with tasks keeps its journal, and its next plan brings the outputs back. A nested experiment's steps are retired
in the same way, and its hidden folders then move into the outer experiment's state.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from roost.common.folders import size_of
from roost.errors import RoostError
from roost.store import superseded
from roost.store.journal import Journal
from roost.store.layout import KEPT, RETIRED, STATE, Layout, StepLayout
from roost.store.provenance import withdraw_provenance
from roost.store.states import read_run
from roost.store.step_files import StepFiles


def refuse_foreign_folder(layout: Layout, name: str) -> None:
    """--dir can name any place, so a new step's folders may be the user's, or another experiment's."""
    step, inner = layout.step(name), layout.nested(name)
    if inner.is_outermost():
        raise RoostError(f"{step.results} holds another experiment's results. Move it, or choose another --dir.")
    if step.has_history() or inner.state.is_dir():
        return
    for folder in (step.results, step.kept, step.retired):
        if os.path.lexists(folder) and not (folder.is_dir() and not os.listdir(folder)):
            raise RoostError(f"{folder} is there already, and isn't roost's. Move it, or choose another --dir.")


def open_nested(layout: Layout, name: str) -> None:
    """Make a nested experiment's folder, with whatever it had when it was retired."""
    step = layout.step(name)
    step.state.mkdir(parents=True, exist_ok=True)
    step.nested_mark.touch()
    _move_hidden(step.retired_experiment, step.results)
    layout.nested(name).create()


def retire_absent(layout: Layout, with_tasks: Collection[str], nested: Collection[str]) -> int:
    """Retire every step but these. Returns the bytes of the tables and merged files, which are simply made again."""
    freed = 0
    for name in nested_names(layout):
        if name not in nested:
            freed += _retire_experiment(layout, name)
    for step in map(layout.step, layout.step_names()):
        if step.name in with_tasks:
            step.retired_mark.unlink(missing_ok=True)
        elif step.journal.exists() and not step.retired_mark.exists():
            freed += _retire_tasks(step)
    return freed


def nested_names(layout: Layout) -> list[str]:
    """Of the nested experiments whose folders are in place."""
    outlines = read_run(layout).get("steps", ())
    names = {outline["name"] for outline in outlines if outline["kind"] == "experiment"}  # roost 0.1 left no marks
    names.update(name for name in layout.step_names() if layout.step(name).nested_mark.exists())
    return [name for name in names if layout.nested(name).state.is_dir() and not layout.nested(name).is_outermost()]


def with_nested(layout: Layout) -> Iterator[Layout]:
    """An experiment and all within it, retired ones too. Each comes after those that it holds."""
    for name in nested_names(layout):
        yield from with_nested(layout.nested(name))
    for step in map(layout.step, layout.step_names()):
        if step.retired_experiment.exists():
            yield from with_nested(Layout(step.retired_experiment))
    yield layout


def every_step(layout: Layout) -> list[StepLayout]:
    """Of all the experiments that `with_nested` finds."""
    return [each.step(name) for each in with_nested(layout) for name in each.step_names()]


def superseded_size(layout: Layout) -> int:
    """The bytes that `roost clean` would free, as far as a quick look tells."""
    return sum(
        superseded.superseded_bytes(step) + sum(map(size_if_there, retired_history(step)))
        for step in every_step(layout)
    )


def remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def retired_history(step: StepLayout) -> list[Path]:
    """What only a step that comes back would need."""
    return [step.logs, step.journal] if step.retired_mark.exists() else []


def size_if_there(path: Path) -> int:
    try:
        return size_of(str(path))
    except (FileNotFoundError, NotADirectoryError):  # a run may be moving it
        return 0


def _retire_tasks(step: StepLayout) -> int:
    step.status.unlink(missing_ok=True)
    with closing(Journal(step.journal)) as journal:
        files = StepFiles(step, journal.ledger)
        freed = files.remove_tables() + files.remove_merged()
        withdraw_provenance(step)
        superseded.supersede_all(step, journal)
        journal.sync()
    remove_if_empty(step.results)
    step.retired_mark.touch()
    return freed


def _retire_experiment(layout: Layout, name: str) -> int:
    step, inner = layout.step(name), layout.nested(name)
    freed = retire_absent(inner, (), ())
    inner.run.unlink(missing_ok=True)
    step.state.mkdir(parents=True, exist_ok=True)
    step.nested_mark.touch()
    _move_hidden(step.results, step.retired_experiment)
    return freed


def _move_hidden(source: Path, target: Path) -> None:
    if (source / STATE).exists():
        target.mkdir(parents=True, exist_ok=True)
        for name in (KEPT, RETIRED, STATE):  # the state last, so that an interrupted move is taken up again
            if (source / name).exists():
                (source / name).rename(target / name)
        remove_if_empty(source)
