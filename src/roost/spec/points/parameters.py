"""The names that a step's tasks get: where each comes from, and that they neither clash nor fall short."""

from collections import Counter
from collections.abc import Iterable, Sequence

from roost.common import urls
from roost.common.values import names_used
from roost.errors import suggestion
from roost.spec.model import Spec, Step
from roost.spec.names import inherited_problem
from roost.spec.source import Key


def seed_key(step: Step) -> str:
    """The key that gives a step its seeds."""
    return "for_each" if step.for_each else "dataset" if step.dataset else "each_host" if step.each_host else ""


def fixed_seed_names(step: Step) -> tuple[str, ...]:
    if step.dataset:
        return ("first_file",) if step.files_per_task else ("file",)
    return ("host",) if step.each_host else ()


def declared_columns(step: Step) -> list[str]:
    return [name for stage in step.stages if isinstance(stage.columns, tuple | dict) for name in stage.columns]


def has_open_columns(step: Step) -> bool:
    """Whether a task may return columns that the file doesn't name."""
    return any(stage.call or stage.columns == "json" for stage in step.stages)


def origins(step: Step, seeds: Iterable[str], table: Iterable[str]) -> list[tuple[str, Key]]:
    """Each parameter and the key that gives it, in display order."""
    found: list[tuple[str, Key]] = [(name, seed_key(step)) for name in seeds]
    found += [(name, "table") for name in table]
    return found + [(name, ("sweep", axis.key)) for axis in step.axes for name in axis.names]


def check_columns(spec: Spec, step: Step) -> None:
    columns = declared_columns(step)
    for name, count in Counter(columns).items():
        if count > 1:
            raise spec.error(step, _columns_key(spec, step, name), f"two columns are named {name}. Rename one.")
        if name == "round" and step.rounds:
            raise spec.error(step, _columns_key(spec, step, name), "rounds adds the column round. Rename this one.")
    if step.best and step.best.column not in columns and not has_open_columns(step):
        mend = suggestion(step.best.column, columns) if columns else "Add it to columns."
        raise spec.error(step, "best", f"the step has no column {step.best.column!r}. {mend}")


def _columns_key(spec: Spec, step: Step, name: str) -> Key:
    index = max(index for index, stage in enumerate(step.stages) if name in (stage.columns or ()))
    key = spec.source.stage(step.name, index, "columns")
    return key if key[-1] == "columns" else "columns"


def check_clashes(spec: Spec, step: Step, parameters: Sequence[tuple[str, Key]]) -> None:
    taken = dict.fromkeys(declared_columns(step), "one of the step's columns")
    variables = spec.vars_of(step)
    taken |= dict.fromkeys(variables, "a var")
    for setting, names in (("env", step.env), ("pass_env", step.pass_env), ("secrets", step.secrets)):
        for name in names:
            if name in variables:
                raise spec.error(step, (setting, name), f"{name} is also a var, which tasks get. Remove one.")
        taken |= dict.fromkeys(names, f"in {setting}")
    if step.rounds:
        taken["round"] = "the column that rounds adds"
    if step.group_by and any(stage.call for stage in step.stages):
        for name in ("rows", "files"):
            if name in {*variables, *(parameter for parameter, _ in parameters)}:
                clash = f"a call gets its group as {name}, which is also a var or a parameter. Rename that."
                raise spec.error(step, "group_by", clash)
    for name, key in parameters:
        if name in taken:
            raise spec.error(step, key, f"the parameter {name} is also {taken[name]}. Rename one.")
        if key == "for_each" and (trouble := inherited_problem(name)):
            raise spec.error(step, key, f"this makes a parameter of each column, but {trouble}")
        taken[name] = f"given by {key if isinstance(key, str) else 'sweep'}"


def check_key(spec: Spec, step: Step, names: Sequence[str]) -> None:
    for name, count in Counter(step.key).items():
        if count > 1:
            raise spec.error(step, "key", f"{name} is listed twice. Remove one.")
        if name not in names and not step.rounds:
            raise spec.error(step, "key", f"{name} is not a parameter. {suggestion(name, names)}")


def check_templates(spec: Spec, step: Step, names: Iterable[str]) -> None:
    """Refuse a $name that can't be expanded. Those in `env` may be the host's own variables."""
    known = {*names, *spec.vars_of(step)}
    templates: dict[str, Sequence[str]] = {
        "inputs": step.inputs,
        "outputs": step.outputs,
        "intermediates": step.intermediates,
        "on": [step.on or ""],
        **{key: [template] for key, template in step.chosen.items()},
        "checkpoint": step.checkpoint.files if step.checkpoint else (),
    }
    for key, texts in templates.items():
        for text in texts:
            for name in names_used(text):
                if name not in known:
                    mend = suggestion(name, known) if known else "Add it to sweep or [vars]."
                    problem = f"${name} is not a parameter or a var. {mend} For a dollar sign, write $$."
                    if name not in names_used(urls.shown(text)):
                        problem = "a $ in its login or query names no parameter or var. For a dollar sign, write $$."
                    raise spec.error(step, spec.source.item(step.name, key, text), problem)
