"""Every key of the experiment file, with its shape. The loader and the JSON Schema both come from here."""

from __future__ import annotations

import math
import re
from typing import Any

from roost.spec import checked
from roost.spec.amounts import DURATION, SIZE, choosable
from roost.spec.axes import axis_of, names_in
from roost.spec.calls import is_call
from roost.spec.literals import tagged
from roost.spec.model import Allowance, Best, Checkpoint, Merge, Rounds, Software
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
    from roost.spec.submit import submit_commands

    for key in given.keys() - {"env"}:
        if problem := _step_key_below(key):
            raise Invalid((*path, key), problem)
    return submit_commands(given, path)


def _axis_problem(key: str) -> str | None:
    return next(filter(None, map(parameter_problem, names_in(key))), None)


def _is_file_call(target: str) -> bool:
    return is_call(target) and target.rpartition(":")[0].endswith(".py")


_SCALAR = Shape(
    (str, int, float, bool), "a single value", like('"text", 4 or true'), {"type": ["string", "number", "boolean"]}
)
_NUMBER = Shape((int, float), "a finite number", like("0.5, without quotes"), {"type": "number"}).where(
    lambda number: abs(number) < 10**308 and math.isfinite(number)
)
_ANY_LIST = Shape((list,), "a list", like("[1, 2]"), {"type": "array"})
_PATH = text("a path", '"data/file.txt"')
_OUTPUT = _PATH.then(checked.output)
_COMMAND = text("a command", '"./simulate --fast"')
_CALL = text("a Python file and a function in it", '"model.py:train"').where(_is_file_call, pattern=r"\.py:\w+$")
_EXPRESSION = text("a Python expression in quotes", '"n * 2"').then(checked.expression)
_COLUMN = named('"score"', column_problem)
_PATTERN = text("a regular expression", r"'E = (\S+)', in single quotes").then(checked.pattern)
_COLUMNS = either(
    "a list of names",
    '["score", "error"] or "json"',
    listed(_COLUMN, '["score", "error"]', empty=False),
    text("a list of names", '["score", "error"] or "json"').where("json".__eq__, const="json"),
    mapping(_not_slipped(column_problem), _PATTERN, r"{ energy = 'E = (\S+)' }", _step_key_below).where(
        bool, minProperties=1
    ),
)
_VAR = either(
    "a value",
    '4, "text" or { python = "2 ** 10" }',
    _SCALAR.then(tagged),
    _ANY_LIST.then(tagged),
    Shape((type(None),), "nothing", "", {"type": "null"}).then(tagged),
    table(
        {"python": _EXPRESSION.about("An expression for the value.")}, '{ python = "2 ** 10" }', required=("python",)
    ),
)
_VARS = mapping(_not_slipped(parameter_problem), _VAR, '{ size = 4, name = "test" }')

_AXIS_FORMS = table(
    {
        "from": _NUMBER.about("The first value."),
        "to": _NUMBER.about("The last value."),
        "step": _NUMBER.about("The gap between values. Default 1."),
        "count": whole(1, 2**63 - 1).about("How many evenly spaced values, both ends included."),
        "log": FLAG.about("With count, space the values by equal ratios."),
        "glob": text("a pattern", '"data/*.dat"').about("A value for each path that matches, sorted."),
        "python": _EXPRESSION.about("An expression for the list of values."),
    },
    "{ from = 1, to = 10 }",
)
_AXIS_GIVEN = either("a list or a range", "[1, 2, 4] or { from = 1, to = 10 }", _ANY_LIST, _AXIS_FORMS)
_AXIS = _AXIS_GIVEN._replace(convert=lambda given, path: axis_of(_AXIS_GIVEN.read(given, path), path))

