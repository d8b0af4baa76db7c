"""The warning about a parameter that no `call` takes. Functions are read, never imported."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from roost.common.values import names_used
from roost.spec.model import Spec, Step
from roost.spec.source import Key


def untaken_parameters(spec: Spec, step: Step, names: Sequence[str] | None) -> Iterator[tuple[Key, str]]:
    """`names` are the step's parameters, or None if only those of its sweep are known."""
    if (arguments := arguments_of_calls(spec, step)) is None:
        return
    swept = {name: axis.key for axis in step.axes for name in axis.names}
    unfilled = unfilled_arguments(spec, step, arguments, names or swept)
    # A script may read any parameter from its environment, and a later step may inherit it.
    may_be_used = any(stage.shell for stage in step.stages) or step.name in spec.uses.sources
    if may_be_used and not unfilled:
        return
    used = {*arguments, *used_outside_calls(step)}
    for name in names or swept:
        if name in used:
            continue
        if name in swept:
            mend = f"If it is meant for {' or '.join(unfilled)}, rename one." if unfilled else "Add it as an argument."
            yield ("sweep", swept[name]), f"no call takes {name}, so its values make no difference. {mend}"
        elif step.table and (alike := [other for other in unfilled if _is_alike(name, other)]):
            yield "table", f"no call takes {name}. If it is meant for {alike[0]}, rename one."


def arguments_of_calls(spec: Spec, step: Step) -> list[str] | None:
    """None if they can't all be told."""
    arguments: list[str] = []
    for stage in step.stages:
        if stage.call:
            file, _, function = stage.call.rpartition(":")
            if (found := _arguments(spec.folder / file, function)) is None:
                return None
            arguments += found
    return arguments


def unfilled_arguments(spec: Spec, step: Step, arguments: Iterable[str], names: Iterable[str]) -> list[str]:
    given = {*names, *spec.vars_of(step), "files", *(["rows"] if step.group_by else [])}
    return [name for name in dict.fromkeys(arguments) if name not in given]


def _is_alike(first: str, second: str) -> bool:
    """Apart from case and underscores, or as learning_rate is to lr."""

    def forms(name: str) -> set[str]:
        words = name.lower().split("_")
        return {"".join(words), "".join(word[:1] for word in words)} if len(words) > 1 else {words[0]}

    return not forms(first).isdisjoint(forms(second))


def used_outside_calls(step: Step) -> Iterator[str]:
    texts = [*step.inputs, *step.outputs, *step.intermediates, *step.env.values(), *step.chosen.values(), step.on or ""]
    yield from (name for text in texts for name in names_used(text))
    commands = [text for stage in step.stages for text in (stage.shell, stage.on_error) if text]
    yield from re.findall(r"\w+", " ".join(commands))


def _arguments(file: Path, function: str) -> list[str] | None:
    """None if the function takes any name, or if only running its module would tell."""
    try:
        module = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    definitions = [node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == function]
    targets = [target for node in module.body if isinstance(node, ast.Assign) for target in node.targets]
    is_rebound = any(isinstance(target, ast.Name) and target.id == function for target in targets)
    if len(definitions) != 1 or is_rebound or definitions[0].decorator_list or definitions[0].args.kwarg:
        return None
    return [argument.arg for argument in (*definitions[0].args.args, *definitions[0].args.kwonlyargs)]
