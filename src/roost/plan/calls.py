"""Where a task finds the code that a `call` names."""

import posixpath

from roost.plan.inputs import scratch_path
from roost.spec.model import Stage


def call_in_scratch(stage: Stage) -> str | None:
    if stage.call is None:
        return None
    where, _, function = stage.call.rpartition(":")
    if not where.endswith(".py"):
        return stage.call
    if stage.package:
        return f"{scratch_path(stage.package)}/{posixpath.relpath(where, stage.package)}:{function}"
    return f"{scratch_path(where)}:{function}"
