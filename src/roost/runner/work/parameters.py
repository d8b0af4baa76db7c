"""How a task's parameters reach its stages: as variables for a shell, and as arguments for a call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from roost.common.failure import EXIT, Failure
from roost.common.values import expand, objects_in, record_of, texts_in, values_in
from roost.runner.work.task import Task


class Parameters:
    """`templates` are the entries of `env` that only a task can fill in."""

    def __init__(self, step_vars: str, templates: Mapping[str, str], environment: Mapping[str, str]) -> None:
        self._vars = objects_in(step_vars)
        self._list_vars = record_of({name: each for name, each in values_in(step_vars).items() if each[0] == "j"})
        self._templates = templates
        self._environment = environment

    def variables(self, task: Task) -> dict[str, str]:
        """What this task adds to a shell's environment."""
        # An inherited column may have a name that only Python can use.
        variables = {
            name: text for name, text in texts_in(task.point).items() if name.isidentifier() and name.isascii()
        }
        if task.details:
            variables.update(task.details.get("variables", ()))
            variables["ROOST_ATTEMPT"] = str(task.details.get("try", 1))
        if self._templates:
            known = {**self._environment, **variables}
            for name, template in self._templates.items():
                try:
                    variables[name] = expand(template, known)
                except KeyError as unset:
                    raise Failure(EXIT, f"env.{name} uses ${unset.args[0]}, which is not set") from None
        return variables

    def whole_environment(self, task: Task) -> dict[str, str]:
        return {**self._environment, **self.variables(task)}

    def own_env(self, task: Task) -> dict[str, str]:
        """The entries of `env` that vary from task to task."""
        if not self._templates:
            return {}
        variables = self.variables(task)
        return {name: variables[name] for name in self._templates}

    def arguments(self, task: Task) -> dict[str, Any]:
        arguments = {**self._vars, **objects_in(task.point)} if self._vars else objects_in(task.point)
        if self._list_vars:  # afresh, as the last call may have changed them
            arguments.update(objects_in(self._list_vars))
        if task.details:
            arguments.update(task.details.get("variables", ()))
            if "arguments" in task.details:
                arguments["files"] = task.details["arguments"]
            if "rows" in task.details:
                arguments["rows"] = [objects_in(row) for row in task.details["rows"]]
        return arguments
