"""Finding, weighing and ending a process's descendants, through Linux's /proc."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

TERMINATED = 128 + signal.SIGTERM  # the exit code that a shell gives a program which SIGTERM ends

_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36
_LONGEST_PAUSING = 2.0
_PAGE = os.sysconf("SC_PAGE_SIZE")


def adopt_orphans(die_with_parent: bool = False) -> None:
    """Become the parent of any descendant that detaches itself, so that none escapes."""
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if die_with_parent:
        prctl(_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)


def read_proc(path: str) -> bytes:
    """A file under /proc, or nothing if its process has gone."""
    try:
        with open(f"/proc/{path}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in read_proc(f"{pid}/task/{thread}/children").split()]


def family(pid: int) -> list[int]:
    """The process and its descendants, each after its parent."""
    members = [pid]
    for member in members:
        members.extend(children(member))
    return members


def resident(pids: list[int]) -> int:
    """Bytes in memory, counting shared pages once for each process: quick, and an upper bound."""
    return _PAGE * sum(int(fields[1]) for pid in pids if (fields := read_proc(f"{pid}/statm").split()))


def proportional(pids: list[int]) -> int:
    """Bytes in memory, counting shared pages once."""
    lines = [line for pid in pids for line in read_proc(f"{pid}/smaps_rollup").splitlines()]
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:")) or resident(pids)


def how_it_ended(status: int) -> str:
    """A status from `os.wait`, in words."""
    code = os.waitstatus_to_exitcode(status)
    return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"


def exit_code(status: int) -> int:
    """A status from `os.wait`, as a shell gives it."""
    return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def signal_bit(number: int) -> int:
    """In the masks that /proc shows."""
    return 1 << (number - 1)


def survives(pid: int, number: int) -> bool:
    """Whether the process handles or ignores a signal."""
    lines = read_proc(f"{pid}/status").splitlines()
    masks = [int(line.split()[1], 16) for line in lines if line.startswith((b"SigIgn:", b"SigCgt:"))]
    return any(mask & signal_bit(number) for mask in masks)


@contextmanager
def paused(find: Callable[[], list[int]]) -> Iterator[list[int] | None]:
    """Stop the processes that `find` lists, for a while. Gives them, or None if one won't stand still."""
    stopped: dict[int, None] = {}
    deadline = time.monotonic() + _LONGEST_PAUSING
    try:
        while True:
            all_still = all(map(_is_still, stopped))  # so that none can have started another since the listing
            pids = find()
            is_paused = all_still and stopped.keys() >= set(pids)
            if is_paused or time.monotonic() > deadline:
                break
            stopped.update(dict.fromkeys(pids))
            kill(pids, signal.SIGSTOP)
            time.sleep(0.001)
        yield pids if is_paused else None
    finally:
        kill(stopped, signal.SIGCONT)


def _is_still(pid: int) -> bool:
    return read_proc(f"{pid}/stat").rpartition(b") ")[2][:1] in b"TtZX"


def kill(pids: Iterable[int], number: int = signal.SIGKILL) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill_children(spare: Container[int] = ()) -> None:
    """End and reap this process's children, and those that it inherits from them."""
    while doomed := [pid for pid in children(os.getpid()) if pid not in spare]:
        kill([member for pid in doomed for member in family(pid)])
        for pid in doomed:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


def leave(code: int) -> NoReturn:
    """Exit, and leave no descendant behind."""
    kill_children()
    os._exit(code)


def leave_with_parent() -> None:
    """Make this process and all that it starts end when its parent does, or at SIGTERM."""
    signal.signal(signal.SIGTERM, lambda *_: leave(TERMINATED))
    adopt_orphans(die_with_parent=True)


def fork(life: Callable[[], object]) -> int:
    """Returns the id of a child that exits when `life` ends."""
    if pid := os.fork():
        return pid
    try:
        life()
        os._exit(0)
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
    os._exit(1)


class ChildCounter:
    """Counts this process's children in one system call."""

    def __init__(self) -> None:
        self._listing = os.open(f"/proc/self/task/{os.getpid()}/children", os.O_RDONLY)

    def count(self) -> int:
        return os.pread(self._listing, 256, 0).count(b" ")
