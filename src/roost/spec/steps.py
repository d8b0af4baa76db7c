"""From a step's checked keys to a Step: defaults, stages, and the keys that can't go together."""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from roost.common.values import names_used
from roost.errors import RoostError, suggestion
from roost.spec.calls import package_of
from roost.spec.keys.amounts import LEAST, Chosen
from roost.spec.literals import shown
from roost.spec.model import RESULT_FILES, Stage, Step
from roost.spec.snapshot import Snapshot
from roost.spec.source import Key, Source

_SEEDS = "a step takes its tasks from only one of them"
_PLACED = "each task already has its hosts"
_PROPOSED = "rounds chooses the tasks itself"
_CONFLICTS = {
    ("experiment", "dag"): "a step is one or the other",
    ("best", "merge"): "best drops the files that merge needs",
    ("for_each", "dataset"): _SEEDS,
    ("for_each", "each_host"): _SEEDS,
    ("dataset", "each_host"): _SEEDS,
    ("dataset", "on"): _PLACED,
    ("each_host", "on"): _PLACED,
    ("for_each", "rounds"): _PROPOSED,
    ("dataset", "rounds"): _PROPOSED,
    ("each_host", "rounds"): _PROPOSED,
}
_NEEDS_PARENTS = {
    "join_on": (2, 'there is no join. Name two steps, as for_each = ["A", "B"].'),
    "group_by": (1, 'this groups the rows of one step. Write for_each = "STEP"; a join needs a step of its own.'),
}
_CALL_COLUMNS = "a call's columns are the keys of the dict that it returns. Remove columns."
_WITHOUT_TASKS = {"experiment": ("after", "skip", "vars"), "dag": ("after", "skip")}


