"""Warnings about files that load, but would probably waste a night. When in doubt, say nothing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from roost.common.values import names_used, texts_in, values_in
from roost.errors import suggestion
from roost.spec.lint.paths import absolute_paths, absolute_values, hidden_inputs, missing_inputs
from roost.spec.lint.shellscan import EXPANSION, Command, Finding, Script
from roost.spec.literals import inferred, is_dressed_number, shown
from roost.spec.model import Spec, Step
from roost.spec.names import BASH_VARIABLES, TASK_VARIABLES
from roost.spec.points.parameters import fixed_seed_names

SAMPLE = 10_000  # points whose values are examined in full
_MOST_OF_A_KIND = 20
_SET_ELSEWHERE = ("ROOST_", "BASH_", "_CONDOR_")
_SET_BY_BASH = BASH_VARIABLES | {"HOSTNAME", "HOSTTYPE", "MACHTYPE", "OSTYPE", "SHELL", "REPLY", "MAPFILE", "COPROC"}
_STEP_KEYS_IN_DISGUISE = {
    "sweep": ("inputs", "outputs", "columns", "after", "pass_env"),
    "env": ("memory", "timeout", "cpus", "gpus", "retries", "inputs", "outputs"),
}


def lint(spec: Spec, step: Step, names: Sequence[str] | None, points: Sequence[str]) -> list[str]:
    """`names` are the step's parameters, or None if they aren't known yet; `points` may be empty then."""
    if step.skip or not step.stages:
        return []
    if step.rounds and not names:
        names = None
    commands = list(_commands(spec, step))
    samples: dict[str, list[str]] = defaultdict(list)
    for point in points[: SAMPLE if step.table else 1]:
        for name, value in values_in(point).items():
            samples[name].append(value)
    kinds = [
        _undefined_names(spec, step, commands, names),
        missing_inputs(spec, step, commands),
        _split_values(spec, step, commands, points),
        absolute_paths(commands),
        absolute_values(spec, step, samples),
        _disguised_cells(step, samples),
        _doubtful_keys(step),
        hidden_inputs(spec, step),
        _unnoticed_failures(commands),
        _false_spaces(commands),
    ]
    if (step.axes or step.table) and any(stage.call for stage in step.stages):
        from roost.spec.lint.calls import untaken_parameters

        kinds.append(untaken_parameters(spec, step, names))
    if step.table and names:
        kinds.append(_value_taken_for_header(spec, step, commands, names))
    return [message for findings in kinds for message in _first_few(spec, step, findings)]


def _first_few(spec: Spec, step: Step, findings: Iterator[Finding]) -> list[str]:
    """The rest aren't looked for, as each may take a search of all the names or inputs."""
    messages: dict[str, None] = {}
    for key, problem in findings:
        messages[spec.source.step_message(step.name, key, problem)] = None
        if len(messages) > _MOST_OF_A_KIND:
            more = spec.source.step_message(step.name, key, "there are more warnings like those above.")
            return [*list(messages)[:-1], more]
    return list(messages)


def _commands(spec: Spec, step: Step) -> Iterator[Command]:
    for index, stage in enumerate(step.stages):
        for key, text in (("shell", stage.shell), ("on_error", stage.on_error)):
            if text and (script := _scanned(text)):
                yield Command(spec.source.stage(step.name, index, key), script)


def _scanned(text: str) -> Script | None:
    try:
        return Script(text)
    except RecursionError:
        return None


def _undefined_names(
    spec: Spec, step: Step, commands: Sequence[Command], names: Sequence[str] | None
) -> Iterator[Finding]:
    own = {*(names or ()), *spec.vars_of(step), *step.env, *step.pass_env, *step.secrets}
    setup = _scanned(step.setup or "") or Script("")
    known = own | TASK_VARIABLES | _SET_BY_BASH | setup.assigned
    # `module load`, images and the like set variables that can't be seen from here, by convention in capitals.
    open_setup = step.software or step.container or any(command[0].text != "export" for command in setup.commands)
    earlier: set[str] = set()
    for key, script in commands:
        if _shows_its_variables(script):
            excused = script.assigned | script.optional
            for name in dict.fromkeys(script.used):
                if name in known or name in excused or name.startswith(_SET_ELSEWHERE):
                    continue
                if name == "file" and step.files_per_task:
                    yield key, '$file is not set with files_per_task. Use "$@" for the files.'
                elif name == "round" and step.rounds:
                    yield key, "$round is not set: it is a column of the results. Have the proposer give a parameter."
                elif names is None or (open_setup and not name.islower()):
                    continue
                elif name in earlier:
                    yield key, f"${name} is set in an earlier stage, but only files carry over. Join the stages."
                else:
                    yield key, f"nothing sets ${name}, so the task would fail. {_how_to_set(name, own)}"
        earlier |= script.assigned
    for variable, text in step.env.items():
        for name in names_used(text):
            if names is not None and name.islower() and name not in known:
                yield ("env", variable), f"nothing sets ${name}. {_how_to_set(name, own)} For a dollar sign, write $$."


