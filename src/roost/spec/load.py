"""From a file or a dict to a Spec, with every check that can be made before anything runs."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from roost.common.values import expand, names_used
from roost.errors import RoostError
from roost.spec import document
from roost.spec.document import read_text
from roost.spec.keys.amounts import amount
from roost.spec.keys.schema import FILE
from roost.spec.keys.user_config import under, user_defaults
from roost.spec.limits import MAX_FILE_BYTES, MAX_STEPS
from roost.spec.links import linked
from roost.spec.model import Spec, Step, Uses
from roost.spec.points.offers import Offer, seeds_offered
from roost.spec.points.parameters import (
    check_clashes,
    check_columns,
    check_key,
    check_templates,
    declared_columns,
    has_open_columns,
    origins,
    seed_key,
)
from roost.spec.points.sweep import check_size, resolved
from roost.spec.prelude import PROCESS_LOCK, Prelude
from roost.spec.snapshot import Snapshot
from roost.spec.source import Invalid, Source
from roost.spec.steps import StepBuilder
from roost.spec.variables import Computer, like, overridden, passed_down


def load_file(path: Path, overrides: Mapping[str, str], snapshot: Snapshot, turnstiles: Collection[str] = ()) -> Spec:
    """`overrides` holds tagged values for vars; the tag `?` marks text from the command line, yet to be typed.

    A nested experiment's stages may also use `turnstiles`, which the experiments around it declare.
    """
    label = str(path)
    path = _absolute(path.parent) / path.name

    def read() -> str:
        try:
            return read_text(path, label, MAX_FILE_BYTES).replace("\r\n", "\n").replace("\r", "\n")
        except OSError as error:
            mend = "Name an experiment file; `roost init` writes one to start from."
            raise RoostError(f"{label}: {error.strerror}. {mend}") from None

    text = snapshot.remember("spec.text", read)
    return _load(
        document.parse(text, label), Source({}, label, path, text), path.parent, overrides, snapshot, turnstiles
    )


def load_dict(data: Mapping[str, Any], folder: Path, overrides: Mapping[str, str], snapshot: Snapshot) -> Spec:
    """The same for the file's contents as Python data. Paths are relative to `folder`."""
    return _load(data, Source({}, "experiment"), _absolute(folder), overrides, snapshot, ())


def _absolute(folder: Path) -> Path:
    with PROCESS_LOCK:  # another thread's prelude may have changed the working folder
        return Path(os.path.realpath(folder))


def _load(
    data: Any,
    source: Source,
    folder: Path,
    overrides: Mapping[str, str],
    snapshot: Snapshot,
    outer_turnstiles: Collection[str],
) -> Spec:
    try:
        source.data = document.plain(data)
        spec = _build(source, folder, overrides, snapshot, outer_turnstiles)
    except Invalid as error:
        raise source.error(error.path, error.problem) from None
    offered: dict[str, Offer] = {}
    for step in spec.steps.values():
        if step.stages:
            offered[step.name] = _check_tasks(spec, step, offered)
    return spec


