"""What a plan knows of its step's `software` and `container`. A step with neither imports nothing for them."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from roost.common.manifest import entries_from
from roost.spec.model import Spec, Step
from roost.store.blobs import Store

if TYPE_CHECKING:
    from roost.plan.inputs.software import Frozen

_READ = "software "  # how their keys in a snapshot start


class StepSoftware:
    def __init__(self, spec: Spec, step: Step, store: Store, is_local: bool) -> None:
        self.environment: Frozen | None = None
        self.image: Frozen | None = None
        if step.software or step.container:
            from roost.plan.inputs.software import freeze_environment, freeze_image

            if step.container:
                freeze = partial(freeze_image, spec, step, store, is_local)
                self.image = spec.snapshot.remember(f"container {step.name}", freeze)
            if step.software:
                freeze = partial(freeze_environment, spec, step, store, is_local)
                self.environment = spec.snapshot.remember(_READ + step.name, freeze)
            store.flush()
        parts = {key: part for key, part in (("software", self.environment), ("container", self.image)) if part}
        self.definition = {key: part["shipped"]["digest"] for key, part in parts.items()}  # for its signatures
        self.description = {key: part["description"] for key, part in parts.items()}  # for people
        self.files = [entry for part in parts.values() for entry in entries_from(part["shipped"]["files"])]
        self.frozen = [*self.files, *(entry for part in parts.values() for entry in entries_from(part["unshipped"]))]
        self.unpacked_size = sum(part["size"] for part in parts.values())


def runner_python(spec: Spec) -> str:
    """The archive of a Python from any environment that has been frozen, or nothing."""
    frozen = (read for key, read in list(spec.snapshot.reads.items()) if key.startswith(_READ))
    return next((each["python"] for each in frozen if each["python"]), "")
