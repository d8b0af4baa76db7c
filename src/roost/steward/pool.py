"""What the steward needs of a place where runners run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from roost.scheduler.actions import Submit
from roost.scheduler.model import JobNews, PoolSnapshot, Profile

BRIEFLY = 3.0  # seconds to wait for a list of hosts that can be done without


class Refused(Exception):
    """The pool wouldn't take a job, or couldn't answer."""


class RefusedForGood(Refused):
    """The job is against the pool's rules, so waiting won't help."""


class JobSettings(NamedTuple):
    """What a profile's kind stands for."""

    condor: Mapping[str, str]
    folder: Path  # where relative paths among them start


class Pool(Protocol):
    """The first four methods may be slow, unless the pool `is_local`. Any but `snapshot` is called one at a time."""

    is_local: bool

    def snapshot(self, profile: Profile, settings: JobSettings, timeout: float = 60) -> PoolSnapshot:
        """Raises Refused, which never means that the hosts are gone."""

    def submit(self, submit: Submit, settings: JobSettings) -> list[str]:
        """Returns the jobs' ids. Raises Refused."""

    def jobs(self) -> Sequence[JobNews]:
        """The run's jobs, an earlier steward's included, and once each those that have gone. May be empty."""

    def remove(self, jobs: Sequence[str]) -> None: ...

    def owns(self, job: str) -> bool: ...

    def has_news(self) -> bool:
        """Whether `jobs` is worth calling."""

    def notify(self, job: str) -> None:
        """Tell a runner that it has mail, if there is a way to."""

    def descriptors(self) -> list[int]:
        """Any that turn readable when there is mail or news."""

    def close(self) -> None:
        """End every job. Runners send what they have finished as they go. Safe to call at any time, or twice."""


class DagOutcome(NamedTuple):
    succeeded: bool
    cause: str = ""


class DagRunner(Protocol):
    """Runs the DAGMan files of `dag` steps. Its methods may be slow, and raise Refused."""

    def find(self, step: str) -> str | None:
        """The job that an earlier steward started for the step, if it is still queued."""

    def start(self, step: str, file: Path, resume: bool) -> str:
        """Returns its job. Without `resume`, rescue files are set aside."""

    def outcome(self, job: str, file: Path) -> DagOutcome | None:
        """None until it has ended."""
