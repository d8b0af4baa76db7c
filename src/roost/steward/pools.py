"""What a steward needs of the place where its runners run."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from roost.protocol.messages import Message
from roost.steward.core.model import GONE, Census, Job, Submit


class Refused(Exception):
    """The pool wouldn't take a job, or couldn't answer."""


def last_words(job: str, errors: Path) -> Job:
    """A job that has gone, with what its runner wrote to standard error."""
    text = errors.read_text(errors="replace")[-2000:].strip() if errors.exists() else ""
    if fault := re.search(r"^roost: (\S+): (.*)", text, re.MULTILINE | re.DOTALL):
        return Job(job, GONE, fault[1].lower(), fault[2], fault=True)
    return Job(job, GONE, cause=text)


class Pool(Protocol):
    is_local: bool

    def census(self) -> Census:
        """Raises Refused if it can't be had, which never means that the hosts are gone."""

    def open(self, config: Message, lock: int) -> None:
        """Before the first job. `lock` is the step's: whatever could outlive the steward here should inherit it."""

    def submit(self, submit: Submit) -> list[str]:
        """Returns the jobs' ids. Raises Refused."""

    def jobs(self) -> Sequence[Job]:
        """News of jobs, if there is any. A job that has been removed isn't mentioned again."""

    def remove(self, jobs: Sequence[str]) -> None: ...

    def shrink(self, job: str, slots: int) -> None: ...

    def is_contended(self) -> bool:
        """Whether other steps wait for cores that `shrink` would free."""

    def ring(self, job: str) -> None:
        """Tell a runner that it has mail, if there is a way to."""

    def wait(self, quiet_for: float) -> None:
        """Until there may be mail. There has been none for `quiet_for` seconds."""

    def close(self) -> None:
        """End every job. Runners send what they have finished as they go. Safe to call at any time, or twice."""
