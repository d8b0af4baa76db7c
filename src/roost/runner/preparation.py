"""What happens between the opening of a step and its first task: its software, its container, its `setup`."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator

from roost.runner.host.workspace import Workspace, install_roost_cp
from roost.runner.ipc.commands import Install, RunSetup, SaveEnvironment
from roost.runner.serving.served_step import ServedStep
from roost.runner.setup import variables_after_setup

_FETCHED = "fetched"


def preparation(step: ServedStep, main: Workspace) -> Iterator[Install | SaveEnvironment | RunSetup]:
    """Each command is for a new process, which must succeed before the next is asked for."""
    config, script = step.config, step.config["setup"] or ""
    if config["software"] or config["container"]:
        from roost.runner.software.preparing import activation

        prefix = yield from _install(step, is_image=False)
        if image := (yield from _install(step, is_image=True)):
            _make_container(step, image, [main.folder, prefix])
            yield SaveEnvironment(step.folder)
            step.environment.start_from({**variables_after_setup(step.folder), "HOME": step.workspace.home})
        script = activation(prefix) + script if prefix else script
    if script:
        secrets = list(config["secrets"].values())
        yield RunSetup(step.folder, script, step.environment.variables, secrets, step.inputs.folder, config["inputs"])
        step.environment.inherit(variables_after_setup(step.folder))


def mark_fetched(step: ServedStep) -> None:
    """Lets the process that unpacks its software end."""
    os.mkdir(f"{step.folder}/{_FETCHED}")


def _install(step: ServedStep, is_image: bool) -> Generator[Install, None, str]:
    """Returns its path on this host, or nothing if the step has none."""
    from roost.runner.software.preparing import IMAGE, plan_install

    shipped = step.config["container"] if is_image else step.config["software"]
    if not shipped or shipped["path"]:
        return shipped["path"] if shipped else ""
    command = plan_install(shipped, is_image, step.config, step.workspace, step.inputs.folder)
    command = command if is_image else command._replace(fetched=f"{step.folder}/{_FETCHED}")
    yield command
    return f"{command.path}/{IMAGE}" if is_image else command.path


def _make_container(step: ServedStep, image: str, folders: list[str]) -> None:
    from roost.runner.software.container import Container

    folders = [*folders, step.workspace.folder, step.inputs.folder, *step.config["data_folders"]]
    if step.workspace.kept_folder:
        os.makedirs(step.workspace.kept_folder, exist_ok=True)
        folders = [*folders, os.path.dirname(os.path.dirname(step.workspace.folder))]  # a rename needs one mount
        folders.remove(step.workspace.folder)
    environment = step.environment
    environment.container = Container(image, folders, environment.variables, step.config["uses_gpus"])
    environment.programs = f"{step.workspace.programs}/inside"
    install_roost_cp(environment.programs, environment.container.python, "/bin/bash")


def why_it_died(step: ServedStep) -> bytes:
    """For a process that ended without an answer."""
    if not step.environment.container:
        return b"setup was killed"
    with open(step.container_log, "rb") as log:
        return b"its container can't start: " + (log.read()[-1000:].strip() or b"it was killed")
