"""Calling HTCondor's command-line tools, which unlike its Python bindings always match the pool."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from roost.errors import RoostError

Ad = dict[str, Any]
IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = 1, 2, 3, 4, 5, 7
# Whether a submission prompts the schedd to look for jobs to start.
PROMPT = "_CONDOR_SUBMIT_SEND_RESCHEDULE"


class CondorError(RoostError):
    pass


class NoCondor(CondorError):
    def __init__(self, tool: str) -> None:
        super().__init__(f"{tool} is not on PATH. Work on an HTCondor access point, or use `roost run`.")


def require() -> None:
    if not shutil.which("condor_submit_dag"):
        raise NoCondor("condor_submit_dag")


def call(*words: str, cwd: Path | None = None, text: str = "", timeout: float = 120, prompts: bool = True) -> str:
    environment = None if prompts else {**os.environ, PROMPT: "false"}
    try:
        done = subprocess.run(
            words,
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=cwd,
            env=environment,
            timeout=timeout,
            check=False,
        )
    except FileNotFoundError:
        raise NoCondor(words[0]) from None
    except subprocess.TimeoutExpired:
        raise CondorError(f"{words[0]} gave no answer in {timeout:g} s.") from None
    if done.returncode:
        raise CondorError(f"{words[0]} failed: {' '.join((done.stderr.strip() or done.stdout).split())[:1000]}")
    return done.stdout


def version() -> tuple[int, ...]:
    return tuple(map(int, call("condor_version").split()[1].split(".")))


def ads(tool: str, attributes: Sequence[str], *options: str, timeout: float = 25) -> list[Ad]:
    answer = call(tool, *options, "-json", "-attributes", ",".join(attributes), timeout=timeout)
    try:
        return list(json.loads(answer.strip() or "[]", strict=False))
    except ValueError:
        raise CondorError(f"{tool} gave an answer that isn't JSON: {answer[:200]!r}") from None


def queued(constraint: str, *attributes: str, timeout: float = 25) -> list[Ad]:
    return ads(
        "condor_q", ["ClusterId", "ProcId", "JobStatus", *attributes], "-constraint", constraint, timeout=timeout
    )


def submitted_cluster(answer: str) -> str | None:
    """From what condor_submit_dag prints."""
    found = re.search(r"submitted to cluster (\d+)", answer)
    return found[1] if found else None


def job_id(ad: Ad) -> str:
    return f"{ad['ClusterId']}.{ad['ProcId']}"


def literal(text: str) -> str:
    return json.dumps(text)


def clear_queue(constraint: str, patience: float) -> None:
    """Remove jobs and wait until they have gone. One on a dead host would linger, so it is forced out."""
    started, pause = time.monotonic(), 0.03
    jobs: list[Ad] | None = None
    while jobs is None or jobs:
        overdue = time.monotonic() > started + patience
        with suppress(CondorError):  # it fails if nothing matches
            if jobs is None or any(job["JobStatus"] != REMOVED for job in jobs):
                call("condor_rm", "-constraint", constraint)
            if overdue:
                call("condor_rm", "-forcex", "-constraint", f"({constraint}) && JobStatus == {REMOVED}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
        jobs = queued(constraint)
        if jobs and time.monotonic() > started + patience + 30:
            raise CondorError(f"These jobs won't leave the queue: {' '.join(map(job_id, jobs[:10]))}")
