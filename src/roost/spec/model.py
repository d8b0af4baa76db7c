"""An experiment file once it has been checked. Values and points are as `roost.common.values` spells them."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeVar, cast

from roost.common.values import python_of
from roost.errors import RoostError
from roost.spec.axes import Axis
from roost.spec.prelude import Prelude
from roost.spec.snapshot import Snapshot
from roost.spec.source import Key, Source
from roost.spec.tables.options import TableOptions

T = TypeVar("T")

RESULT_FILES = ("results.csv", "results.partial.csv", "best.csv", "missing.csv")
_EMPTY: Mapping[str, str] = MappingProxyType({})


class Stage(NamedTuple):
    name: str  # as given, or "1", "2"...
    shell: str | None = None
    call: str | None = None  # "FILE:FUNCTION" or "MODULE:FUNCTION", as typed
    columns: tuple[str, ...] | dict[str, str] | Literal["json"] | None = None  # a dict holds regular expressions
    ok_exit: tuple[int, ...] | Literal["any"] = (0,)
    on_error: str | None = None
    recover: bool = False
    always: bool = False
    turnstile: str | None = None
    reuse: bool = False  # a call's module stays imported from task to task
    package: str = ""  # the input that holds a call's module, unless that is a lone file or is installed


class Best(NamedTuple):
    column: str
    highest: bool
    keep: int


class Merge(NamedTuple):
    file: str  # also in the step's outputs
    shell: str
    associative: bool


class Rounds(NamedTuple):
    call: str | None
    shell: str | None
    max: int


class Checkpoint(NamedTuple):
    files: tuple[str, ...]
    every: float | None = None
    exit_code: int | None = None


class Software(NamedTuple):
    conda: tuple[str, ...] | str = ()  # packages, or the path of a file that lists them
    pip: tuple[str, ...] | str = ()
    channels: tuple[str, ...] = ()
    glibc: str = "2.17"  # of the oldest host
    cuda: str = ""  # that the hosts' drivers support


class ForEach(NamedTuple):
    step: str
    winners_only: bool


class Allowance(NamedTuple):
    """How many failed tasks still let a step succeed."""

    tasks: int = 0
    percent: float = 0.0

    def of(self, total: int) -> int:
        return self.tasks + int(total * self.percent / 100 + 1e-9)


class Step(NamedTuple):
    name: str
    after: tuple[str, ...] = ()  # every step it waits for: `after`, `for_each` and @STEP paths
    written_after: tuple[str, ...] = ()  # the steps in its `after` key
    reads: tuple[str, ...] = ()  # the steps that its @STEP paths name
    skip: bool = False
    # Which tasks it has
    axes: tuple[Axis, ...] = ()
    table: str | None = None  # a path, unless the options hold rows from Python
    table_options: TableOptions = TableOptions()
    for_each: tuple[ForEach, ...] = ()  # two for a join
    join_on: tuple[str, ...] = ()
    group_by: tuple[str, ...] = ()
    only_if: str | None = None
    key: tuple[str, ...] = ()  # the parameters that name a task's folder, if not all
    dataset: str | None = None
    files_per_task: int | None = None
    each_host: bool = False
    rounds: Rounds | None = None
    # A step without tasks
    experiment: str | None = None
    vars: Mapping[str, str] = _EMPTY  # values for the nested experiment's vars; on a step with tasks, its own
    dag: str | None = None
    # What a task does
    stages: tuple[Stage, ...] = ()
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    optional_outputs: tuple[str, ...] = ()  # those of `outputs` that a task needn't leave
    intermediates: tuple[str, ...] = ()
    env: Mapping[str, str] = _EMPTY
    pass_env: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()  # like pass_env, but no part of a signature
    checkpoint: Checkpoint | None = None  # no part of a signature either
    setup: str | None = None
    interpreter: str | None = None
    software: Software | None = None
    container: str | None = None
    # What becomes of the results
    best: Best | None = None
    merge: Merge | None = None
    publish: str | None = None
    allow_failures: Allowance = Allowance()
    # Where and how it runs; sizes are bytes and times are seconds
    on: str | None = None
    cpus: int = 1
    gpus: int = 0
    memory: int | None = None
    disk: int | None = None
    timeout: float | None = None
    chosen: Mapping[str, str] = _EMPTY  # templates for any of those five that points choose; the field has its least
    retries: int = 0
    condor: Mapping[str, str] = _EMPTY  # lower-case commands, and +Attributes
    keep_scratch: Literal["never", "failed", "always"] = "never"
    scratch_dir: str | None = None
    cache_dir: str | None = None
    cache_size: int | None = None
    max_runners: int | None = None
    tasks_per_runner: int | None = None
    host_wait: float = 300.0

    @property
    def parents(self) -> list[str]:
        """The steps in its `for_each`."""
        return [each.step for each in self.for_each]

    @property
    def makes_files(self) -> bool:
        """Whether its rows may bring files to the steps that take them."""
        return bool(self.intermediates or self.outputs)

    @property
    def uses_gpus(self) -> bool:
        return bool(self.gpus) or "gpus" in self.chosen

    @property
    def sources(self) -> set[str]:
        """The steps whose results go into its tasks."""
        return {*self.reads, *self.parents}


class Uses:
    """What any of a file's steps uses, gathered once so that no step has to look through all the others."""

    def __init__(self, steps: Collection[Step]) -> None:
        self.awaited = {name for step in steps for name in step.written_after}
        self.sources = {name for step in steps for name in step.sources}
        self.software = any(step.software for step in steps)
        self._tables = Counter(map(_table_of, steps))
        self._readings: dict[object, Any] = {}

    def of_table(self, step: Step, purpose: object, read: Callable[[], T]) -> T:
        """What `read` gives. It is kept if other steps read the same file in the same way."""
        table = _table_of(step)
        if table is None or self._tables[table] == 1:
            return read()
        if (table, purpose) not in self._readings:
            self._readings[table, purpose] = read()
        return cast(T, self._readings[table, purpose])


def _table_of(step: Step) -> tuple[str, str] | None:
    """None unless it is a file that stays the same for the whole run."""
    if not step.table or step.table.startswith("@") or step.table_options.records is not None:
        return None
    return step.table, repr(step.table_options)


class Spec(NamedTuple):
    source: Source
    folder: Path  # absolute; what paths are relative to
    snapshot: Snapshot
    steps: Mapping[str, Step]  # each after those it waits for, and otherwise in the file's order
    vars: Mapping[str, str]  # values, with overrides applied
    turnstiles: Mapping[str, int]
    python: Prelude
    uses: Uses
    prelude: str | None = None
    catalog: Path | None = None

    @property
    def lock(self) -> Path:
        """The file that pins the steps' `software`."""
        return self.folder / f"{self.source.path.stem if self.source.path else 'experiment'}.lock"

    def error(self, step: Step, key: Key, problem: str) -> RoostError:
        """An error that names the file, the line and the key, which may be dotted or come from [defaults]."""
        return self.source.step_error(step.name, key, problem)

    def locate(self, path: str, results: Path) -> tuple[Path, str]:
        """The folder that a path or glob is relative to, and the rest of it."""
        if path.startswith("@"):
            return results, path[1:]
        return self.folder, os.path.expanduser(path) if path.startswith("~/") else path

    def vars_of(self, step: Step) -> dict[str, str]:
        """The values that a step's tasks see."""
        return {**self.vars, **step.vars}

    def python_names(self, step: Step) -> dict[str, Any]:
        """What a Python expression sees: the prelude's names, and the vars. Runs the prelude if it hasn't run."""
        return self.python.names() | {name: python_of(value) for name, value in self.vars_of(step).items()}
