"""Calling HTCondor's command-line tools, which unlike its Python bindings always match the pool."""

import errno
import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from roost.errors import RoostError

Ad = dict[str, Any]
IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = 1, 2, 3, 4, 5, 7
# Whether a submission prompts the schedd to look for jobs to start.
PROMPT = "_CONDOR_SUBMIT_SEND_RESCHEDULE"
_OLDEST = (10, 4)  # whose condor_submit_dag has -insert_env
# Of paths in a DAG or a submit file, where no quoting works in every version.
is_plain = re.compile(r"[A-Za-z0-9_@./+=-]+").fullmatch


class CondorError(RoostError):
    pass


class NoCondor(CondorError):
    def __init__(self, tool: str) -> None:
        super().__init__(f"{tool} is not on PATH. Work on an HTCondor access point, or use `roost run`.")


def require() -> None:
    if not shutil.which("condor_submit_dag"):
        raise NoCondor("condor_submit_dag")
    if (found := version()) and found < _OLDEST:
        raise CondorError(f"This is HTCondor {dotted(found)}, and roost needs {dotted(_OLDEST)} or newer.")


def call(
    *words: str, cwd: Path | None = None, text: str = "", timeout: float = 120, prompts: bool = True, schedd: str = ""
) -> str:
    """A `schedd` is named by a setting, since `-name` would ask the collector even for the one on this host."""
    settings = {PROMPT: "" if prompts else "false", "_CONDOR_SCHEDD_HOST": schedd}
    environment = os.environ | {name: value for name, value in settings.items() if value}
    run = partial(
        subprocess.run,
        input=text,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=cwd,
        env=environment,
        timeout=timeout,
    )
    # Left to search PATH itself, subprocess would pass over a site's wrapper that has no #! line.
    if not (program := shutil.which(words[0])):
        raise NoCondor(words[0])
    command = [os.path.abspath(program), *words[1:]]
    try:
        try:
            done = run(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            done = run(["bash", *command])
    except FileNotFoundError:
        raise NoCondor(words[0]) from None
    except subprocess.TimeoutExpired:
        raise CondorError(f"{words[0]} gave no answer in {timeout:g} s.") from None
    if done.returncode:
        raise CondorError(f"{words[0]} failed: {' '.join((done.stderr.strip() or done.stdout).split())[:1000]}")
    return str(done.stdout)


@cache
def version() -> tuple[int, ...]:
    """Empty if the tool doesn't say."""
    found = re.search(r"CondorVersion: (\d+)\.(\d+)\.(\d+)", call("condor_version"))
    return tuple(map(int, found.groups())) if found else ()


def dotted(numbers: Sequence[int]) -> str:
    return ".".join(map(str, numbers))


def schedd_setting(name: str, schedd: str = "") -> str:
    """Empty if it isn't set, or the schedd won't say. A login node's own configuration needn't have it."""
    with suppress(CondorError):
        value = call("condor_config_val", "-schedd", name, timeout=3, schedd=schedd).strip().rpartition("\n")[2]
        return "" if value.startswith("Not defined") else value
    return ""


def ads(tool: str, attributes: Sequence[str], *options: str, timeout: float = 25, schedd: str = "") -> list[Ad]:
    """A site's wrapper may print remarks of its own, and a list for each of its schedds."""
    answer = call(tool, *options, "-json", "-attributes", ",".join(attributes), timeout=timeout, schedd=schedd)
    decoder, found = json.JSONDecoder(strict=False), []
    try:
        for start in re.finditer(r"^\[\s*\{", answer, re.MULTILINE):
            found += decoder.raw_decode(answer, start.start())[0]
    except ValueError:
        raise CondorError(f"{tool} gave an answer that isn't JSON: {answer[:200]!r}") from None
    return found


def queued(constraint: str, *attributes: str, timeout: float = 25, schedd: str = "") -> list[Ad]:
    wanted = ["ClusterId", "ProcId", "JobStatus", *attributes]
    return ads("condor_q", wanted, "-constraint", constraint, timeout=timeout, schedd=schedd)


def submitted_cluster(answer: str) -> str | None:
    """From what condor_submit_dag prints."""
    found = re.search(r"submitted to cluster (\d+)", answer)
    return found[1] if found else None


def job_id(ad: Ad) -> str:
    return f"{ad['ClusterId']}.{ad['ProcId']}"


def literal(text: str) -> str:
    return json.dumps(text)


def clear_queue(constraint: str, patience: float, schedd: str = "") -> None:
    """Remove jobs and wait until they have gone. One on a dead host would linger, so it is forced out."""
    started, pause = time.monotonic(), 0.03
    jobs: list[Ad] | None = None
    while jobs is None or jobs:
        overdue = time.monotonic() > started + patience
        with suppress(CondorError):  # it fails if nothing matches
            if jobs is None or any(job["JobStatus"] != REMOVED for job in jobs):
                call("condor_rm", "-constraint", constraint, schedd=schedd)
            if overdue:
                call("condor_rm", "-forcex", "-constraint", f"({constraint}) && JobStatus == {REMOVED}", schedd=schedd)
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)
        jobs = queued(constraint, schedd=schedd)
        if jobs and time.monotonic() > started + patience + 30:
            raise CondorError(f"These jobs won't leave the queue: {' '.join(map(job_id, jobs[:10]))}")


def own_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "roost"


def plain(folder: Path) -> Path:
    """The folder itself if its path `is_plain`, or else a link to it."""
    if is_plain(str(folder)):
        return folder
    link = own_folder() / "links" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
    if not is_plain(str(link)):
        raise RoostError(f"HTCondor can't use the path {folder}. Give --dir a path without spaces or punctuation.")
    link.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not link.is_symlink():
        link.symlink_to(folder)
    return link
