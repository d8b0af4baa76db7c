"""A step's provenance.json. The state folder has a copy, which tells roost's file from a user's of the same name."""

import json
import os
from typing import Any, NotRequired, TypedDict, cast

from roost.files import read_json, replacing
from roost.spec.provenance_files import PROVENANCE, is_provenance
from roost.store.layout import StepLayout

FORMAT = 1


class Git(TypedDict):
    commit: str
    dirty: bool  # whether tracked files differed from it


class Maker(TypedDict):
    """What ran some tasks. Both are None for tasks that were run before roost kept this."""

    roost: str | None
    git: Git | None


class Batch(Maker):
    tasks: int
    started: str
    finished: str


class Input(TypedDict):
    path: str
    size: NotRequired[int]
    sha256: NotRequired[str]
    sha256_of_pieces: NotRequired[str]  # for a file of several blobs, which is never hashed as a whole
    url: NotRequired[str]
    link: NotRequired[str]


class Provenance(TypedDict):
    format: int
    experiment: str | None  # the file's name
    step: str
    written: str
    roost: str  # the version that wrote this
    definition: dict[str, Any]  # the step's keys
    defaults: dict[str, Any]
    prelude: str | None
    vars: dict[str, Any]
    inputs: list[Input]
    inputs_left_out: int
    software: dict[str, Any] | None
    container: dict[str, Any] | None
    tasks: int
    failed: int
    made_by: list[Batch]


def read_provenance(step: StepLayout) -> Provenance | None:
    stored = read_json(step.provenance)
    return cast(Provenance, stored) if stored and stored["format"] == FORMAT else None


def write_provenance(step: StepLayout, provenance: Provenance) -> None:
    withdraw_provenance(step)
    with replacing(step.provenance, 0o600) as file:
        file.write(json.dumps(provenance, indent=2).encode() + b"\n")
    show_provenance(step)


def show_provenance(step: StepLayout) -> None:
    """Put it beside the tables, unless something has its name."""
    if not os.path.lexists(step.results / PROVENANCE):
        with replacing(step.results / PROVENANCE) as file:
            file.write(step.provenance.read_bytes())


def withdraw_provenance(step: StepLayout) -> None:
    if is_provenance(step.results / PROVENANCE):
        (step.results / PROVENANCE).unlink()
    step.provenance.unlink(missing_ok=True)
