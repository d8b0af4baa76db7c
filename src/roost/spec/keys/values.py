"""The values that keys take. Each check gives the value as the model holds it, or raises ValueError with a message."""

import math
import posixpath
import re

from roost.spec.axes import axis_of, names_in
from roost.spec.calls import is_call
from roost.spec.keys.amounts import DURATION, positive
from roost.spec.literals import shown, tagged
from roost.spec.model import Allowance, Best, Checkpoint, ForEach, Merge, Rounds
from roost.spec.names import column_problem, parameter_problem
from roost.spec.shapes import FLAG, Shape, either, like, listed, named, several, table, text, whole


def expression(code: str) -> str:
    code = code.strip()
    if "\n" in code:
        code = f"({code}\n)"
    try:
        compile(code, "<expression>", "eval", dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError) as error:
        detail = getattr(error, "msg", "it is nested too deeply")
        raise ValueError(f"this is not a Python expression ({detail}). Put statements in the prelude.") from None
    return code


def pattern(pattern: str) -> str:
    try:
        re.compile(pattern, re.MULTILINE)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"this is not a regular expression ({error}). Write a plain ( as \\(.") from None
    return pattern


def output(path: str) -> str:
    tidy = posixpath.normpath(path)
    if path.startswith(("/", "@", "~/")) or ".." in path.split("/") or tidy == ".":
        raise ValueError(f'{shown(path)} is not inside the task\'s folder. Use a relative path, like "out/fit.dat".')
    return tidy


def allowance(percent: str) -> Allowance:
    found = re.fullmatch(r"\s*([0-9]+(\.[0-9]+)?)\s*%\s*", percent)
    if not found or float(found[1]) > 100:
        raise ValueError(f'{shown(percent)} is not a percentage. Write it like "5%", or a count without quotes.')
    return Allowance(percent=float(found[1]))


def host(name: str) -> str:
    misspelt = name != "submit" and name.lower().rstrip(".") == "submit"
    if misspelt or not re.fullmatch(r"[\w.@${}-]+", name, re.ASCII):
        raise ValueError(f'{shown(name)} is not a host\'s name. Write it like "submit" or "node7".')
    return name


def for_each(target: str) -> ForEach:
    step, slash, rest = target.partition("/")
    if slash and rest != "best":
        raise ValueError(f'{shown(target)} is neither a step nor its winners. Write "{step}" or "{step}/best".')
    return ForEach(step, bool(slash))


def parents(targets: tuple[ForEach, ...]) -> tuple[ForEach, ...]:
    if len(targets) > 2:
        raise ValueError("a join is of two steps. Join two here, and join this step with the third in another.")
    if len({target.step for target in targets}) < len(targets):
        raise ValueError("a step can't be joined with itself. Name two steps.")
    return targets


def distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def axis_problem(key: str) -> str | None:
    return next(filter(None, map(parameter_problem, names_in(key))), None)


def _is_file_call(target: str) -> bool:
    return is_call(target) and target.rpartition(":")[0].endswith(".py")


