"""This machine as a pool, whose runners are child processes."""

import itertools
import os
import select
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from roost.backends.local.computer import Computer, Need, Share
from roost.common.folders import remove
from roost.common.hosts import this_host
from roost.humanize import counted
from roost.protocol.messages import Message
from roost.runner.seat import Seat
from roost.spec.model import Step
from roost.steward.core.model import GONE, RUNNING, Census, Job, Machine, Submit
from roost.steward.pools import last_words
from roost.store.layout import StepLayout

_LONGEST_SILENCE = 60.0  # from a runner that has been told to leave


class Child(NamedTuple):
    bell: socket.socket
    sandbox: str
    share: Share
    slots: int


class LocalPool:
    is_local = True

    def __init__(self, computer: Computer, step: Step, layout: StepLayout) -> None:
        self.computer = computer
        self.step = step
        self.layout = layout
        self._need = Need(step.cpus, step.memory or 0, step.gpus)
        self._bell = self._ringer = -1  # until it is opened
        self._children: dict[str, Child] = {}
        self._queued: dict[str, Submit] = {}
        self._news: list[Job] = []
        self._numbers = itertools.count()

    def census(self) -> Census:
        gpus = self.computer.gpus if self.step.gpus else []
        if len(gpus) < self.step.gpus:
            return Census(
                {}, {this_host(): f"it has {counted(len(gpus), 'GPU')}, not {self.step.gpus}"}, may_grow=False
            )
        slots = self.computer.slots_for(self._need)
        return Census({this_host(): Machine(1, slots, max(self.computer.memory, self.step.memory or 0))}, {}, False)

    def open(self, config: Message, lock: int) -> None:
        self._lock = lock
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._ringer, False)

    def submit(self, submit: Submit) -> list[str]:
        jobs = [f"{os.urandom(4).hex()}-{next(self._numbers)}" for _ in range(submit.jobs)]
        self._queued.update(dict.fromkeys(jobs, submit))
        self._start_queued()
        return jobs

    def jobs(self) -> Sequence[Job]:
        self._news += [self._reap(job) for job, child in list(self._children.items()) if _has_ended(child.bell)]
        self._start_queued()
        news, self._news = self._news, []
        return news

    def remove(self, jobs: Sequence[str]) -> None:
        for job in self._children.keys() & jobs:
            with suppress(OSError):
                self._children[job].bell.shutdown(socket.SHUT_WR)
        for job in jobs:
            self._queued.pop(job, None)
            if job in self._children:
                self._reap(job)
        self._news = [job for job in self._news if job.id not in jobs]
        self._start_queued()

    def shrink(self, job: str, slots: int) -> None:
        if child := self._children.get(job):
            cores, memory = (amount // child.slots * (child.slots - slots) for amount in child.share[:2])
            self.computer.give_back(Share(cores, memory, []))
            share = Share(child.share.cores - cores, child.share.memory - memory, child.share.gpus)
            self._children[job] = child._replace(share=share, slots=slots)

    def is_contended(self) -> bool:
        return self.computer.others_wait(self._ringer)

    def ring(self, job: str) -> None:
        if child := self._children.get(job):
            with suppress(OSError):
                child.bell.send(b"!")

    def wait(self, quiet_for: float) -> None:
        bells = [self._bell, *(child.bell.fileno() for child in self._children.values())]
        if self._bell in _readable(bells, 0.1 if quiet_for < 2 else 0.25):
            os.read(self._bell, 4096)

    def close(self) -> None:
        self.remove([*self._queued, *self._children])
        if self._bell >= 0:
            os.close(self._bell)
            os.close(self._ringer)
            self._bell = self._ringer = -1

    def _start_queued(self) -> None:
        for job, submit in list(self._queued.items()):
            need = self._need._replace(memory=submit.ask.memory or self._need.memory)
            if taken := self.computer.take(need, submit.slots, self._ringer):
                slots, share = taken
                del self._queued[job]
                self._start(job, share, slots, slots * need.memory or self.computer.memory)
        if not self._queued:
            self.computer.stop_waiting(self._ringer)

    def _start(self, job: str, share: Share, slots: int, memory: int) -> None:
        sandbox = f"{os.path.abspath(os.environ.get('TMPDIR') or '/tmp')}/roost-{os.urandom(6).hex()}"
        seat = Seat(this_host(), sandbox, share.cores, memory, share.gpus)
        try:
            os.mkdir(sandbox, 0o700)
            with (self.layout.jobs / f"{job}.err").open("wb") as errors:
                arguments = [str(self.layout.mail), job, seat]
                bell = self.computer.nursery.start_runner(arguments, errors.fileno(), self._lock)
        except OSError as error:
            self.computer.give_back(share)
            self._news.append(Job(job, GONE, this_host(), f"a runner can't be started: {error}", fault=True))
            return
        self._children[job] = Child(bell, sandbox, share, slots)
        self._news.append(Job(job, RUNNING, this_host()))

    def _reap(self, job: str) -> Job:
        child = self._children.pop(job)
        while not _has_ended(child.bell) and _readable([child.bell.fileno()], _LONGEST_SILENCE):
            pass
        child.bell.close()
        if os.path.exists(child.sandbox):  # it was killed
            time.sleep(0.2)  # its workers are ending their tasks
            with suppress(OSError):
                remove(child.sandbox)
        self.computer.give_back(child.share)
        return last_words(job, self.layout.jobs / f"{job}.err")


def _readable(descriptors: Sequence[int], seconds: float) -> list[int]:
    events = select.poll()
    for descriptor in descriptors:
        events.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in events.poll(seconds * 1000)]


def _has_ended(bell: socket.socket) -> bool:
    """This also answers the bell."""
    try:
        return not bell.recv(65536)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
