"""What a runner is told of its run, and of each step that it serves."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Optional, TypedDict, Union

# How messages travel: through a folder that both ends see, through Chirp, or with the job's own files.
LOCAL, CHIRP, WAVE = "local", "chirp", "wave"
NO_CHIRP = "Chirp is not available"
COPY_TURNSTILE = "roost-cp"  # which every run has

Manifest = Sequence[Sequence[Any]]  # entries as they travel; `entries_from` reads them


class Timing(NamedTuple):
    """In seconds."""

    heartbeat: float = 8.0
    runner_silence: float = 45.0  # after which the steward takes a runner for lost
    steward_silence: float = 600.0  # after which a runner leaves
    lifetime: float = 3600.0  # after which a runner starts no more tasks
    lease: float = 30.0  # how long a turnstile's grant holds without renewal
    saving: float = 60.0  # that local tasks have to exit after SIGTERM; on a pool the site decides


class RunnerConfig(NamedTuple):
    session: str
    experiment: str  # tells its kept folders from other experiments' on a host
    timing: Timing
    pem: Optional[str]  # the key by which runners know each other; without one they don't relay
    home: str = ""  # the submit side's folder for held files


class StageConfig(TypedDict):
    name: str
    shell: Optional[str]
    call: Optional[str]
    columns: Union[Sequence[str], str, None]
    ok_exit: Union[Sequence[int], str]
    on_error: Optional[str]
    recover: bool
    always: bool
    turnstile: Optional[str]
    reuse: bool


class CheckpointConfig(TypedDict):
    files: Sequence[str]
    every: Optional[float]
    exit_code: Optional[int]


class Shipped(TypedDict):
    """An environment or a container image."""

    digest: str
    path: str  # where the host has it already; if this is empty, it is made from the files
    files: Manifest


class StepConfig(TypedDict):
    step: str  # OUTER/INNER within a nested experiment
    stages: list[StageConfig]
    has_calls: bool
    parameters: list[str]
    reserved: list[str]  # names that no column may have
    vars: str  # a record of values
    env: dict[str, str]
    secrets: dict[str, str]
    setup: Optional[str]
    interpreter: Optional[str]
    software: Optional[Shipped]
    container: Optional[Shipped]
    data_folders: Sequence[str]  # where hosts keep its dataset, for a container to mount
    inputs: Manifest  # those that all its tasks share
    has_inputs: bool
    relays: bool  # whether its inputs are large enough to fetch from peers
    upstream: Sequence[str]  # the steps whose rows stream to it, which give way to it
    blobs: str  # their folder on the submit side
    staging: str  # where the steward gathers its outputs, if its runners are on the submit side
    outputs: Sequence[str]
    optional_outputs: Sequence[str]  # those of them that a task needn't leave
    intermediates: Sequence[str]
    holds_outputs: bool  # whether later steps may read its outputs where they were made
    best: Optional[tuple[str, bool, int]]  # the column, whether the highest wins, and how many do
    keep_scratch: str
    scratch_dir: Optional[str]
    cache_dir: Optional[str]
    cache_size: int
    cpus: int
    gpus: int
    uses_gpus: bool  # its tasks may choose some, even if `gpus` is 0
    memory: Optional[int]
    timeout: Optional[float]
    checkpoint: Optional[CheckpointConfig]