STAGE_KEYS = {
    "shell": _COMMAND.about("A bash command. Parameters and vars are its environment variables."),
    "call": text("a Python file or module, and a function in it", '"model.py:train" or "package.model:train"')
    .where(is_call, pattern=r"(\.py|^[\w.]+):\w+$")
    .about("FILE:FUNCTION or MODULE:FUNCTION, called with the parameters that it names."),
    "name": text("a name", '"fit"').about("What logs and reports call the stage."),
    "columns": _COLUMNS.about('Names for the numbers on the last line printed, a pattern for each, or "json".'),
    "ok_exit": either(
        "a list of exit codes", '[0, 3] or "any"', listed(whole(0, 255), "[0, 3]", empty=False), choice("any")
    ).about("Exit codes that count as success."),
    "on_error": _COMMAND.about("A command to run if the stage fails."),
    "recover": FLAG.about("Carry on if on_error exits with 0."),
    "always": FLAG.about("Run this stage even after a failure."),
    "reuse": FLAG.about("Keep a call's module and its globals from task to task."),
    "turnstile": text("a name", '"nfs"').about("A turnstile to hold while the stage runs."),
}
_STAGE = either(
    "a command or a table",
    '"./simulate" or { call = "model.py:train" }',
    _COMMAND.then(lambda command: {"shell": command}),
    table(
        STAGE_KEYS,
        '{ shell = "./simulate" }',
        one_of=("shell", "call"),
        misplaced=lambda key: "this is a step's key. Move it out of run." if key in STEP_KEYS else _slipped(key),
    ),
)
_BEST = table(
    {
        "min": _COLUMN.about("The column whose lowest value wins."),
        "max": _COLUMN.about("The column whose highest value wins."),
        "keep": whole(1).about("How many winners. Default 1."),
    },
    '{ min = "score", keep = 1 }',
    one_of=("min", "max"),
).then(lambda best: Best(best.get("min") or best["max"], "max" in best, best.get("keep", 1)))
_MERGE = table(
    {
        "file": _OUTPUT.about("The file that every task writes."),
        "shell": _COMMAND.about('A command that merges "$@" into "$out".'),
        "associative": FLAG.about("Merged files can be merged again, so groups may run in parallel."),
    },
    """{ file = "all.txt", shell = 'cat "$@" > "$out"' }""",
    required=("file", "shell"),
).then(lambda merge: Merge(merge["file"], merge["shell"], merge.get("associative", False)))
_ROUNDS = table(
    {
        "call": _CALL.about("FILE:FUNCTION, given the rows so far; it returns the next points."),
        "shell": _COMMAND.about("A command that reads results.csv and prints the next points as CSV."),
        "max": whole(1).about("The most rounds to run, counting the first."),
    },
    '{ call = "tune.py:propose", max = 20 }',
    required=("max",),
    one_of=("call", "shell"),
).then(lambda rounds: Rounds(rounds.get("call"), rounds.get("shell"), rounds["max"]))
_CHECKPOINT = either(
    "a list of files",
    '["state.bin"] or { files = ["state.bin"], every = "10m" }',
    several(_OUTPUT, '["state.bin"]').then(lambda files: Checkpoint(tuple(files)) if files else None),
    table(
        {
            "files": several(_OUTPUT, '["state.bin"]', empty=False).then(tuple).about("Files, folders and globs."),
            "every": DURATION.then(checked.positive).about("Also save this often, while the task is paused."),
            "exit_code": whole(1, 255).about("A stage that exits with this has its files saved, and starts again."),
        },
        '{ files = ["state.bin"], every = "10m", exit_code = 85 }',
        required=("files",),
    ).then(lambda given: Checkpoint(**given)),
)
_ROW_NAMES = several(named('"sample"', column_problem), '["sample"]', empty=False).then(checked.distinct)
_PACKAGES = either(
    "a list of packages or a file", '["numpy>=2"]', listed(text("a package", '"numpy>=2"'), '["numpy>=2"]'), _PATH
)
_VERSION = text("a version", '"2.28", in quotes').where(re.compile(r"\d+\.\d+").fullmatch, pattern=r"^\d+\.\d+$")
_SOFTWARE = table(
    {
        "conda": _PACKAGES.about("Conda packages, or an environment.yml."),
        "pip": _PACKAGES.about("Python packages, or a requirements.txt."),
        "channels": several(text("a channel", '"bioconda"'), '["conda-forge"]').about("Default conda-forge."),
        "glibc": _VERSION.about('The glibc of the oldest host. Default "2.17".'),
        "cuda": _VERSION.about("The CUDA version that the hosts' drivers support, for packages that need one."),
    },
    '{ conda = ["numpy"] }',
    misplaced=_step_key_below,
).then(lambda software: Software(**software) if software else None)

