"""Every key of the experiment file, with its shape. The loader and the JSON Schema both come from here."""

from __future__ import annotations

from typing import Any

from roost.spec.calls import is_call
from roost.spec.keys import values
from roost.spec.keys.amounts import DURATION, SIZE, choosable
from roost.spec.literals import tagged
from roost.spec.model import Allowance, Software
from roost.spec.names import column_problem, label_problem, parameter_problem, variable_problem
from roost.spec.shapes import (
    FLAG,
    NameCheck,
    Shape,
    choice,
    either,
    like,
    listed,
    mapping,
    named,
    several,
    table,
    text,
    whole,
)
from roost.spec.source import Invalid, KeyPath
from roost.spec.tables.options import TABLE

_ONLY_AT_TOP = ("prelude", "catalog", "turnstiles", "defaults", "steps")
_SLIPPED = "this is a top-level key, but TOML puts it under the heading above. Move it to the top of the file."


def _slipped(key: str) -> str | None:
    return _SLIPPED if key in _ONLY_AT_TOP else None


def _not_slipped(problem_with: NameCheck) -> NameCheck:
    return lambda key: _slipped(key) or problem_with(key)


def _step_key_below(key: str) -> str | None:
    if key in STEP_KEYS:
        return "this is a step's key, but TOML puts it in the table above. Move it up, under the step's own heading."
    return _slipped(key)


def _step_key_outside(key: str) -> str | None:
    return "this is a step's key. Move it under [steps.NAME] or [defaults]." if key in STEP_KEYS else None


def _not_a_step(key: str) -> str | None:
    return _slipped(key) or _step_key_outside(key)


def _stage_key_outside(key: str) -> str | None:
    if key in STAGE_KEYS:
        return f"this is a stage's key. Move it into run, like run = {{ {key} = ... }}."
    return _slipped(key)


def _submit_commands(given: dict[str, Any], path: KeyPath) -> dict[str, str]:
    from roost.spec.keys.condor import submit_commands

    for key in given.keys() - {"env"}:
        if problem := _step_key_below(key):
            raise Invalid((*path, key), problem)
    return submit_commands(given, path)


_COLUMNS = either(
    "a list of names",
    '["score", "error"] or "json"',
    listed(values.COLUMN, '["score", "error"]', empty=False),
    text("a list of names", '["score", "error"] or "json"').where("json".__eq__, const="json"),
    mapping(_not_slipped(column_problem), values.PATTERN, r"{ energy = 'E = (\S+)' }", _step_key_below).where(
        bool, minProperties=1
    ),
)
_VARS = mapping(_not_slipped(parameter_problem), values.VAR, '{ size = 4, name = "test" }')


STAGE_KEYS = {
    "shell": values.COMMAND.about("A bash command. Parameters and vars are its environment variables."),
    "call": text("a Python file or module, and a function in it", '"model.py:train" or "package.model:train"')
    .where(is_call, pattern=r"(\.py|^[\w.]+):\w+$")
    .about("FILE:FUNCTION or MODULE:FUNCTION, called with the parameters that it names."),
    "name": text("a name", '"fit"').about("What logs and reports call the stage."),
    "columns": _COLUMNS.about('Names for the numbers on the last line printed, a pattern for each, or "json".'),
    "ok_exit": either(
        "a list of exit codes", '[0, 3] or "any"', listed(whole(0, 255), "[0, 3]", empty=False), choice("any")
    ).about("Exit codes that count as success."),
    "on_error": values.COMMAND.about("A command to run if the stage fails."),
    "recover": FLAG.about("Carry on if on_error exits with 0."),
    "always": FLAG.about("Run this stage even after a failure."),
    "reuse": FLAG.about("Keep a call's module and its globals from task to task."),
    "turnstile": text("a name", '"nfs"').about("A turnstile to hold while the stage runs."),
}
_STAGE = either(
    "a command or a table",
    '"./simulate" or { call = "model.py:train" }',
    values.COMMAND.then(lambda command: {"shell": command}),
    table(
        STAGE_KEYS,
        '{ shell = "./simulate" }',
        one_of=("shell", "call"),
        misplaced=lambda key: "this is a step's key. Move it out of run." if key in STEP_KEYS else _slipped(key),
    ),
)
_SOFTWARE = table(
    {
        "conda": values.PACKAGES.about("Conda packages, or an environment.yml."),
        "pip": values.PACKAGES.about("Python packages, or a requirements.txt."),
        "channels": several(text("a channel", '"bioconda"'), '["conda-forge"]').about("Default conda-forge."),
        "glibc": values.VERSION.about('The glibc of the oldest host. Default "2.17".'),
        "cuda": values.VERSION.about("The CUDA version that the hosts' drivers support, for packages that need one."),
    },
    '{ conda = ["numpy"] }',
    misplaced=_step_key_below,
).then(lambda software: Software(**software) if software else None)

