"""`roost.map` itself."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from roost.api import Experiment, StrPath
from roost.common.values import objects_in
from roost.errors import RoostError
from roost.mapping import task
from roost.mapping.bundle import Bundle
from roost.mapping.failures import MapError, explanation
from roost.mapping.progress import watching
from roost.results.rows import Rows
from roost.spec.literals import is_frame
from roost.spec.tables.frames import frame_records
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.owner import check_owner
from roost.view.status import presence_of
from roost.view.summary import Status, Watcher

STEP = "map"
_FOLDER = "roost-maps"
_NOT_FOR_A_MAP = (
    *("run", "columns", "experiment", "dag", "skip", "best"),
    *("table", "sweep", "for_each", "only_if", "dataset", "each_host", "rounds"),
)


class MapRows(Rows):
    """`experiment` has the map as its step "map", for its logs, its report and the rest."""

    experiment: Experiment | None = None


def map(
    function: Callable[..., Any],
    points: Iterable[Mapping[str, Any]] | Any,
    *,
    submit: bool = False,
    dir: StrPath | None = None,
    jobs: int | None = None,
    rerun: bool = False,
    reuse: bool = False,
    progress: bool | Watcher | None = None,
    **step_keys: Any,
) -> MapRows:
    """Call the function with each point's values, by name, here or with `submit` on the pool.

    `points` are dicts, or a DataFrame's rows. Each gives a row: the point, with the dict that was returned, or with
    anything else as "value". A call that has been made before, by the same function using the same values, isn't
    made again. Raises MapError if calls fail. Other keywords are a step's keys, such as `memory` and `software`.
    """
    if not callable(function):
        raise RoostError(f"roost.map takes a function and then its points, not a {type(function).__name__} first.")
    if key := next((key for key in step_keys if key in _NOT_FOR_A_MAP), None):
        raise RoostError(f"roost.map calls its function once for each point, so it takes no {key}. Use an Experiment.")
    if not (given := _dicts(points)):
        return MapRows([], [])
    name = getattr(_innermost(function), "__name__", type(function).__name__)
    bundle = Bundle(function, name, given, step_keys.get("vars", ()))
    layout = Layout(Path(os.path.realpath(dir or Path(_FOLDER, f"{_folder_name(function)}.results"))))
    check_owner(layout, None)
    try:
        layout.create()
        inputs = bundle.store(layout.maps)
    except OSError as error:
        raise RoostError(f"{layout.results} can't be written: {error.strerror}. Choose another with dir=.") from None
    step = {
        **step_keys,
        "table": [point.cells for point in bundle.points],
        "run": {"call": f"{task.PACKAGE}:{task.call.__name__}", "reuse": reuse},
        "inputs": [*_listed(step_keys.get("inputs", ())), *inputs],
        "optional_outputs": [*_listed(step_keys.get("optional_outputs", ())), task.RETURNED],
    }
    experiment = Experiment({"steps": {STEP: step}}, dir=layout.results)
    with watching(progress, name, len(given)) as watcher:
        again = [STEP] if rerun else []
        status = _on_the_pool(experiment, watcher, again) if submit else experiment.run(jobs, watcher, rerun=again)
        watcher(status)
    rows = _rows(layout, bundle, status.ok)
    rows.experiment = experiment
    if not status.ok:
        first = next(experiment.logs(STEP), None) if status.step(STEP).failed else None
        raise MapError(explanation(name, status, first, bundle.libraries), rows, experiment)
    return rows


def _dicts(points: Any) -> list[Mapping[str, Any]]:
    if is_frame(points):
        try:
            return [{name: cell for name, cell in row.items() if name} for row in frame_records(points)]
        except ValueError as error:
            raise RoostError(f"points: {error}") from None
    listed: list[Any] = list(points) if isinstance(points, Iterable) and not isinstance(points, Mapping) else [None]
    if not all(isinstance(point, Mapping) and all(isinstance(name, str) for name in point) for point in listed):
        raise RoostError('The points must be a DataFrame, or dicts of named values, like [{"x": 1}, {"x": 2}].')
    return listed


def _listed(paths: str | Iterable[str]) -> list[str]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _innermost(function: Callable[..., Any]) -> Callable[..., Any]:
    return _innermost(function.func) if isinstance(function, functools.partial) else function


def _folder_name(function: Callable[..., Any]) -> str:
    """It stays the same when the function is edited, so that undoing the edit brings the results back."""
    function = _innermost(function)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    name = name.replace("<lambda>.<locals>.", "").replace("<locals>.", "")
    module = getattr(function, "__module__", None) or ""
    if module == "__main__":  # a notebook has no file
        module = Path(getattr(sys.modules[module], "__file__", "")).stem
    if name.endswith("<lambda>"):
        code = function.__code__
        constants = [each for each in code.co_consts if isinstance(each, int | float | str)]
        name += hashlib.sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:8]
    return re.sub(r"[^\w.]+", "-", f"{module}.{name}").replace(".-", ".").strip(".-")[-100:]


def _on_the_pool(experiment: Experiment, watcher: Watcher, rerun: list[str]) -> Status:
    """The run outlives a process that dies, so the same map may find it still going."""
    if presence_of(Layout(experiment.folder)).active:
        try:
            experiment.status()
        except RoostError:
            raise RoostError(
                f"A map of another function, or of other points, is still running in {experiment.folder}. "
                "Wait for it, stop it with condor_rm, or choose another folder with dir=."
            ) from None
    else:
        experiment.submit(rerun=rerun)
    try:
        return experiment.wait(watcher)
    except KeyboardInterrupt:
        experiment.cancel()
        raise


def _rows(layout: Layout, bundle: Bundle, is_whole: bool) -> MapRows:
    """A run that failed before it was planned has left the last map's results in place."""
    step = layout.step(STEP)
    ledger = replay(step.journal)
    if not is_whole and [objects_in(point) for point in ledger.points] != [point.cells for point in bundle.points]:
        return MapRows([], [])
    rows = []
    for index, result in ledger.successes():
        point, returned = bundle.points[index], objects_in(result.columns)
        if any(output.path == task.RETURNED for output in result.outputs):
            with (step.results / result.get("folder") / task.RETURNED).open("rb") as file:
                returned = task.load(file, bundle.classes_of(point))
        rows.append({**point.given, **returned})
    names = list({name: None for row in rows for name in row})
    return MapRows(names, ({name: row.get(name) for name in names} for row in rows))
