"""An imitation runner. It speaks the real protocol through the real mailbox, and only pretends to run tasks."""

from __future__ import annotations

import heapq
from collections import deque
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from roost.common.manifest import FILE, Entry
from roost.common.values import objects_in
from roost.protocol.mailbox import LocalFiles, Mailbox
from roost.protocol.messages import Message, Timing

if TYPE_CHECKING:
    from simulator.world import SimulatedJob, World

_GATHER = 0.25


class SimulatedRunner:
    def __init__(self, world: World, job: SimulatedJob, name: str, folder: str) -> None:
        self.world = world
        self.job = job
        self.mailbox = Mailbox(LocalFiles(), folder, name)
        self.has_mail = True
        self.garbles = False
        self.stopped = False
        self.queue: deque[tuple[int, int, Message]] = deque()
        self.running: list[tuple[float, int, int, Message, float]] = []  # by when each ends
        self.results: list[tuple[list[Any], bytes]] = []
        self.notes: list[Message] = [{}]
        self.posted_at = world.now

    def next_event(self) -> float:
        gathered = self.posted_at + _GATHER if self.results and not self.job.wave else float("inf")
        times = [self.posted_at + Timing().heartbeat, gathered, *(each[0] for each in self.running[:1])]
        return self.world.now if self.has_mail or self.notes else min(times)

    def step(self, connected: bool) -> None:
        now = self.world.now
        if connected and self.has_mail:
            self.has_mail = False
            for message in self.mailbox.collect():
                self._read(message)
        self._fill(now)
        while self.running and self.running[0][0] <= now and not self.stopped:
            ended, *task = heapq.heappop(self.running)
            self._finish(*task)
            self._fill(ended)
        if self.job.wave:
            if not (self.running or self.stopped):
                self.leave()
        elif connected and not self.stopped:
            quiet = now - self.posted_at
            is_urgent = len(self.results) >= len(self.queue)
            if (self.results and (is_urgent or quiet >= _GATHER)) or quiet >= Timing().heartbeat:
                self.notes = self.notes or [{}]
            while self.notes:
                self._post(self.notes.pop(0))

    def leave(self) -> None:
        self.stopped = True
        self._post({"left": "it was told to stop"})

    def _read(self, message: Message) -> None:
        self.stopped |= "stop" in message
        details = message.get("details") or [None] * len(message.get("points", ()))
        for offset, point in enumerate(message.get("points", ())):
            parameters = objects_in(point)
            assert parameters.get("host", self.job.host) == self.job.host, "a task was sent to the wrong host"
            self.queue.append((message["first"] + offset, parameters["i"], details[offset] or {}))
        if "take_back" in message:
            self.notes.append(
                {"returned": [self.queue.pop()[0] for _ in range(min(len(self.queue), message["take_back"]))]}
            )
        if "roll_call" in message:
            holding = [each[0] for each in self.queue] + [each[1] for each in self.running]
            self.notes.append(
                {"roll_call": message["roll_call"], "holding": holding + [row[0] for row, _ in self.results]}
            )

    def _fill(self, now: float) -> None:
        while self.queue and len(self.running) < self.job.slots:
            attempt, task, details = self.queue.popleft()
            seconds = self.world.duration(self.job.host)
            heapq.heappush(self.running, (now + seconds, attempt, task, details, seconds))

    def _finish(self, attempt: int, task: int, details: Message, seconds: float) -> None:
        schedule = self.world.schedule
        if task == schedule.hungry_task:
            self.stopped = True
            self.world.hold(self.job, out_of_memory=True)
            return
        fails = task in schedule.bad_tasks or (task in schedule.flaky_tasks and details.get("try", 1) == 1)
        stamp = f"{task} {attempt} {self.mailbox.runner}"
        columns, extra, output = f"stamp=s{stamp}", None, b""
        if fails or self.job.host == schedule.black_hole:
            columns, extra = "", {"error": {"kind": "exit", "message": "exit code 1", "exit_code": 1, "stage": "1"}}
        elif schedule.outputs:
            output = stamp.encode()
            extra = {"parcel": [Entry("outputs/out", FILE, 0o644, len(output), sha256(output).hexdigest(), 10**18)]}
        self.results.append(([attempt, 0, int(seconds * 1e6), 0, columns, 0, 0, extra], output))

    def _post(self, note: Message) -> None:
        world, job = self.world, self.job
        message = {
            **{
                "run": world.session,
                "job": job.id,
                "host": job.host,
                "slots": job.slots,
                "memory": job.slots * (job.submit.ask.memory or 1 << 30),
            },
            **{"clock": 0, "stamp": 0, "tickets": {}, "ready": True, "closing": False, **note},
            "running": [[each[1], max(0, world.now - each[0] + each[4])] for each in self.running],
            "rows": [row for row, _ in self.results],
            "pieces": [[row[0], 0, 0, len(output)] for row, output in self.results if output],
        }
        body = b"".join(output for _, output in self.results)
        self.results, self.posted_at = [], world.now
        self.mailbox.post(message, body + b"?" * self.garbles)
        self.garbles = False
        if world.chance.random() < world.schedule.repeat_chance and not job.wave:
            world.repeat_later(self.mailbox, message, body)
