"""How roost-cp tells its worker that the task has had an effect outside its folder."""

from __future__ import annotations

from collections.abc import Mapping

from roost.runner.ipc.tickets import FOLDER_VARIABLE


def copied_mark(environment: Mapping[str, str]) -> str:
    """A file beside the slot's tickets. The tilde keeps it from being taken for one."""
    return f"{environment[FOLDER_VARIABLE]}.copied~"
