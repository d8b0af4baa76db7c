"""This machine as a pool. One runner at a time has all the cores that the run may use."""

import os
import select
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from roost.backends.last_words import last_words
from roost.backends.local.fork_server import ForkServer
from roost.common.folders import remove
from roost.common.hosts import this_host
from roost.common.resources import Resources
from roost.plan.run import Run
from roost.runner.host.allocation import Allocation
from roost.scheduler.actions import Submit
from roost.scheduler.model import JobNews, JobState, Machine, PoolSnapshot, Profile, Slot
from roost.steward.pool import JobSettings

_LONGEST_SILENCE = 60.0  # from a runner that has been told to leave
_JOB_PREFIX = "local-"


class Child(NamedTuple):
    connection: socket.socket
    sandbox: str


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


class LocalPool:
    """`fork_server` is called when a runner is needed, and that runner inherits `lock`."""

    is_local = True

    def __init__(self, run: Run, cores: int, fork_server: Callable[[], ForkServer], lock: int) -> None:
        self._run = run
        self._cores = cores
        self._memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self._fork_server = fork_server
        self._lock = lock
        self._children: dict[str, Child] = {}
        self._news: list[JobNews] = []

    @cached_property
    def _gpus(self) -> list[str]:
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            return [gpu for gpu in visible.split(",") if gpu]
        if not _may_need_gpus(self._run):  # asking can take a second
            return []
        import subprocess

        with suppress(OSError):
            listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
            return [str(number) for number in range(listing.count("GPU "))]
        return []

    def snapshot(self, profile: Profile, settings: JobSettings, timeout: float = 60) -> PoolSnapshot:
        everything = Resources(self._cores, len(self._gpus), self._memory)
        return PoolSnapshot({this_host(): Machine([Slot(everything, everything)])}, may_grow=False)

    def submit(self, submit: Submit, settings: JobSettings) -> list[str]:
        job, layout = _JOB_PREFIX + os.urandom(4).hex(), self._run.layout
        sandbox = f"{os.path.abspath(os.environ.get('TMPDIR') or '/tmp')}/roost-{os.urandom(6).hex()}"
        allocation = Allocation(this_host(), sandbox, self._cores, self._memory, self._gpus, 0)
        try:
            os.mkdir(sandbox, 0o700)
            with (layout.jobs / f"{job}.err").open("wb") as errors:
                arguments = [str(layout.mail), job, allocation]
                self._children[job] = Child(
                    self._fork_server().start_runner(arguments, errors.fileno(), self._lock), sandbox
                )
        except OSError as error:
            with suppress(OSError):
                os.rmdir(sandbox)
            self._news.append(
                JobNews(job, JobState.GONE, this_host(), f"a runner can't be started: {error}", fault=True)
            )
        else:
            self._news.append(JobNews(job, JobState.RUNNING, this_host()))
        return [job]

    def jobs(self) -> Sequence[JobNews]:
        ended = [job for job, child in self._children.items() if _has_ended(child.connection)]
        news, self._news = [*self._news, *map(self._reap, ended)], []
        return news

    def remove(self, jobs: Sequence[str]) -> None:
        for job in self._children.keys() & jobs:
            with suppress(OSError):
                self._children[job].connection.shutdown(socket.SHUT_WR)

    def owns(self, job: str) -> bool:
        return job.startswith(_JOB_PREFIX)

    def has_news(self) -> bool:
        return bool(self._children or self._news)

    def notify(self, job: str) -> None:
        if child := self._children.get(job):
            with suppress(OSError):
                child.connection.send(b"!")

    def descriptors(self) -> list[int]:
        return [child.connection.fileno() for child in self._children.values()]

    def close(self) -> None:
        self.remove(list(self._children))
        for job, child in list(self._children.items()):
            events = select.poll()
            events.register(child.connection, select.POLLIN)
            while not _has_ended(child.connection) and events.poll(_LONGEST_SILENCE * 1000):
                pass
            self._reap(job)

    def _reap(self, job: str) -> JobNews:
        child = self._children.pop(job)
        child.connection.close()
        if os.path.exists(child.sandbox):  # it was killed
            time.sleep(0.2)  # its workers are ending their tasks
            with suppress(OSError):
                remove(child.sandbox)
        return last_words(job, self._run.layout.jobs / f"{job}.err")


def _may_need_gpus(run: Run) -> bool:
    """An experiment that a step has yet to write may."""
    return any(step.uses_gpus or step.experiment for _, step in run.all_steps() if not step.skip)


def _has_ended(connection: socket.socket) -> bool:
    """This also takes the runner's wake-up calls off the socket."""
    try:
        return not connection.recv(65536)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
