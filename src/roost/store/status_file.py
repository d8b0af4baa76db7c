"""What a step's status.json holds. Stewards write it, and it is all that `roost status` reads of the step."""

from collections.abc import Sequence
from typing import Any, TypedDict

from roost.files import read_json
from roost.store.layout import StepLayout


class FailureExample(TypedDict):
    task: str
    host: str
    cause: str
    stderr: list[str]  # its last lines


class FailureGroup(TypedDict):
    """Tasks that failed in the same way."""

    kind: str
    cause: str
    count: int
    hosts: list[str]
    examples: list[FailureExample]


class StepFacts(TypedDict, total=False):
    """Every file has the first five. `view.summary.StepStatus` describes those that it shows under the same name."""

    run: str | None
    session: str
    state: str
    started: float
    updated: float

    total: int
    done: int
    failed: int
    running: int
    pending: int
    reused: int
    evictions: int
    rate: float | None
    round: int
    rounds: str | None
    rows: str  # SOME_ROWS or ALL_ROWS, once its journal is in line with the run

    waits: list[str]
    awaits: Sequence[str]  # the steps whose rows may bring it more tasks
    overdue_since: int | None  # when a task began that is taking far longer than the finished ones did
    failures: list[FailureGroup]
    error: str | None
    bad_file: bool
    note: str | None

    hosts: dict[str, int]
    avoided: dict[str, str]
    needed: dict[str, bool]  # for each host that is being drained
    waves: bool  # whether any of its tasks ran in one
    traffic: dict[str, int]
    traffic_by_runner: dict[str, dict[str, int]]

    dag: Sequence[Any]  # a `dag` step's last `Try`
    success: str  # differs for each time that its DAG has succeeded
    digest: str  # of its DAG's file, in format 1


def read_facts(step: StepLayout) -> StepFacts:
    """Empty if no steward has reached the step."""
    facts: StepFacts = read_json(step.status) or StepFacts()
    return facts