def _how_to_set(name: str, known: set[str]) -> str:
    if (mend := suggestion(name, known)).startswith("Did"):
        return mend
    return (
        "Tasks get a clean environment: add it to pass_env or env." if name.isupper() else "Add it to sweep or [vars]."
    )


def _unnoticed_failures(commands: Sequence[Command]) -> Iterator[Finding]:
    for key, script in commands:
        programs = [program for program in script.substituted if program not in ("echo", "printf", "seq")]
        if programs and not any(command[0].text == "wait" for command in script.commands):
            program = programs[0].replace(EXPANSION, "...")
            yield key, f"bash ignores a failure of {program} inside <(...). Use a pipe or a file, or add `wait $!`."


def _false_spaces(commands: Sequence[Command]) -> Iterator[Finding]:
    for key, script in commands:
        if script.has_false_space:
            yield key, "bash doesn't split words at a non-breaking space or its like. Type ordinary spaces."


def _split_values(spec: Spec, step: Step, commands: Sequence[Command], points: Sequence[str]) -> Iterator[Finding]:
    unquoted = {
        (key, name): None
        for key, script in commands
        for command in script.commands
        for word in command
        for name in word.unquoted
        if name not in script.assigned
    }
    if not unquoted:
        return
    constants = {name: value[1:] for name, value in spec.vars_of(step).items()} | dict(step.env)
    split = {name: text for name, text in constants.items() if _would_split(text)}
    for point in points:
        if " " in point or "\t" in point or "\n" in point:
            for name, text in texts_in(point).items():
                if _would_split(text):
                    split.setdefault(name, text)
    for key, name in unquoted:
        if name in split:
            yield key, f'${name} has no quotes, so bash would split {shown(split[name])} into words. Write "${name}".'


def _would_split(text: str) -> bool:
    """A value like "-O2 -g" is left unquoted on purpose."""
    return len(text.split(maxsplit=1)) > 1 and text[0] != "-"


def _disguised_cells(step: Step, samples: Mapping[str, list[str]]) -> Iterator[Finding]:
    """Columns of a table that a spreadsheet, or one odd cell, has turned into text."""
    swept = {name for axis in step.axes for name in axis.names}
    typed = step.only_if or any(stage.call for stage in step.stages)
    for name, values in samples.items():
        if not step.table or name in swept or name in step.table_options.types:
            continue
        texts = list(dict.fromkeys(value[1:] for value in values if value[0] == "s"))
        odd = [text for text in texts if inferred([text])[0][0] not in "if"]
        if (marked := [text for text in odd if not re.fullmatch(r"[0-9.]+", text)]) and (
            all(map(is_dressed_number, marked)) or (typed and len(odd) == 1 and len(texts) > 2)
        ):
            problem = f"{shown(marked[0])} is not a plain number, so all of {name} is text."
            yield "table", f"{problem} If it holds numbers, write them like -1234.5, and gaps as NA."


def _shows_its_variables(script: Script) -> bool:
    """False if code from elsewhere may set some, or if it allows unset ones."""
    texts = [[word.text for word in command] for command in script.commands]
    return not any(words[0] in ("source", ".", "eval", "module") or words[:2] == ["set", "+u"] for words in texts)


def _value_taken_for_header(
    spec: Spec, step: Step, commands: Sequence[Command], names: Sequence[str]
) -> Iterator[Finding]:
    """A list of words reads like a column under a header. Only the name that the step asks for tells them apart."""
    options = step.table_options
    if options.header or options.names or options.use or options.rename or options.records or step.parents:
        return
    swept = {name for axis in step.axes for name in axis.names}
    columns = [name for name in names if name not in {*swept, *fixed_seed_names(step)}]
    if len(columns) != 1:
        return
    from roost.spec.lint.calls import arguments_of_calls, unfilled_arguments, used_outside_calls

    arguments = arguments_of_calls(spec, step)
    if arguments is None or columns[0] in {*arguments, *used_outside_calls(step)}:
        return
    known = {*names, *spec.vars_of(step), *step.env, *step.pass_env, *step.secrets}
    scripts = [script for _, script in commands if _shows_its_variables(script)]
    read = [name for script in scripts for name in script.used if name not in script.assigned]
    unset = [name for name in read if name.islower() and name not in known]
    if wanted := [*unset, *unfilled_arguments(spec, step, arguments, names)]:
        problem = f"the first line is taken as a header, but nothing uses the name {columns[0]}."
        mend = f"table = {{ file = {shown(step.table or '')}, names = [{shown(wanted[0])}] }}"
        yield "table", f"{problem} If it is a value, it gets no task: write {mend}."


def _doubtful_keys(step: Step) -> Iterator[Finding]:
    entries = {"sweep": [axis.key for axis in step.axes], "env": list(step.env)}
    for table, keys in _STEP_KEYS_IN_DISGUISE.items():
        for key in entries[table]:
            if key in keys:
                yield (
                    (table, key),
                    f"this is part of {table}. If you meant the step's {key}, move it above that heading.",
                )
    for name, text in step.condor.items():
        if name[0] == "+" and re.fullmatch(r"[a-z][\w-]*", text) and text not in ("true", "false", "undefined"):
            yield ("condor", name), f"HTCondor reads {text} as an expression. If it is text, write '\"{text}\"'."
