"""Deleting what a run keeps beyond its results."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from roost.common.folders import remove, size_of
from roost.control.launch import holding
from roost.errors import RoostError
from roost.files import read_json
from roost.runner.programs.cleaning import clean_host
from roost.store.layout import KEPT, RETIRED, Layout
from roost.view.status import read_run


def clean(layout: Layout, results_too: bool) -> int:
    """Returns the bytes freed."""
    if not layout.state.is_dir():
        raise RoostError(f"{layout.results} is no results folder, so there is nothing to clean.")
    with holding(layout):
        layouts = list(_with_nested(layout))
        freed = _clean_hosts(layout)
        doomed = [
            path
            for each in layouts
            for path in (each.results / KEPT, each.results / RETIRED, each.blobs, each.snapshot, each.dag)
        ]
        if results_too:
            # With --dir the folder may hold the user's own files, so only what roost made goes.
            doomed += [layout.results / name for name in _step_names(layout)] + [layout.state, layout.report]
        for path in filter(os.path.lexists, doomed):
            freed += size_of(str(path))
            remove(str(path))
    if results_too and not any(layout.results.iterdir()):
        layout.results.rmdir()
    return freed


def _step_names(layout: Layout) -> set[str]:
    named = {step["name"] for step in (read_run(layout) or {}).get("steps", ()) if step["kind"] == "experiment"}
    return named | {path.parent.name for path in layout.steps.glob("*/journal")}


def _with_nested(layout: Layout) -> Iterator[Layout]:
    yield layout
    for name in _step_names(layout):
        if layout.nested(name).state.is_dir():
            yield from _with_nested(layout.nested(name))


def _clean_hosts(layout: Layout) -> int:
    """Wherever stewards have noted a `scratch_dir` or `cache_dir`."""
    freed = 0
    notes = [
        path for each in _with_nested(layout) for path in [each.step(name).host_folders for name in _step_names(each)]
    ]
    for on_pool in (False, True):
        pairs = sorted(
            {(key, folder) for path in notes for pool, key, folder in read_json(path) or () if pool == on_pool}
        )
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