SCALAR = Shape(
    (str, int, float, bool), "a single value", like('"text", 4 or true'), {"type": ["string", "number", "boolean"]}
)
_NUMBER = Shape((int, float), "a finite number", like("0.5, without quotes"), {"type": "number"}).where(
    lambda number: abs(number) < 10**308 and math.isfinite(number)
)
_ANY_LIST = Shape((list,), "a list", like("[1, 2]"), {"type": "array"})
PATH = text("a path", '"data/file.txt"')
OUTPUT = PATH.then(output)
COMMAND = text("a command", '"./simulate --fast"')
_CALL = text("a Python file and a function in it", '"model.py:train"').where(_is_file_call, pattern=r"\.py:\w+$")
EXPRESSION = text("a Python expression in quotes", '"n * 2"').then(expression)
COLUMN = named('"score"', column_problem)
PATTERN = text("a regular expression", r"'E = (\S+)', in single quotes").then(pattern)
VAR = either(
    "a value",
    '4, "text" or { python = "2 ** 10" }',
    SCALAR.then(tagged),
    _ANY_LIST.then(tagged),
    Shape((type(None),), "nothing", "", {"type": "null"}).then(tagged),
    table({"python": EXPRESSION.about("An expression for the value.")}, '{ python = "2 ** 10" }', required=("python",)),
)
_AXIS_FORMS = table(
    {
        "from": _NUMBER.about("The first value."),
        "to": _NUMBER.about("The last value."),
        "step": _NUMBER.about("The gap between values. Default 1."),
        "count": whole(1, 2**63 - 1).about("How many evenly spaced values, both ends included."),
        "log": FLAG.about("With count, space the values by equal ratios."),
        "glob": text("a pattern", '"data/*.dat"').about("A value for each path that matches, sorted."),
        "python": EXPRESSION.about("An expression for the list of values."),
    },
    "{ from = 1, to = 10 }",
)
_AXIS_GIVEN = either("a list or a range", "[1, 2, 4] or { from = 1, to = 10 }", _ANY_LIST, _AXIS_FORMS)
AXIS = _AXIS_GIVEN._replace(convert=lambda given, path: axis_of(_AXIS_GIVEN.read(given, path), path))

BEST = table(
    {
        "min": COLUMN.about("The column whose lowest value wins."),
        "max": COLUMN.about("The column whose highest value wins."),
        "keep": whole(1).about("How many winners. Default 1."),
    },
    '{ min = "score", keep = 1 }',
    one_of=("min", "max"),
).then(lambda best: Best(best.get("min") or best["max"], "max" in best, best.get("keep", 1)))
MERGE = table(
    {
        "file": OUTPUT.about("The file that every task writes."),
        "shell": COMMAND.about('A command that merges "$@" into "$out".'),
        "associative": FLAG.about("Merged files can be merged again, so groups may run in parallel."),
    },
    """{ file = "all.txt", shell = 'cat "$@" > "$out"' }""",
    required=("file", "shell"),
).then(lambda merge: Merge(merge["file"], merge["shell"], merge.get("associative", False)))
ROUNDS = table(
    {
        "call": _CALL.about("FILE:FUNCTION, given the rows so far; it returns the next points."),
        "shell": COMMAND.about("A command that reads results.csv and prints the next points as CSV."),
        "max": whole(1).about("The most rounds to run, counting the first."),
    },
    '{ call = "tune.py:propose", max = 20 }',
    required=("max",),
    one_of=("call", "shell"),
).then(lambda rounds: Rounds(rounds.get("call"), rounds.get("shell"), rounds["max"]))
CHECKPOINT = either(
    "a list of files",
    '["state.bin"] or { files = ["state.bin"], every = "10m" }',
    several(OUTPUT, '["state.bin"]').then(lambda files: Checkpoint(tuple(files)) if files else None),
    table(
        {
            "files": several(OUTPUT, '["state.bin"]', empty=False).then(tuple).about("Files, folders and globs."),
            "every": DURATION.then(positive).about("Also save this often, while the task is paused."),
            "exit_code": whole(1, 255).about("A stage that exits with this has its files saved, and starts again."),
        },
        '{ files = ["state.bin"], every = "10m", exit_code = 85 }',
        required=("files",),
    ).then(lambda given: Checkpoint(**given)),
)
ROW_NAMES = several(named('"sample"', column_problem), '["sample"]', empty=False).then(distinct)
PACKAGES = either(
    "a list of packages or a file", '["numpy>=2"]', listed(text("a package", '"numpy>=2"'), '["numpy>=2"]'), PATH
)
VERSION = text("a version", '"2.28", in quotes').where(re.compile(r"\d+\.\d+").fullmatch, pattern=r"^\d+\.\d+$")
