"""A step that is open on a runner: its folder, its environment, and the tasks that the runner holds for it."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, cast

from roost.common.redaction import Redactor
from roost.common.resources import Resources, tasks_fitting
from roost.protocol.orders import Bunch, OpenStep
from roost.protocol.reports import StepReport
from roost.protocol.rows import ATTEMPT, Result
from roost.runner.host.allocation import Allocation
from roost.runner.host.job_folders import JobFolders
from roost.runner.host.workspace import Workspaces
from roost.runner.ipc.commands import Preparation, QueuedTask, WorkerConfig, WorkerDetails, marshalled
from roost.runner.ipc.slot import Slot
from roost.runner.ipc.task_queue import TaskQueue
from roost.runner.ipc.tickets import Tickets
from roost.runner.mail.outbox import Outbox
from roost.runner.serving.environment import TaskEnvironment
from roost.runner.serving.sharing import Demand
from roost.runner.serving.worker_process import WorkerProcess
from roost.runner.spawner import Child
from roost.runner.supply.inputs import Fetcher
from roost.runner.work.task import live_logs

if TYPE_CHECKING:
    from roost.runner.checkpoints import CheckpointCarrier
    from roost.runner.serving.losers import LoserFilter

_OWN_NEEDS = frozenset(["cpus", "gpus", "memory"])  # among a task's details
_BACKLOG = 16  # tasks for each that can run at once


class StepState(Enum):
    FETCHING = auto()  # its common inputs
    SETTING_UP = auto()
    READY = auto()
    CLOSED = auto()


class ServedStep:
    def __init__(
        self, order: OpenStep, allocation: Allocation, workspaces: Workspaces, fetcher: Fetcher, tickets: Tickets
    ) -> None:
        self.config = config = order.config
        self.name = config["step"]
        self.state = StepState.FETCHING
        self.slots = order.slots
        self.workspace = workspace = workspaces.under(config["scratch_dir"])
        self.inputs = fetcher.inputs_of(order)
        self.folder = workspace.new_step_folder()
        self.container_log = f"{self.folder}/container.log"
        self.environment = TaskEnvironment(config, allocation, workspace, self.folder)
        self.python: list[str] = []  # known once it is ready
        self.reuses = any(stage["reuse"] for stage in config["stages"])  # its workers keep the user's modules
        self.preparation: Iterator[Preparation] = iter(())  # what is left of it
        self.setup: Child | None = None
        self.workers: list[WorkerProcess] = []
        self.redactor = Redactor(config["secrets"].values())
        self.queue = TaskQueue(self.folder)
        self.unfinished: set[int] = set()
        self.details: dict[int, WorkerDetails] = {}  # of those unfinished attempts that have any
        self.unfetched: dict[int, QueuedTask] = {}  # tasks that wait for their own inputs
        self.followed: dict[int, list[bytes]] = {}  # the logs last sent, by attempt
        self.last_start = 0
        self.is_hurried = False
        self._room = allocation.resources()
        self._need = Resources(config["cpus"], config["gpus"], config["memory"] or 0).within(self._room)
        self._fitting = tasks_fitting(self._need, self._room)
        self._tickets = tickets
        self._unusual: dict[int, QueuedTask] = {}  # tasks with needs of their own, which can't go through the queue
        self._bunches: set[int] = set()
        self._unreported = 0
        self.outbox = Outbox(
            self.name, f"{self.folder}/outbox", self.describe, partial(workspaces.discard, self.folder)
        )
        self.checkpoints: CheckpointCarrier | None = None
        if config["checkpoint"]:
            from roost.runner import checkpoints

            self.checkpoints = checkpoints.CheckpointCarrier(self.folder, fetcher.blob_from, self.unfinished)
            self.outbox.checkpoints = self.checkpoints
        self._losers: LoserFilter | None = None
        if config["best"]:
            from roost.runner.serving import losers

            self._losers = losers.LoserFilter(*config["best"], self.outbox.folder)

    @property
    def width(self) -> int:
        """How many of its tasks can run at once."""
        return min(self._fitting, self.slots or self._fitting)

    @property
    def is_hungry(self) -> bool:
        return len(self.unfinished) <= self.width

    @property
    def has_backlog(self) -> bool:
        return len(self.unfinished) > _BACKLOG * self.width

    def become_ready(self, job_folders: JobFolders) -> None:
        self.python = self.environment.python()
        kept_folder = self.workspace.kept_folder
        runs_alone = self._need.cpus == self._room.cpus
        config: WorkerConfig = {
            **self.config,
            "blobs": self.inputs.folder,
            "task_env": self.environment.per_task,
            "kept_folder": f"{kept_folder}/{self.name}" if kept_folder else None,
            "held_folder": self.workspace.held,
            "workspace": self.workspace.folder,
            "emptied": [*job_folders.temporary, self.workspace.home] if runs_alone and not self.reuses else [],
            "not_litter": job_folders.kept_list,
        }
        with open(f"{self.folder}/config", "wb") as file:
            file.write(marshalled(config))
        self.state = StepState.READY

    def environment_of(self, slot: Slot, gpus: Sequence[str]) -> dict[str, str]:
        return self.environment.of_slot(slot, gpus, self._tickets.folder)

    def accept(self, bunch: Bunch) -> list[QueuedTask]:
        """Returns those of its tasks that wait for their own inputs."""
        if bunch.first in self._bunches:
            return []
        self._bunches.add(bunch.first)
        attempts = range(bunch.first, bunch.first + len(bunch.points))
        self.unfinished.update(attempts)
        if self.checkpoints:
            self.checkpoints.bring(bunch)
        if self._losers and bunch.bar:
            self._losers.bar = (bunch.bar[0], bunch.bar[1])
        for attempt, sent in zip(attempts, bunch.details):
            if sent:
                self.details[attempt] = cast(WorkerDetails, sent.copy())
                if "inputs" in sent:
                    self.details[attempt]["inputs"] = bunch.input_sets[sent["inputs"]]
        tasks = list(zip(attempts, bunch.points, map(self.details.get, attempts)))
        if bunch.input_sets:
            self.unfetched.update(zip(attempts, tasks))
            return tasks
        self.enqueue(tasks)
        return []

    def enqueue(self, tasks: Sequence[QueuedTask]) -> None:
        if self.details:
            self._unusual.update({task[0]: task for task in tasks if self._need_of(task[0]) != self._need})
            tasks = [task for task in tasks if task[0] not in self._unusual]
        self.queue.add(tasks)

    def turns(self) -> list[Resources]:
        """The shares that its workers hold."""
        return [worker.share for worker in self.workers if worker.share]

    def waiting(self) -> int:
        """How many tasks could start, at most: workers may have finished some that we have yet to read."""
        if self.state is not StepState.READY:
            return 0
        running = sum(worker.attempt() is not None for worker in self.workers)
        return max(len(self._unusual), len(self.unfinished) - len(self.unfetched) - running)

    def demand(self) -> Demand:
        turns = self.turns()
        need, tasks = self._need, self.waiting()
        if tasks and self._unusual:
            need, tasks = self._need_of(next(iter(self._unusual))), 1
        if self.slots:
            tasks = min(tasks, self.slots - len(turns))
        cores = sum(share.cpus for share in turns)
        return Demand(self.name, need, tasks, cores, self.last_start, self.config["upstream"], self.is_hurried)

    def must_be_metered(self) -> bool:
        """Whether its workers can't be left to go through its queue, even if no other step has tasks."""
        return bool(self._unusual) or 0 < self.slots < len(self.turns())

    def next_task(self) -> tuple[bytes, Resources] | None:
        """Take a task, of the need that `demand` gave. Returns its token and that need."""
        if self._unusual:
            attempt = next(iter(self._unusual))
            return bytes(self.queue.spool([self._unusual.pop(attempt)])), self._need_of(attempt)
        token = self.queue.pop()
        return (token, self._need) if token else None

    def is_usual(self, need: Resources) -> bool:
        return need == self._need

    def give_back(self, count: int) -> list[int]:
        """Give up unstarted tasks, those furthest from starting first. Returns their attempts."""
        unfetched = list(islice(reversed(self.unfetched), count))
        self.give_back_unfetched(unfetched)
        fetched = self.queue.take_back(count - len(unfetched))
        while self._unusual and len(unfetched) + len(fetched) < count:
            fetched.append(self._unusual.popitem()[0])
        self._forget(fetched)
        return unfetched + fetched

    def give_back_unfetched(self, attempts: Sequence[int]) -> None:
        for attempt in attempts:
            del self.unfetched[attempt]
            self.details.pop(attempt, None)
        self.unfinished.difference_update(attempts)

    def finish(self, results: list[Result]) -> bool:
        """Returns whether sending them is urgent.

        It is when as many have gathered as there are tasks left to start, so that more come before those run out.
        """
        if self._losers:
            self._losers.drop_outputs(results, self.details)
        self._forget([row[ATTEMPT] for row, _ in results])
        self._unreported += len(results)
        urgent = self._unreported >= len(self.unfinished) - self.width
        if urgent:
            self._unreported = 0
        return urgent

    def running(self) -> list[tuple[int, float]]:
        """Attempts under way, and for how many seconds."""
        now = time.time()
        clocks = [(worker.attempt(), worker.slot.clock() or now) for worker in self.workers.copy()]
        return [(attempt, round(max(0, now - clock), 1)) for attempt, clock in clocks if attempt is not None]

    def new_live_logs(self) -> Iterator[tuple[int, str, str]]:
        """Each followed attempt whose logs have changed, with them."""
        for worker in self.workers:
            attempt = worker.attempt()
            if worker.has_joined and attempt is not None and attempt in self.followed:
                logs = live_logs(worker.slot, attempt, self.redactor)
                if logs != self.followed[attempt]:
                    self.followed[attempt] = logs
                    yield attempt, logs[0].decode(errors="replace"), logs[1].decode(errors="replace")

    def describe(self, report: StepReport) -> StepReport:
        """Called in the mail thread."""
        return report._replace(
            ready=self.state is StepState.READY,
            running=self.running(),
            tickets=self._tickets.wanted_by({worker.slot.number for worker in self.workers.copy()}),
            from_submit=self.inputs.from_submit,
            from_peers=self.inputs.from_peers,
        )

    def close(self) -> None:
        """Its processes must have ended or left."""
        self.state = StepState.CLOSED
        self.unfetched.clear()
        self.queue.close()
        self.inputs.close()

    def _need_of(self, attempt: int) -> Resources:
        usual, own = self._need, self.details.get(attempt, {})
        if _OWN_NEEDS.isdisjoint(own):
            return usual
        need = Resources(own.get("cpus", usual.cpus), own.get("gpus", usual.gpus), own.get("memory") or usual.memory)
        return need.within(self._room)

    def _forget(self, attempts: Sequence[int]) -> None:
        self.unfinished.difference_update(attempts)
        if self.details:
            for attempt in attempts:
                if details := self.details.pop(attempt, None):
                    self.inputs.release(details.get("inputs", ()))
