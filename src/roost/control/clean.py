"""Deleting what a run keeps beyond its results."""

import tempfile
from pathlib import Path

from roost.common.folders import remove
from roost.control.launch import holding
from roost.errors import RoostError
from roost.files import read_json
from roost.runner.programs.cleaning import clean_host
from roost.store.archive import Archive
from roost.store.checkpoints import Checkpoints
from roost.store.journal import replay
from roost.store.layout import KEPT, RETIRED, Layout, StepLayout
from roost.store.outputs import Outputs
from roost.store.retirement import (
    every_step,
    remove_if_empty,
    retire_absent,
    retired_history,
    size_if_there,
    with_nested,
)
from roost.store.states import read_run


def clean(layout: Layout, results_too: bool) -> int:
    """Returns the bytes freed. The folder may hold the user's own files, so only what roost made goes."""
    if not layout.state.is_dir():
        raise RoostError(f"{layout.results} is no results folder, so there is nothing to clean.")
    read_run(layout)  # refuses a newer format
    with holding(layout):
        freed = _clean_hosts(layout)
        if results_too:
            freed += retire_absent(layout, (), ())
        freed += sum(map(_clean_experiment, list(with_nested(layout))))
        if results_too:
            freed += _delete(layout.state)
            if layout.has_report():
                freed += _delete(layout.report)
    if results_too:
        remove_if_empty(layout.results)
    return freed


def _clean_experiment(layout: Layout) -> int:
    of_runs = (layout.blobs, layout.snapshot, layout.secrets, layout.dag, layout.intermediates)
    freed = sum(map(_delete, (*of_runs, layout.replay, layout.replay_inputs)))
    by_last_use = sorted(layout.maps.glob("*"), key=lambda folder: folder.stat().st_mtime_ns)
    freed += sum(map(_delete, by_last_use[:-1]))  # pickled again, the last would have other bytes, and so run again
    for step in map(layout.step, layout.step_names()):
        if step.journal.exists():
            freed += _delete(step.kept)
        freed += _free_superseded(step) + _free_checkpoints(step)
    remove_if_empty(layout.results / KEPT, layout.results / RETIRED)
    return freed


def _free_superseded(step: StepLayout) -> int:
    freed = 0
    if step.journal.exists():
        freed += size_if_there(step.archive)
        with Archive(step) as archive:
            archive.forget_all()
        freed += sum(_delete(Path(folder)) for folder in Outputs(step).retired_folders())
        remove_if_empty(step.retired)  # it may hold displaced files
        step.retired_bytes.unlink(missing_ok=True)
    inner = Layout(step.retired_experiment)
    for name in inner.step_names():
        for folder in Outputs(inner.step(name)).displaced():  # the user's, so they outlast the experiment
            Outputs(step).set_aside(folder)
    return freed + sum(map(_delete, [*retired_history(step), step.retired_experiment]))


def _free_checkpoints(step: StepLayout) -> int:
    """Those from which the step's unfinished tasks would go on are kept."""
    if not step.checkpoints.exists():
        return 0
    ledger = replay(step.journal)
    wanted = ledger.pending() if step.is_current() else []
    return sum(map(_delete, Checkpoints(step, ledger.points, ledger.signatures).all_but(wanted)))


def _clean_hosts(layout: Layout) -> int:
    """Wherever stewards have noted a `scratch_dir` or `cache_dir`."""
    freed = 0
    notes = [entry for step in every_step(layout) for entry in read_json(step.host_folders) or ()]
    for on_pool in (False, True):
        pairs = sorted({(key, folder) for pool, key, folder in notes if pool == on_pool})
        arguments = [layout.fingerprint(), *(word for pair in pairs for word in pair)]
        if pairs and on_pool:
            from roost.backends.condor.bundle import write_bundle
            from roost.control.host_jobs import on_every_host

            with tempfile.TemporaryDirectory() as folder:
                write_bundle(Path(folder, "clean.pyz"), "programs.cleaning")
                freed += sum(map(int, on_every_host(Path(folder, "clean.pyz"), arguments).values()))
        elif pairs:
            freed += clean_host(arguments[0], arguments[1:])
    return freed


def _delete(path: Path) -> int:
    """Returns the bytes freed."""
    size = size_if_there(path)
    remove(str(path))
    return size
