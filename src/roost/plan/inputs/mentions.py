"""The experiment's files that a step's merge or proposer needs, which are found by their being mentioned."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from roost.common.manifest import FILE, SMALL_FILE, Entry
from roost.plan.inputs.freezer import Freezer, scratch_path
from roost.spec.model import Spec, Step


def merge_files(freezer: Freezer) -> list[Entry]:
    merge = freezer.step.merge
    return _named_in(merge.shell, freezer, "merge") if merge else []


def proposer_files(freezer: Freezer, variables: Mapping[str, str]) -> list[Entry]:
    """A Python proposer's own file comes first."""
    spec, rounds = freezer.spec, freezer.step.rounds
    if not (rounds and rounds.call):
        return _named_in(rounds.shell or "", freezer, "rounds") if rounds else []
    file = rounds.call.rpartition(":")[0]
    own = freezer.entries(file, variables, "rounds")
    helpers = spec.snapshot.remember(f"imports {file}", partial(_imported_beside, spec.folder, file))
    return [*own, *(entry for path in helpers for entry in freezer.entries(path, {}, "rounds"))]


def proposer_code(spec: Spec, step: Step, results: Path) -> dict[str, str]:
    """The sources of the modules that a Python proposer may import, as they were when the run started."""
    if not (step.rounds and step.rounds.call) or step.rounds.call.startswith("@"):
        return {}
    path = os.path.normpath(Path(*spec.locate(step.rounds.call.rpartition(":")[0], results)))

    def find() -> dict[str, str]:
        from roost.spec.nearby_code import nearby_code

        text = Path(path).read_text(errors="replace") if os.path.isfile(path) else ""
        settings = [*(value[1:] for value in spec.vars_of(step).values()), *step.env.values()]  # one may name a module
        sources = nearby_code("\n".join([text, *settings]), [os.path.dirname(path), str(spec.folder)])
        return {each: source for each, source in sources.items() if each != path}

    return spec.snapshot.remember(f"proposer code {step.name}", find)


def mentions_roost_cp(spec: Spec, step: Step, inputs: Iterable[Entry]) -> bool:
    """Whether the step's commands, or the small files among its inputs, name roost-cp."""
    if any("roost-cp" in f"{stage.shell} {stage.on_error}" for stage in step.stages):
        return True
    paths = [spec.folder / entry.path for entry in inputs if entry.kind == FILE and entry.size <= SMALL_FILE]
    return any(path.is_file() and b"roost-cp" in path.read_bytes() for path in paths)


def _named_in(command: str, freezer: Freezer, key: str) -> list[Entry]:
    def find() -> list[str]:
        words = dict.fromkeys(re.findall(r"[\w./+-]+", command))
        inside = [word for word in words if scratch_path(word) == os.path.normpath(word)]
        return [word for word in inside if os.path.isfile(freezer.spec.folder / word)]

    words = freezer.spec.snapshot.remember(f"{key} files {freezer.step.name}", find)
    return [entry for word in words for entry in freezer.entries(word, {}, key)]


def _imported_beside(folder: Path, file: str) -> list[str]:
    """The modules next to a Python file that it names in an import, however indirectly."""
    found = [file]
    for path in found:
        text = (folder / path).read_text(errors="replace") if os.path.isfile(folder / path) else ""
        lines = re.findall(r"^\s*(?:import|from)\s.*", text, re.MULTILINE)
        beside = [os.path.join(os.path.dirname(file), f"{name}.py") for name in re.findall(r"\w+", " ".join(lines))]
        found += [each for each in dict.fromkeys(beside) if each not in found and os.path.isfile(folder / each)]
    return found[1:]