class StepBuilder:
    def __init__(
        self, source: Source, folder: Path, snapshot: Snapshot, name: str, own: dict[str, Any], defaults: dict[str, Any]
    ) -> None:
        self._source = source
        self._folder = folder
        self._snapshot = snapshot
        self._name = name
        self._own = own
        self._defaults = defaults

    def build(self, known: Collection[str], turnstiles: Collection[str]) -> Step:
        """The step's `vars` are still as given: texts not expanded, and Python not run."""
        keys = self._merged()
        if not keys.keys() & _WITHOUT_TASKS:
            keys["stages"] = self._stages(keys.pop("run", ()), keys.pop("columns", None), turnstiles)
            if "table" in keys:
                keys["table"], keys["table_options"] = keys["table"]
            keys["chosen"] = {key: each.template for key, each in keys.items() if isinstance(each, Chosen)}
            keys |= {key: LEAST[key] for key in keys["chosen"]}
            keys["axes"] = tuple(keys.pop("sweep", {}).values())
            listed = keys.get("inputs", ())
            keys["stages"] = tuple(self._with_package(stage, listed) for stage in keys["stages"])
            keys["inputs"] = _distinct([*listed, *filter(None, map(_called_input, keys["stages"]))])
            keys["outputs"], keys["optional_outputs"] = self._outputs(keys)
            keys["intermediates"] = _distinct(keys.get("intermediates", ()))
            if keys.get("checkpoint") and any(stage.reuse for stage in keys["stages"]):
                problem = "a call with reuse has no process of its own to stop. Remove reuse, or write checkpoint = []."
                raise self._error("checkpoint", problem)
        keys["reads"] = tuple(dict.fromkeys(self._reads(keys, known)))
        after = list(keys.get("after", ()))
        for name in after:
            if name not in known:
                raise self._no_step(name, self._item("after", name), known)
        if "after" not in self._own:  # as a default, it means every other step
            after = [name for name in after if name != self._name]
        keys["written_after"] = tuple(dict.fromkeys(after))
        for each in keys.get("for_each", ()):
            if each.step not in known:
                raise self._no_step(each.step, "for_each", known)
            after.append(each.step)
        keys["after"] = tuple(dict.fromkeys([*after, *keys["reads"]]))
        return Step(self._name, **keys)

    def _error(self, key: Key, problem: str) -> RoostError:
        return self._source.step_error(self._name, key, problem)

    def _item(self, key: str, text: str) -> Key:
        return self._source.item(self._name, key, text)

    def _merged(self) -> dict[str, Any]:
        own, defaults = self._own, self._defaults
        keys = defaults | own
        if "env" in own:
            keys["env"] = defaults.get("env", {}) | own["env"]
        if "condor" in own:
            from roost.spec.keys.condor import merged_commands

            keys["condor"] = merged_commands(defaults.get("condor", {}), own["condor"])
        for (first, second), reason in _CONFLICTS.items():
            if keys.get(first) and keys.get(second):
                if (first in own) == (second in own):
                    raise self._error(second, f"this can't go with {first}: {reason}. Remove one.")
                del keys[second if first in own else first]  # the step's own key wins
        for kind, allowed in _WITHOUT_TASKS.items():
            if kind in own:
                for key in own:
                    if key not in (kind, *allowed):
                        raise self._error(key, f"a step with {kind} takes only {', '.join(allowed)}. Remove this key.")
                return {key: value for key, value in keys.items() if key in (kind, *allowed)}
        if "vars" not in own:  # as a default, they are for nested experiments
            keys.pop("vars", None)
        if "dataset" not in keys:
            if "files_per_task" in own:
                raise self._error("files_per_task", "there is no dataset to take files from. Add dataset.")
            keys.pop("files_per_task", None)
        for key, (parents, problem) in _NEEDS_PARENTS.items():
            if len(keys.get("for_each", ())) != parents:
                if key in own:
                    raise self._error(key, problem)
                keys.pop(key, None)
        return keys

    def _stages(self, run: Iterable[dict[str, Any]], columns: Any, turnstiles: Collection[str]) -> tuple[Stage, ...]:
        stages = [Stage(**{"name": str(number), **given}) for number, given in enumerate(run, 1)]
        if not stages:
            raise self._error((), 'the step has nothing to run. Add run = "...", straight under its heading.')
        names: set[str] = set()
        for index, stage in enumerate(stages):
            if fault := _stage_fault(stage, names, turnstiles):
                raise self._error(self._source.stage(self._name, index, fault[0]), fault[1])
            names.add(stage.name)
        if columns:
            last = max((index for index, stage in enumerate(stages) if not stage.always), default=None)
            if last is not None and not stages[last].call and not stages[last].columns:
                stages[last] = stages[last]._replace(columns=columns)
            elif "columns" in self._own:
                if last is None:
                    raise self._error("columns", "every stage is `always`. Move columns into one of them.")
                if stages[last].call:
                    raise self._error("columns", _CALL_COLUMNS)
                raise self._error("columns", f"stage {stages[last].name} has columns of its own. Remove one list.")
        return tuple(stages)

    def _with_package(self, stage: Stage, inputs: Sequence[str]) -> Stage:
        if not stage.call:
            return stage
        find = partial(package_of, stage.call, self._folder, inputs)
        return stage._replace(package=self._snapshot.remember(f"call {self._name} {stage.call}", find))

    def _outputs(self, keys: dict[str, Any]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """All of them, and those that are optional."""
        outputs = list(keys.get("outputs", ()))
        has_parameters = any(keys.get(key) for key in ("axes", "table", "for_each", "dataset", "each_host", "rounds"))
        if merge := keys.get("merge"):
            if not has_parameters:
                raise self._error("merge", "the step has one task, so nothing to merge. Add a sweep, or use outputs.")
            if set(merge.file) & set("*?[$"):
                raise self._error("merge.file", "this must be the same file in every task. Remove globs and $names.")
            if merge.file.partition("/")[0] in RESULT_FILES:
                raise self._error("merge.file", f"roost writes {merge.file} itself. Choose another name.")
            outputs.append(merge.file)
        every = _distinct([*outputs, *keys.get("optional_outputs", ())])
        for output in every:
            if not has_parameters and output.partition("/")[0] in RESULT_FILES:
                problem = f"roost writes its own {output} in the same folder. Choose another name."
                raise self._error(self._item("outputs" if output in outputs else "optional_outputs", output), problem)
        required = set(outputs)
        return every, tuple(output for output in every if output not in required)

    def _reads(self, keys: dict[str, Any], known: Collection[str]) -> Iterator[str]:
        paths: list[tuple[Key, str]] = [(key, keys[key]) for key in ("table", "experiment", "dag") if key in keys]
        paths += [(("sweep", axis.key), axis.glob) for axis in keys.get("axes", ()) if axis.glob]
        for index, stage in enumerate(keys.get("stages", ())):
            if stage.call:
                paths.append((self._source.stage(self._name, index, "call"), stage.call))
        if "rounds" in keys and keys["rounds"].call:
            paths.append(("rounds.call", keys["rounds"].call))
        paths += [("inputs", path) for path in keys.get("inputs", ())]
        for key, path in paths:
            if not path.startswith("@"):
                continue
            step, *rest = path[1:].split("/")
            is_inside = not (names_used(step) or ".." in rest)
            if is_inside and step in known:
                yield step
                continue
            place = self._item("inputs", path) if key == "inputs" else key
            if is_inside:
                raise self._no_step(step, place, known)
            raise self._error(place, f'{shown(path)} is not inside one named step. Write it like "@STEP/file".')

    def _no_step(self, name: str, key: Key, known: Collection[str]) -> RoostError:
        return self._error(key, f"there is no step {shown(name)}. {suggestion(name, set(known) - {self._name})}")


def _called_input(stage: Stage) -> str:
    where = (stage.call or "").rpartition(":")[0]
    return stage.package or (where if where.endswith(".py") else "")


def _stage_fault(stage: Stage, earlier: set[str], turnstiles: Collection[str]) -> tuple[str, str] | None:
    """The key at fault and the problem."""
    if stage.call and stage.columns:
        return "columns", _CALL_COLUMNS
    if stage.reuse and not stage.call:
        return "reuse", "only a call has a module to reuse. Remove it."
    if stage.recover and not stage.on_error:
        return "recover", "there is no handler to recover with. Add on_error."
    if stage.name in earlier:
        return "name", f"two stages are named {shown(stage.name)}. Rename one."
    if stage.turnstile and stage.turnstile not in turnstiles:
        hint = f" {suggestion(stage.turnstile, turnstiles)}" if turnstiles else ""
        return "turnstile", f"there is no such turnstile. Add {stage.turnstile} = 4 under [turnstiles].{hint}"
    return None


def _distinct(paths: list[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for path in paths:
        first.setdefault(posixpath.normpath(path), path)
    return tuple(first.values())
