"""An imitation runner. It speaks the real protocol through the real mailbox, and only pretends to run tasks."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roost.common.held import is_copy
from roost.common.manifest import FILE, Entry, entries_from
from roost.common.resources import Resources
from roost.common.values import objects_in
from roost.protocol import orders
from roost.protocol.config import Timing
from roost.protocol.mailbox import LocalFiles, Mailbox
from roost.protocol.polling import Polling, gathering_time
from roost.protocol.reports import CHECKPOINT, Made, OutputPiece, Report, Saved, StepReport
from roost.store.intermediates import names_in
from simulator.held import SimulatedFiles, files_in
from simulator.schedule import TURNSTILE, SimulatedStep

if TYPE_CHECKING:
    from simulator.world import SimulatedJob, World

_NEVER = float("inf")


@dataclass
class Task:
    attempt: int
    i: int
    tries: int
    members: int  # if it is a group's
    done: float = 0.0  # seconds of its work, by its checkpoint
    seconds: float = 0.0
    began: float = 0.0
    ends: float = _NEVER  # until it has its place at a turnstile
    lease: float = _NEVER
    point: str = ""
    reads: Sequence[str] = ()  # held files
    sees: Sequence[str] = ()  # those, and the outputs that come from the submit side


@dataclass
class OpenStep:
    step: SimulatedStep
    slots: int
    inputs: Sequence[Entry] = ()
    made: list[Made] = field(default_factory=list)
    sending: deque[tuple[float, list[Any], bytes]] = field(default_factory=deque)  # results, by when they are home
    queue: deque[Task] = field(default_factory=deque)
    running: list[Task] = field(default_factory=list)
    results: list[tuple[list[Any], bytes]] = field(default_factory=list)
    bunches: set[int] = field(default_factory=set)


class SimulatedRunner:
    def __init__(self, world: World, job: SimulatedJob, name: str, folder: str) -> None:
        self.world = world
        self.job = job
        self.mailbox = Mailbox(LocalFiles(), folder, name)
        self.session = self.mailbox.config().session
        self.files = SimulatedFiles(world, job.host, Path(folder, "blobs") if job.wave else world.layout.intermediates)
        self._unasked: list[str] = []  # held files that tasks wait for
        self.has_mail = True
        self.garbles = False
        self.stopped = False
        self.steps: dict[str, OpenStep] = {}
        self._notes: list[tuple[dict[str, Any], StepReport | None]] = [({}, None)]
        self._posted_at = world.now
        self._polling = Polling(Timing())
        self._posted_tickets: list[dict[str, str]] = []

    def next_event(self) -> float:
        if self._notes or self._is_time_to_look():
            return self.world.now
        has_results = any(each.results for each in self.steps.values()) and not self.job.wave
        times = [min(task.ends, task.lease) for each in self.steps.values() for task in each.running]
        times += [each.sending[0][0] for each in self.steps.values() if each.sending]
        quiet = gathering_time(self._polling.runners) if has_results else Timing().heartbeat
        return min([self._posted_at + quiet, *times])

    def inside_turnstile(self) -> int:
        tasks = [task for each in self.steps.values() if each.step.has_turnstile for task in each.running]
        return sum(self.world.now < min(task.ends, task.lease) < _NEVER for task in tasks)

    def work(self, connected: bool) -> None:
        now = self.world.now
        if connected and self._is_time_to_look():
            self._look()
        self._fill(now)
        while not self.stopped and (ended := self._next_to_end()) and (at := min(ended[1].ends, ended[1].lease)) <= now:
            self._finish(*ended)
            self._fill(at)
        for opened in self.steps.values():
            while opened.sending and opened.sending[0][0] <= now:
                opened.results.append(opened.sending.popleft()[1:])
        if self.job.wave:
            if not (self.stopped or self._next_to_end()):
                self.leave()
        elif connected and not self.stopped:
            if self._notes or self._has_something_to_say(now - self._posted_at):
                self._polling.on_report(now, self._is_hungry())
                self._notes = self._notes or [({}, None)]
            elif now - self._posted_at >= Timing().heartbeat:
                self._notes.append(({}, None))
            while self._notes:
                self._post(*self._notes.pop(0))

    def leave(self) -> None:
        self.stopped = True
        if self.files.names and (self.job.wave or self.world.chance.random() < 0.5):  # if it is given the time
            self.files.send_home(name for name in self.files.names if not is_copy(name))
        while self._notes:
            self._post(*self._notes.pop(0))
        self._post({"left": "it was told to stop"}, None)

    def _is_time_to_look(self) -> bool:
        return self.world.now >= self._polling.due_at if self.world.schedule.polls else self.has_mail

    def _look(self) -> None:
        if self.has_mail:
            self.has_mail = False
            for order in self.mailbox.collect():
                self._obey(order)
            self.files.ask_for(self._unasked)
            self._unasked = []
        else:
            self.world.looks += 1  # which spares the simulator the time
        if self.world.schedule.polls:
            self._polling.runners = len(self.world.queue)
            self._polling.on_look(self.world.now, self._is_hungry())

    def _is_hungry(self) -> bool:
        return not any(each.queue for each in self.steps.values())

    def _has_something_to_say(self, quiet: float) -> bool:
        steps, gather = self.steps.values(), gathering_time(self._polling.runners)
        is_urgent = any(each.results and (len(each.results) >= len(each.queue) or quiet >= gather) for each in steps)
        tickets = [self._tickets(each) for each in steps if each.step.has_turnstile and each.running]
        return is_urgent or any(each.made for each in steps) or bool(self.files.news) or tickets != self._posted_tickets

    def _obey(self, order: orders.Order) -> None:
        opened = self.steps.get(getattr(order, "step", ""))
        match order:
            case orders.Stop():
                self.stopped = True
            case orders.OpenStep():
                self._open(
                    self.world.schedule.step(order.config["step"]), order.slots, entries_from(order.config["inputs"])
                )
            case orders.Bunch():
                self._take(order, opened)
            case orders.TakeBack():
                queue = opened.queue if opened else deque[Task]()
                returned = [queue.pop().attempt for _ in range(min(len(queue), order.tasks))]
                self._notes.append(({}, StepReport(order.step, bool(opened), returned=returned)))
            case orders.CloseStep():
                self.steps.pop(order.step, None)
            case orders.FetchFiles() | orders.SendHome() | orders.DropFiles():
                self._give_back_readers(set(self.files.obey(order)))
            case orders.RollCall():
                self.files.answer_roll_call()
                self._unasked += [name for each in self.steps.values() for task in each.queue for name in task.reads]
                self._notes.append(({"roll_call": order.epoch}, None))
            case orders.Grants() if opened:
                for task in opened.running:
                    if str(task.attempt) in order.granted and order.stamp + Timing().lease > self.world.now:
                        task.lease = order.stamp + Timing().lease
                        task.ends = min(task.ends, self.world.now + task.seconds)

    def _give_back_readers(self, names: set[str]) -> None:
        for opened in self.steps.values():
            if readers := [task for task in opened.queue if names.intersection(task.reads)]:
                opened.queue = deque(task for task in opened.queue if task not in readers)
                self._notes.append(({}, StepReport(opened.step.name, returned=[task.attempt for task in readers])))

    def _startable(self, opened: OpenStep) -> Task | None:
        return next((task for task in opened.queue if self.files.names.issuperset(task.reads)), None)

    def _open(self, step: SimulatedStep, slots: int, inputs: Sequence[Entry] = ()) -> None:
        assert step.kind == self.job.kind, "a step was sent to another kind of job"
        assert slots * step.cpus <= self.job.cores, "a step was given more slots than there are cores"
        if step.broken_host == self.job.host:
            self._notes.append(({}, StepReport(step.name, False, fault="setup ended with exit code 1")))
        else:
            self.steps.setdefault(step.name, OpenStep(step, slots or self.job.cores // step.cpus, inputs))

    def _take(self, bunch: orders.Bunch, opened: OpenStep | None) -> None:
        if opened is None:
            assert self.world.schedule.step(bunch.step).broken_host == self.job.host, "a bunch came for an unknown step"
            return self._open(self.world.schedule.step(bunch.step), 0)
        for offset, point in enumerate(() if bunch.first in opened.bunches else bunch.points):
            parameters, details = objects_in(point), bunch.details and bunch.details[offset]
            assert not opened.step.pinned or parameters["host"] == self.job.host, "a task was sent to the wrong host"
            members = len((details or {}).get("arguments", ()))
            opened.queue.append(
                Task(bunch.first + offset, parameters[opened.step.number], (details or {}).get("try", 1), members)
            )
            opened.queue[-1].point = point
            own = entries_from(bunch.input_sets[details["inputs"]]) if details and "inputs" in details else []
            opened.queue[-1].reads, opened.queue[-1].sees = names_in(own), files_in([*opened.inputs, *own])
            self._unasked += opened.queue[-1].reads
            if details and "checkpoint" in details:
                self._restore(bunch.step, opened.queue[-1], *details["checkpoint"])
        opened.bunches.add(bunch.first)

    @staticmethod
    def _restore(step: str, task: Task, folder: str, blobs: list[str]) -> None:
        with suppress(FileNotFoundError):  # the attempt is void
            owner, _, done = Path(folder, blobs[0]).read_text().rpartition(" ")
            assert owner == f"{step} {task.i}", "a task was given another's checkpoint"
            task.done = float(done)

    def _checkpoints(self, opened: OpenStep) -> dict[int, bytes]:
        if not (self.stopped and opened.step.has_checkpoint):
            return {}
        seconds = [(task, task.done + self.world.now - task.began) for task in opened.running]
        return {task.attempt: f"{opened.step.name} {task.i} {done}".encode() for task, done in seconds}

    def _fill(self, now: float) -> None:
        """As a real runner does, it starts a task of the step that has the fewest cores."""
        while waiting := [
            each for each in self.steps.values() if len(each.running) < each.slots and self._startable(each)
        ]:
            opened = min(waiting, key=lambda each: len(each.running) * each.step.cpus)
            if (
                opened.step.cpus + sum(len(each.running) * each.step.cpus for each in self.steps.values())
                > self.job.cores
            ):
                return
            task = self._startable(opened)
            assert task
            opened.queue.remove(task)
            task.began, task.seconds = now, max(0.01, self.world.duration(self.job.host) - task.done)
            task.ends = _NEVER if opened.step.has_turnstile else now + task.seconds
            opened.running.append(task)
            self.world.starts[opened.step.name, task.i] += 1

    def _next_to_end(self) -> tuple[OpenStep, Task] | None:
        running = [(each, task) for each in self.steps.values() for task in each.running]
        return min(running, key=lambda pair: min(pair[1].ends, pair[1].lease), default=None)

    def _finish(self, opened: OpenStep, task: Task) -> None:
        step = opened.step
        opened.running.remove(task)
        if task.i == step.hungry_task:
            self.stopped = True
            return self.world.hold(self.job, out_of_memory=True)
        fails = task.i in step.bad_tasks or (task.i in step.flaky_tasks and task.tries == 1)
        stamp = f"{task.i} {task.attempt} {task.members} {self.mailbox.runner}"
        columns, extra, output = f"{step.name}=s{stamp}", None, b""
        if fails or self.job.host == self.world.schedule.black_hole or task.lease < task.ends:
            kind = "interrupted" if task.lease < task.ends else "exit"
            columns, extra = "", {"error": {"kind": kind, "message": kind, "exit_code": 1, "stage": "1"}}
        elif step.trip:
            return self._start_sending(opened, task, stamp)
        elif step.passes_files:
            column, extra = self.files.make(step, task.point, task.sees, stamp)
            columns = f"{step.name}=s{column}"
        elif step.outputs:
            output = stamp.encode()
            extra = {"parcel": [Entry("outputs/out", FILE, 0o644, len(output), sha256(output).hexdigest(), 10**18)]}
        opened.results.append(([task.attempt, 0, int(task.seconds * 1e6), 0, columns, 0, 0, extra], output))

    def _start_sending(self, opened: OpenStep, task: Task, stamp: str) -> None:
        column, copy, output = self.files.make_output(opened.step, task.point, task.sees, stamp)
        columns, extra = f"{opened.step.name}=s{column}", {"parcel": [copy._replace(path="outputs/x", target="")]}
        row = [task.attempt, 0, int(task.seconds * 1e6), 0, columns, 0, 0, extra]
        if self.job.wave:
            return opened.results.append((row, output))
        opened.made.append(Made(task.attempt, columns, [copy]))
        begins = opened.sending[-1][0] if opened.sending else self.world.now
        opened.sending.append((begins + opened.step.trip, row, output))

    @staticmethod
    def _tickets(opened: OpenStep) -> dict[str, str]:
        return {str(task.attempt): TURNSTILE for task in opened.running} if opened.step.has_turnstile else {}

    def _post(self, fields: dict[str, Any], note: StepReport | None) -> None:
        world, job = self.world, self.job
        parts, body = {note.step: note} if note else {}, b""
        for name, opened in self.steps.items():
            rows = [row for row, _ in opened.results]
            held = [task.attempt for task in (*opened.queue, *opened.running)] + [row[0] for row in rows]
            held += [row[0] for _, row, _ in opened.sending]
            saved = self._checkpoints(opened)
            pieces = [OutputPiece(row[0], 0, 0, len(output)) for row, output in opened.results if output]
            parts[name] = parts.pop(name, StepReport(name))._replace(
                running=[(task.attempt, max(0, world.now - task.began)) for task in opened.running],
                rows=rows,
                made=opened.made,
                pieces=pieces + [OutputPiece(attempt, CHECKPOINT, 0, len(data)) for attempt, data in saved.items()],
                saved=[Saved(attempt, [sha256(data).hexdigest()]) for attempt, data in saved.items()],
                tickets=self._tickets(opened),
                holding=held if "roll_call" in fields else (),
            )
            body += b"".join(output for _, output in opened.results) + b"".join(saved.values())
            opened.results, opened.made = [], []
        self._posted_at, self._posted_tickets = world.now, [part.tickets for part in parts.values() if part.tickets]
        allocation = Resources(job.cores, 0, job.memory, 1 << 40)
        stamp = world.now + self.mailbox.posted / 1e9  # a real clock never gives two the same
        news, self.files.news = self.files.news, []
        fields = {**fields, "files": news, "free_disk": 4 << 30, "relay": None if job.wave else self.files.address}
        report = Report(self.session, job.id, job.host, allocation, 0, stamp, list(parts.values()), **fields)
        self.mailbox.post(report, body + b"?" * self.garbles)
        self.garbles = False
        if world.chance.random() < world.schedule.repeat_chance and not job.wave:
            world.repeat_later(self.mailbox, report, body)