STEP_KEYS: dict[str, Shape] = {
    "sweep": mapping(values.axis_problem, values.AXIS, "sweep.seed = [1, 2, 3]", _step_key_below).about(
        'Parameters and their values: a task for each combination. A key like "a,b" varies two together.'
    ),
    "table": TABLE.about("A text, .xlsx or .parquet file with a point in each row, and perhaps how to read it."),
    "for_each": several(text("a step's name", '"simulate"').then(values.for_each), '"simulate"', empty=False)
    .then(values.parents)
    .about("A task for each row of STEP or STEP/best, or for each pair of rows of two steps that agree."),
    "join_on": values.ROW_NAMES.about("What two steps' rows must agree on, if not every parameter that both have."),
    "group_by": values.ROW_NAMES.about("With for_each, a task for each group of rows that agree on these."),
    "only_if": values.EXPRESSION.about("A Python expression that is true for the points to keep."),
    "key": several(text("a parameter's name", '"sample"'), '["sample", "lane"]', empty=False).about(
        "The parameters that name a task's folder. They must tell the tasks apart."
    ),
    "dataset": text("a dataset's name", '"muons"').about("A task for each file of this dataset, where the file is."),
    "files_per_task": whole(1).about('Give each task up to this many of the dataset\'s files, as "$@".'),
    "each_host": FLAG.about("A task on every matching host."),
    "rounds": values.ROUNDS.about("Choose further points from the results so far."),
    "experiment": values.PATH.about("Run another experiment file as this step."),
    "vars": _VARS.about("This step's own constants, or its nested experiment's. \"$name\" is one of this file's."),
    "dag": values.PATH.about("Run a DAGMan file as this step."),
    "after": several(text("a step's name", '"prepare"'), '["prepare"]').about("Steps that must finish first."),
    "skip": FLAG.about("Count the step as done without running it."),
    "run": several(_STAGE, '["./simulate", "./analyse"]', empty=False).about("The stages of each task, in order."),
    "columns": _COLUMNS.about("The columns of the last stage that isn't `always`."),
    "inputs": several(values.PATH, '["model.py", "data/*.dat"]').about("Files, folders and globs for each task."),
    "outputs": several(values.OUTPUT, '["figure.png"]').about("Files, folders and globs to keep from each task."),
    "intermediates": several(values.OUTPUT, '["lane.bam"]').about("Like outputs, but kept on hosts for later steps."),
    "checkpoint": values.CHECKPOINT.about("Files that are saved when a task is stopped, and put back when it starts."),
    "optional_outputs": several(values.OUTPUT, '["core"]').about("Like outputs, but a task needn't leave them."),
    "best": values.BEST.about("Keep only the outputs of the tasks with the lowest or highest value in a column."),
    "merge": values.MERGE.about("Combine one file from every task."),
    "publish": text("a folder or a URL", '"/shared/results"').about("Where to copy the finished step's results."),
    "on": text("a host's name", '"submit" or "node7"').then(values.host).about('"submit", or the host to run on.'),
    "cpus": choosable("cpus").about("Cores for each task. Default 1."),
    "gpus": choosable("gpus").about("GPUs for each task."),
    "memory": choosable("memory").about('Memory for each task, like "2GB".'),
    "disk": choosable("disk").about('Scratch space for each task, like "10GB".'),
    "timeout": choosable("timeout").about('How long a task may run, like "90s".'),
    "retries": whole(0).about("How many more times to try a task that fails."),
    "allow_failures": either(
        "a count or a percentage",
        '3 or "5%"',
        whole(0).then(Allowance),
        text("a percentage", '"5%"').then(values.allowance),
    ).about("How many tasks may fail without failing the step: a count or a percentage."),
    "env": mapping(
        _not_slipped(variable_problem),
        values.SCALAR.then(lambda value: tagged(value)[1:]),
        '{ MODE = "fast" }',
        _step_key_below,
    ).about("Environment variables to set."),
    "pass_env": several(named('"TOKEN"', variable_problem), '["TOKEN"]').about("Variables to copy from your shell."),
    "secrets": several(named('"TOKEN"', variable_problem), '["TOKEN"]').about(
        "Like pass_env, but a new value reruns nothing."
    ),
    "software": _SOFTWARE.about("Packages to build an environment from, which goes with the tasks."),
    "container": text("an image", '"image.sif"').about("An Apptainer image to run in: a file, a folder or a URL."),
    "setup": values.COMMAND.about("A command that prepares the environment, once for each runner."),
    "interpreter": text("a program", '"/opt/env/bin/python"').about("The Python that runs call stages."),
    "condor": Shape(
        (dict,), "a table", like('{ accounting_group = "lab" }'), {"type": "object"}, _submit_commands
    ).about("More submit commands and +Attributes for the runners."),
    "keep_scratch": choice("never", "failed", "always").about("Which tasks' scratch folders to keep."),
    "scratch_dir": values.PATH.about("Where on the hosts to make scratch folders."),
    "cache_dir": values.PATH.about("Where on the hosts to keep inputs between jobs."),
    "cache_size": SIZE.about('How large the cache may grow, like "50GB".'),
    "max_runners": whole(1).about("The most HTCondor jobs to use at once."),
    "tasks_per_runner": whole(1).about("How many tasks each HTCondor job runs at once."),
    "host_wait": DURATION.about('How long to wait for a needed host that is absent. Default "5m".'),
}
_STEP = table(STEP_KEYS, '[steps.NAME], then run = "..."', misplaced=_stage_key_outside)
_DEFAULTS = table(
    {key: shape for key, shape in STEP_KEYS.items() if key not in ("experiment", "dag")},
    "[defaults]",
    misplaced=lambda key: (
        "this can't be a default. Move it into a step." if key in STEP_KEYS else _stage_key_outside(key)
    ),
)

FILE = table(
    {
        "prelude": Shape((str,), "Python in quotes", like('"import math"'), {"type": "string"}).about(
            "Python statements whose names the file's expressions can use."
        ),
        "catalog": values.PATH.about("The file that lists the datasets."),
        "vars": _VARS.about("Constants for every task. --set NAME=VALUE overrides one."),
        "turnstiles": mapping(_not_slipped(label_problem), whole(1), "{ nfs = 4 }").about(
            "For each name, how many stages may hold it at once."
        ),
        "defaults": _DEFAULTS.about("Keys for every step that doesn't set its own."),
        "steps": mapping(label_problem, _STEP, '[steps.NAME], then run = "..."', _not_a_step).about(
            "The experiment's steps, by name."
        ),
    },
    '[steps.NAME], then run = "..."',
    required=("steps",),
    misplaced=_step_key_outside,
)


def json_schema() -> dict[str, Any]:
    """For editors. It knows each key's shape; rules across keys need `roost check`."""
    import copy

    # Draft 7 is the newest that every TOML editor reads.
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "roost experiment",
        **copy.deepcopy(FILE.schema),
    }