def _build(
    source: Source, folder: Path, overrides: Mapping[str, str], snapshot: Snapshot, outer_turnstiles: Collection[str]
) -> Spec:
    keys = FILE.read(source.data, ())
    _check_step_names(keys["steps"])
    turnstiles = keys.get("turnstiles", {})
    if keys.get("catalog", "").startswith("@"):
        raise Invalid(("catalog",), "the catalogue is read before any step runs. Give a path without @STEP.")
    defaults = under(keys.get("defaults", {}), user_defaults(snapshot))
    all_turnstiles = {*turnstiles, *outer_turnstiles}
    steps = {
        name: StepBuilder(source, folder, snapshot, name, own, defaults).build(keys["steps"], all_turnstiles)
        for name, own in keys["steps"].items()
    }
    steps = linked(source, steps)

    top = keys.get("vars", {})
    of_steps = {f"{step.name}.{name}": like(value, top) for step in steps.values() for name, value in step.vars.items()}
    settings = overridden(top | of_steps, overrides)
    given = {name: settings[name] for name in top}
    values = {name: value for name, value in given.items() if isinstance(value, str)}
    python = Prelude(source, folder, keys.get("prelude"), values)
    if keys.get("prelude") and (filters := [step.only_if for step in steps.values() if step.only_if]):
        python.freeze_imports(snapshot, filters)
    snapshot.remember("spec.prelude", lambda: python.names() is not None)  # so that only a first load must run it
    computer = Computer(python, values, snapshot)
    for name, value in given.items():
        if isinstance(value, dict):
            values[name] = computer.value_of(value["python"], ("vars", name))
    for step in [step for step in steps.values() if step.vars]:
        inner = {}
        for name, passed in dict[str, Any](step.vars).items():
            path = source.origin(step.name, ("vars", name))
            if step.stages and name in given:
                raise Invalid(path, f"{name} is also under [vars], which every step sees. Rename one.")
            if f"{step.name}.{name}" in overrides:
                inner[name] = str(settings[f"{step.name}.{name}"])
            elif isinstance(passed, dict):
                inner[name] = computer.value_of(passed["python"], path)
            else:
                inner[name] = passed_down(passed, path, values)
        steps[step.name] = step._replace(vars=inner)

    for step in list(steps.values()):
        if step.on or step.chosen:
            steps[step.name] = _settled(source, step, {**values, **step.vars})

    return Spec(
        source=source,
        folder=folder,
        snapshot=snapshot,
        steps=steps,
        vars={name: values[name] for name in given},
        turnstiles=turnstiles,
        python=python,
        uses=Uses(steps.values()),
        prelude=keys.get("prelude"),
        catalog=folder / os.path.expanduser(keys["catalog"]) if "catalog" in keys else None,
    )


def _settled(source: Source, step: Step, values: Mapping[str, str]) -> Step:
    """With the settings filled in that only vars choose."""
    if step.on and values.keys() >= set(names_used(step.on)):  # a var may say "submit"
        step = step._replace(on=expand(step.on, {name: value[1:] for name, value in values.items()}))
    for key, template in step.chosen.items():
        if values.keys() >= set(names_used(template)):
            others = {name: each for name, each in step.chosen.items() if name != key}
            try:
                step = step._replace(chosen=others, **{key: amount(key, template, values)})
            except Invalid as error:
                raise source.step_error(step.name, key, error.problem) from None
    return step


def _check_step_names(steps: Mapping[str, Any]) -> None:
    if not steps:
        raise Invalid(("steps",), 'there are no steps. Add [steps.NAME], then run = "...".')
    if len(steps) > MAX_STEPS:
        raise Invalid(("steps",), f"there are more than the limit of {MAX_STEPS:,} steps. Use a sweep instead.")
    folded: dict[str, str] = {}
    for name in steps:
        if (other := folded.setdefault(name.lower(), name)) != name:
            raise Invalid(
                ("steps", name), f"this differs from {other} only by case, which some disks ignore. Rename one."
            )


def _check_tasks(spec: Spec, step: Step, offered: Mapping[str, Offer]) -> Offer:
    """Returns the names in the step's rows that are known by now, and whether those are all.

    This also makes the step's reads of the outside world, so that the snapshot has them however late it starts.
    """
    unused = Path()  # for the results folder, since no @STEP path is read here
    seeds, swept, complete = seeds_offered(spec, step, offered)
    table: list[str] = []
    if step.table and (step.skip or step.table.startswith("@")):
        swept, complete = None, False
    elif step.table:
        from roost.spec.points.table import load_table, table_names

        table = table_names(spec, step)
        if step.reads or seed_key(step):  # its points can't be made yet, and a bad row shouldn't wait until they can
            load_table(spec, step, unused)
    if not step.skip:
        axes = [axis for axis in step.axes if not (axis.glob or "").startswith("@")]
        check_size(spec, step, [resolved(spec, step, axis, unused).size for axis in axes])

    parameters = origins(step, seeds, table)
    names = [name for name, _ in parameters]
    check_columns(spec, step)
    check_clashes(spec, step, parameters)
    if complete and (names or not step.rounds):
        check_templates(spec, step, names)
        check_key(spec, step, names)
        if step.only_if:
            from roost.spec.points.condition import check_condition

            check_condition(spec, step, names)
    swept = None if swept is None or step.rounds else swept + names[len(seeds) :]
    return Offer(names + declared_columns(step), swept, complete and not step.rounds and not has_open_columns(step))
