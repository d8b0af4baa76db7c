"""All that can change the result of every task of a step."""

import hashlib
import os

from roost.spec.model import Spec, Step
from roost.store.signatures import digest_of

SECRETS_READ = "pass_env "  # how their keys in a snapshot start
_IMAGE_COMMANDS = ("container_image", "docker_image", "+SingularityImage", "+ApptainerImage")


def secrets_of(spec: Spec, step: Step) -> dict[str, str]:
    def read() -> dict[str, str]:
        for key, names in (("pass_env", step.pass_env), ("secrets", step.secrets)):
            for name in names:
                if name not in os.environ:
                    raise spec.error(step, key, f"${name} is not set here. Export it, or take it off the list.")
        return {name: os.environ[name] for name in (*step.pass_env, *step.secrets)}

    return spec.snapshot.remember(SECRETS_READ + step.name, read)


def definition_of(spec: Spec, step: Step) -> dict[str, str]:
    """A digest of each part but the inputs, under the name by which `roost check` reports its change."""
    parts: dict[str, object] = {
        "run": [[s.shell, s.call, s.ok_exit, s.on_error, s.recover, s.always] for s in step.stages],
        "columns": [stage.columns for stage in step.stages],
        "vars": dict(spec.vars_of(step)),
        "outputs": sorted(step.outputs),
        "env": dict(step.env),
        "pass_env": {name: text for name, text in secrets_of(spec, step).items() if name in step.pass_env},
        "setup": step.setup,
        "interpreter": step.interpreter,
        "the container image": [_image(spec, step.condor.get(command)) for command in _IMAGE_COMMANDS],
    }
    if step.optional_outputs:  # a later key is a part only when it is set, so that an upgrade reruns nothing
        parts["optional_outputs"] = sorted(step.optional_outputs)
    if step.intermediates:
        parts["intermediates"] = sorted(step.intermediates)
    return {name: digest_of(part) for name, part in parts.items()}


def limits_of(step: Step) -> str:
    """A digest of the resources. No signature has them, but a stage may fail, and recover, for lack of one."""
    return digest_of(step.timeout, step.memory, step.disk, step.cpus, step.gpus, *sorted(step.chosen.items()))


def _image(spec: Spec, name: str | None) -> str | None:
    """An image that is a file here is known by its contents, as it may be rebuilt under the same name."""

    def read() -> str | None:
        path = spec.folder / (name or "").strip('"')
        if not os.path.isfile(path):
            return name
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return name and spec.snapshot.remember(f"image {name}", read)
