"""Sweep entries whose values come from a glob or from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sized
from itertools import islice
from pathlib import Path
from typing import Any

from roost.common.ordering import natural_key
from roost.spec.axes import Axis, columns_of
from roost.spec.limits import MAX_POINTS
from roost.spec.literals import shown
from roost.spec.model import Spec, Step
from roost.spec.prelude import described
from roost.spec.provenance_files import without_provenance
from roost.spec.source import Invalid, KeyPath, dotted
from roost.spec.spans import span_of


def resolved(spec: Spec, step: Step, axis: Axis, results: Path) -> Axis:
    """The axis with its glob or its Python replaced by what they gave."""
    path = spec.source.origin(step.name, ("sweep", axis.key))
    try:
        if pattern := axis.glob:
            folder, rest = spec.locate(pattern, results)
            if pattern.startswith("@"):
                found = _matches(folder, rest, in_results=True)
            else:
                found = spec.snapshot.remember(f"spec.glob:{pattern}", lambda: _matches(folder, rest))
            return Axis(axis.key, axis.names, columns=[found])
        if axis.python:
            read = f"spec.python:{dotted(path)}" + (f" {step.name}" if step.vars else "")  # a default may use them
            form = spec.snapshot.remember(read, lambda: _evaluated(spec, step, axis, path))
            if "columns" in form:
                return Axis(axis.key, axis.names, columns=form["columns"])
            return Axis(axis.key, axis.names, span=span_of(form))
    except Invalid as error:
        raise spec.source.error(error.path, error.problem) from None
    except ValueError as error:
        raise spec.source.error(path, str(error)) from None
    return axis


def _evaluated(spec: Spec, step: Step, axis: Axis, path: KeyPath) -> dict[str, Any]:
    """A range stays a range, so that a huge one is refused without being built."""
    assert axis.python
    names = spec.python_names(step)
    try:
        with spec.python.surroundings():
            result = eval(axis.python, names)
            if isinstance(result, range) and result and len(axis.names) == 1:
                return {"from": result[0], "to": result[-1], "step": result.step}
            items = _items(result, path)
    except Invalid:
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(described(error, names)) from None
    return {"columns": columns_of(axis.names, items, path)}


def _items(result: Any, path: KeyPath) -> list[Any]:
    if isinstance(result, str | bytes | Mapping) or not isinstance(result, Iterable):
        raise Invalid(path, f"the expression gave {shown(result)}, not a list. Put [ ] round a single value.")
    if not isinstance(result, Sized):
        result = list(islice(result, MAX_POINTS + 1))
    if len(result) > MAX_POINTS:
        raise Invalid(path, f"the expression gave more than the limit of {MAX_POINTS:,} values. Shorten it.")
    if isinstance(result, set | frozenset):  # whose order changes from run to run
        try:
            return sorted(result, key=natural_key if all(isinstance(item, str) for item in result) else None)
        except TypeError:
            return sorted(result, key=repr)
    return list(result.tolist() if hasattr(result, "tolist") else result)


def _matches(folder: Path, pattern: str, in_results: bool = False) -> list[str]:
    import glob

    found = without_provenance(glob.iglob(pattern, root_dir=folder, recursive=True), folder, pattern)
    paths = set(islice(found, MAX_POINTS + 1))
    if "**" in pattern and not in_results:
        # Otherwise each run's outputs would join the next run's sweep.
        searched = pattern[: pattern.index("**")].count("/") + 1
        parts = {tuple(os.path.dirname(path).split("/")) for path in paths}
        parents = {"/".join(part[:end]) for part in parts for end in range(searched, len(part) + 1)} - {""}
        ours = tuple(f"{parent}/" for parent in parents if os.path.isdir(folder / parent / ".roost"))
        paths = {path for path in paths if not path.startswith(ours)}
    if not paths:
        raise ValueError(f"{shown(pattern)} matches nothing in {folder}. Mend the pattern, or create the files.")
    return ["s" + path for path in sorted(paths, key=natural_key)]
