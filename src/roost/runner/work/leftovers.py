"""Processes that outlive their stage: which to wait for, and which to stop.

A *consumer* reads what the stage wrote to a pipe, as `gzip` does in `> >(gzip > f)`. It is part of the stage's work,
and is waited for. Any other leftover is a *helper*, and is stopped.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Collection, Container, Sequence
from contextlib import suppress
from typing import NamedTuple

from roost.common.failure import OUTPUTS, Failure
from roost.runner.host import processes
from roost.runner.host.descriptors import OpenFile, open_files
from roost.runner.work.children import Children
from roost.runner.work.logs import Log

_GRACE = 5.0  # seconds for a helper that is busy, or is writing a file that matters
_IDLE_GRACE = 0.25  # for any other
_LONGEST_IDLE = 60.0  # a consumer that does nothing for so long is a helper that happens to have a pipe
# Bash has a command with `&` ignore both.
_BACKGROUND = processes.signal_bit(signal.SIGINT) | processes.signal_bit(signal.SIGQUIT)


class Leftover(NamedTuple):
    pid: int
    parent: int
    name: str
    birth: tuple[int, int]  # sorts processes by age
    is_busy: bool
    ticks: int  # of processor time, with that of its finished children
    in_background: bool
    files: list[OpenFile]


class StoppedHelper(NamedTuple):
    name: str
    unfinished: list[str]  # the files that matter which it had open for writing


def end_stage(children: Children, matters: Callable[[str], bool], logs: Sequence[Log]) -> list[StoppedHelper]:
    """Return once a worker has no children but its servers."""

    def pause(seconds: float) -> None:
        if children.pause(seconds, logs):
            processes.kill_children(children.servers)

    stopped = settle(lambda: _descendants(children.servers), matters, pause)
    if stopped:
        children.drain(logs)
        names = ", ".join(sorted({each.name for each in stopped}))
        logs[1].note(f"stopped what the stage left running: {names}")
    return stopped


def settle(
    find: Callable[[], list[int]], matters: Callable[[str], bool], pause: Callable[[float], None]
) -> list[StoppedHelper]:
    """Return once `find` lists no process. It lists parents first. `matters` says whether a file may yet be read."""
    own_files = open_files(os.getpid())
    inherited = {file.identity for file in own_files}
    stopped: dict[int, StoppedHelper] = {}
    began = busy_at = progress_at = time.monotonic()
    progress: list[tuple[int, int]] = []
    while pids := find():
        now = time.monotonic()
        leftovers = [leftover for pid in pids if (leftover := _examine(pid))]
        consumers = _consumers(leftovers, own_files)
        ticks = [(each.pid, each.ticks) for each in leftovers if each.pid in consumers]
        if ticks != progress:
            progress, progress_at = ticks, now
        is_stuck = now > progress_at + _LONGEST_IDLE
        helpers = [each for each in leftovers if is_stuck or each.pid not in consumers]
        unfinished = {each.pid: _unfinished(each, inherited, matters) for each in helpers}
        if any(each.is_busy or unfinished[each.pid] for each in helpers):
            busy_at = now
        if now > min(began + _GRACE, busy_at + _IDLE_GRACE):
            processes.kill(unfinished)
            for each in helpers:
                stopped.setdefault(each.pid, StoppedHelper(each.name, unfinished[each.pid]))
        pause(min(0.001 + (now - began) / 10, 0.1))
    return list(stopped.values())


def failure_for(stopped: Sequence[StoppedHelper], folder: str) -> Failure | None:
    for name, unfinished in reversed(stopped):  # a program, rather than the subshell that started it
        if unfinished:
            path = unfinished[0].removeprefix(f"{folder}/")
            return Failure(
                OUTPUTS,
                f"{name} still had {path!r} open for writing when the command ended, and was stopped. "
                "Wait for it, as in `PROGRAM & wait`, or Popen's wait() in Python",
            )
    return None


def _descendants(spare: Container[int]) -> list[int]:
    """Each comes after its parent. Children that have ended are reaped."""
    while True:
        children = [pid for pid in processes.children(os.getpid()) if pid not in spare]
        running = [pid for pid in children if not _reap(pid)]
        if running == children:  # else the dead may have left orphans since the list was read
            return [member for pid in running for member in processes.family(pid)]


def in_session(leader: int) -> list[int]:
    """The living processes of a session, oldest first."""
    members = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getsid(pid) == leader and (member := _examine(pid)):
                members.append((member.birth, pid))
    return [pid for _, pid in sorted(members)]


def _reap(pid: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitpid(pid, os.WNOHANG)[0] == pid
    return True


def _examine(pid: int) -> Leftover | None:
    files = open_files(pid)
    start, _, rest = processes.read_proc(f"{pid}/stat").rpartition(b") ")
    if not rest or (rest.startswith(b"Z") and not files):
        return None
    fields = dict(enumerate(rest.split(), 3))  # numbered as in proc(5)
    return Leftover(
        pid=pid,
        parent=int(fields[4]),
        name=start.partition(b"(")[2].decode(errors="replace"),
        birth=(int(fields[22]), pid),
        is_busy=fields[3] in (b"R", b"D"),
        ticks=sum(int(fields[number]) for number in range(14, 18)),
        in_background=int(fields[33]) & _BACKGROUND == _BACKGROUND,
        files=files,
    )


def _consumers(leftovers: list[Leftover], own_files: list[OpenFile]) -> set[int]:
    """With their descendants, and whatever they feed in turn."""
    background: set[int] = set()
    for each in leftovers:
        if each.in_background or each.parent in background:
            background.add(each.pid)
    consumers: set[int] = set()
    for each in sorted(leftovers, key=lambda each: each.birth):
        # An older writer is the start of a pipeline. A younger one has only inherited the stage's end of the pipe.
        upstream = [other for other in leftovers if other.birth <= each.birth and other.pid not in consumers]
        still_fed = _written_pipes([*own_files, *(file for other in upstream for file in other.files)])
        if each.parent in consumers or _reads_a_pipe(each, each.pid in background, still_fed):
            consumers.add(each.pid)
    return consumers


def _written_pipes(files: list[OpenFile]) -> set[tuple[int, int]]:
    return {file.identity for file in files if file.is_pipe and file.for_writing}


def _reads_a_pipe(leftover: Leftover, in_background: bool, excluded: Container[tuple[int, int]]) -> bool:
    """A command with `&` counts only if the pipe has a name, as its standard input may be just a here-document."""
    for file in leftover.files:
        if file.is_pipe and not file.for_writing and file.identity not in excluded:
            is_named = file.path.startswith("/")
            if is_named or (file.descriptor == 0 and not in_background):
                return True
    return False


def _unfinished(helper: Leftover, inherited: Collection[tuple[int, int]], matters: Callable[[str], bool]) -> list[str]:
    written = {
        file.path for file in helper.files if file.is_file and file.for_writing and file.identity not in inherited
    }
    return sorted(filter(matters, written))