STEP_KEYS: dict[str, Shape] = {
    "sweep": mapping(_axis_problem, _AXIS, "sweep.seed = [1, 2, 3]", _step_key_below).about(
        'Parameters and their values: a task for each combination. A key like "a,b" varies two together.'
    ),
    "table": TABLE.about("A text, .xlsx or .parquet file with a point in each row, and perhaps how to read it."),
    "for_each": several(text("a step's name", '"simulate"').then(checked.for_each), '"simulate"', empty=False)
    .then(checked.parents)
    .about("A task for each row of STEP or STEP/best, or for each pair of rows of two steps that agree."),
    "join_on": _ROW_NAMES.about("What two steps' rows must agree on, if not every parameter that both have."),
    "group_by": _ROW_NAMES.about("With for_each, a task for each group of rows that agree on these."),
    "only_if": _EXPRESSION.about("A Python expression that is true for the points to keep."),
    "key": several(text("a parameter's name", '"sample"'), '["sample", "lane"]', empty=False).about(
        "The parameters that name a task's folder. They must tell the tasks apart."
    ),
    "dataset": text("a dataset's name", '"muons"').about("A task for each file of this dataset, where the file is."),
    "files_per_task": whole(1).about('Give each task up to this many of the dataset\'s files, as "$@".'),
    "each_host": FLAG.about("A task on every matching host."),
    "rounds": _ROUNDS.about("Choose further points from the results so far."),
    "experiment": _PATH.about("Run another experiment file as this step."),
    "vars": _VARS.about("This step's own constants, or its nested experiment's. \"$name\" is one of this file's."),
    "dag": _PATH.about("Run a DAGMan file as this step."),
    "after": several(text("a step's name", '"prepare"'), '["prepare"]').about("Steps that must finish first."),
    "skip": FLAG.about("Count the step as done without running it."),
    "run": several(_STAGE, '["./simulate", "./analyse"]', empty=False).about("The stages of each task, in order."),
    "columns": _COLUMNS.about("The columns of the last stage that isn't `always`."),
    "inputs": several(_PATH, '["model.py", "data/*.dat"]').about("Files, folders and globs that each task is given."),
    "outputs": several(_OUTPUT, '["figure.png"]').about("Files, folders and globs to keep from each task."),
    "intermediates": several(_OUTPUT, '["lane.bam"]').about("Like outputs, but they stay on hosts, for later steps."),
    "checkpoint": _CHECKPOINT.about("Files that are saved when a task is stopped, and put back when it starts."),
    "optional_outputs": several(_OUTPUT, '["core"]').about("Like outputs, but a task needn't leave them."),
    "best": _BEST.about("Keep only the outputs of the tasks with the lowest or highest value in a column."),
    "merge": _MERGE.about("Combine one file from every task."),
    "publish": text("a folder or a URL", '"/shared/results"').about("Where to copy the finished step's results."),
    "on": text("a host's name", '"submit" or "node7"').then(checked.host).about('"submit", or the host to run on.'),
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
        text("a percentage", '"5%"').then(checked.allowance),
    ).about("How many tasks may fail without failing the step: a count or a percentage."),
    "env": mapping(
        _not_slipped(variable_problem),
        _SCALAR.then(lambda value: tagged(value)[1:]),
        '{ MODE = "fast" }',
        _step_key_below,
    ).about("Environment variables to set."),
    "pass_env": several(named('"TOKEN"', variable_problem), '["TOKEN"]').about("Variables to copy from your shell."),
    "secrets": several(named('"TOKEN"', variable_problem), '["TOKEN"]').about(
        "Like pass_env, but a new value reruns nothing."
    ),
    "software": _SOFTWARE.about("Packages to build an environment from, which goes with the tasks."),
    "container": text("an image", '"image.sif"').about("An Apptainer image to run in: a file, a folder or a URL."),
    "setup": _COMMAND.about("A command that prepares the environment, once for each runner."),
    "interpreter": text("a program", '"/opt/env/bin/python"').about("The Python that runs call stages."),
    "condor": Shape(
        (dict,), "a table", like('{ accounting_group = "lab" }'), {"type": "object"}, _submit_commands
    ).about("More submit commands and +Attributes for the runners."),
    "keep_scratch": choice("never", "failed", "always").about("Which tasks' scratch folders to keep."),
    "scratch_dir": _PATH.about("Where on the hosts to make scratch folders."),
    "cache_dir": _PATH.about("Where on the hosts to keep inputs between jobs."),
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
        "catalog": _PATH.about("The file that lists the datasets."),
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
