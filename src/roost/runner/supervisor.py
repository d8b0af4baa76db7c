"""A runner's main loop: bunches in from the postman, tasks out to the crew, and results back."""

from __future__ import annotations

import os
import select
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Optional

from roost.common.manifest import entries_from
from roost.protocol.mailbox import Mailbox
from roost.protocol.messages import LOCAL, WAVE, Message, Timing
from roost.protocol.rows import ATTEMPT, EXTRA, Result
from roost.runner import processes
from roost.runner.crew import Crew
from roost.runner.dispatch import Dispatch
from roost.runner.environment import Environment, SetupFailed
from roost.runner.mail.postman import Postman
from roost.runner.seat import Seat, host_is_closing
from roost.runner.supply.supplies import Supplies
from roost.runner.taskqueue import TaskQueue
from roost.runner.tickets import Tickets
from roost.runner.work.scratch import Scratch

_WAVE_SECONDS = 600  # a wave brings nothing home until it ends
Tasks = list[tuple[int, str, Optional[Message]]]


def _rung(bell: int) -> bool:
    """False if the other end has closed."""
    try:
        return bool(os.read(bell, 4096))
    except ConnectionError:
        return False


class Supervisor:
    def __init__(self, mode: str, job: str, seat: Seat, mailbox: Mailbox, crew: Crew, supplies: Supplies) -> None:
        self.mode = mode
        self.seat = seat
        self.config = config = crew.config
        self.folder = folder = crew.folder
        self.supplies = supplies
        self.timing = Timing(*config["timing"])
        self.slots = len(crew.members)
        self.identity = {
            "run": config["run"],
            "job": job,
            "host": seat.host,
            "slots": self.slots,
            "memory": seat.memory,
        }
        self.crew = crew
        self.queue = TaskQueue(folder)
        self.tickets = Tickets(f"{folder}/tickets")
        self.postman = Postman(mailbox, f"{folder}/outbox", self.timing, self._state, self._later(self._on_message))
        self.postman.has_steward = mode != WAVE
        self.dispatch = Dispatch(config, f"{folder}/outbox")
        self.bunches: set[int] = set()
        self.details: dict[int, Message] = {}
        self.unsupplied: dict[int, None] = {}
        self.unfinished: set[int] = set()
        self.unreported = 0
        self.followed: dict[int, list[bytes]] = {}
        self.ready = self.closing = False
        self.farewell: Message | None = None
        self.to_supply: SimpleQueue[Tasks] = SimpleQueue()
        self._chores: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._bell, self._ringer = os.pipe()
        self._began = self._renewed_at = self._looked_at = self._watched_at = time.monotonic()

    def run(self) -> Message:
        """Work until it is time to go. Returns what was said last."""
        os.set_blocking(self._ringer, False)
        signal.set_wakeup_fd(self._ringer, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._leave({"left": "it was told to stop"}))
        self.postman.send(self.supplies.introduction())
        self.postman.start()
        if not self.config["pem"]:
            self._start_supplying()
        try:
            while self.farewell is None:
                self._turn()
        except (SetupFailed, OSError) as error:
            self.farewell = {"left": "it can't work here", "fault": self.dispatch.redactor.text(str(error))}
        finally:
            self.crew.dismiss()
            processes.kill_children()
        if self.farewell["left"]:
            self.tickets.wanted = {}
            self.postman.say_farewell(self.farewell)
            while self.postman.is_alive() and time.monotonic() < self.postman.progress_at + 10:
                self.postman.join(0.5)
        return self.farewell

    def _turn(self) -> None:
        members = {member.pipe: member for member in self.crew.members}
        events = select.poll()
        for descriptor in (self._bell, self.tickets.bell, *members, *([0] if self.mode == LOCAL else [])):
            events.register(descriptor, select.POLLIN)
        if self.queue.overflowing:
            events.register(self.queue.writer, select.POLLOUT)
        for descriptor, _ in events.poll(100 if self.unfinished else 1000):
            if self.farewell:
                return  # whatever a task reports after a signal may be cut short
            if descriptor in members:
                self._on_results(self.crew.read(members[descriptor]))
            elif descriptor == self.queue.writer:
                self.queue.feed()
            elif not _rung(descriptor):
                self._leave({"left": "its steward has gone"})
            elif descriptor == 0:
                self.postman.look()
            elif descriptor == self.tickets.bell:
                self._tend_tickets(time.monotonic())
        while not self._chores.empty():
            self._chores.get()()
        self._keep_watch(time.monotonic())
        if self.closing and not self.unfinished:
            self._leave({"left": "its time was up"})
        elif len(self.unfinished) > 16 * self.slots and not self.tickets.wanted:
            time.sleep(0.002 if self.unreported > 500 else 0.01)  # wake once for many quick results

    def _later(self, handle: Callable[[Message], None]) -> Callable[[Message], None]:
        """Wrap a handler so that other threads can have this one call it."""

        def hand_over(message: Message) -> None:
            self._chores.put(lambda: handle(message))
            with suppress(BlockingIOError):
                os.write(self._ringer, b"!")

        return hand_over

    def _leave(self, farewell: Message) -> None:
        self.farewell = self.farewell or farewell

    def _state(self) -> Message:
        return {
            **self.identity,
            **self.supplies.traffic(),
            "clock": time.time(),
            "stamp": time.monotonic(),
            "running": self.crew.running(),
            "tickets": self.tickets.wanted,
            "ready": self.ready,
            "closing": self.closing,
        }

    def _on_message(self, message: Message) -> None:
        if "gone" in message or "stop" in message:
            self._leave({"left": "", "gone": message.get("gone")})
        if "peers" in message and not self.bunches:  # a second steward's could close a circle
            self.supplies.set_peers([tuple(peer) for peer in message["peers"]])
        if "first" in message and message["first"] not in self.bunches:
            self._on_bunch(message)
        if "take_back" in message:
            self._give_back(message["take_back"])
        for ticket in message.get("granted", ()):
            self.tickets.grant(ticket, message["stamp"] + self.timing.lease)
        for ticket, reason in message.get("refused", {}).items():
            self.tickets.refuse(ticket, reason)
        if "roll_call" in message:
            holding = [*self.unfinished, *self.postman.unsent()]
            self.postman.send({**self.supplies.introduction(), "roll_call": message["roll_call"], "holding": holding})
        if "follow" in message:
            self.followed.setdefault(message["follow"], [])

    def _on_bunch(self, bunch: Message) -> None:
        if self.config["pem"] and not self.bunches:
            self._start_supplying()  # only now are its peers known
        self.bunches.add(bunch["first"])
        attempts = range(bunch["first"], bunch["first"] + len(bunch["points"]))
        details = bunch.get("details") or [None] * len(attempts)
        for attempt, each in zip(attempts, bunch.get("details") or ()):
            if each:
                self.details[attempt] = each
                if "inputs" in each:
                    each["inputs"] = bunch["input_sets"][each["inputs"]]
        if bunch["bar"]:
            self.dispatch.bar = tuple(bunch["bar"])
        self.unfinished.update(attempts)
        tasks = list(zip(attempts, bunch["points"], details))
        if bunch.get("input_sets"):
            self.unsupplied.update(dict.fromkeys(attempts))
            self.to_supply.put(tasks)
        else:
            self.queue.add(tasks)
        if self.closing:
            self._give_back(len(self.unfinished))
        self._note_hunger()

    def _start_supplying(self) -> None:
        threading.Thread(target=self._supply, daemon=True).start()

    def _supply(self) -> None:
        """In a thread: fetch the common inputs, run `setup`, and then fetch each task's own."""
        try:
            self.supplies.hold(entries_from(self.config["inputs"]))
            environment = Environment(self.config, self.seat, self.folder)
            environment.install_roost_cp()
            if self.config["setup"]:
                Scratch(f"{self.folder}/setup", self.supplies.folder, entries_from(self.config["inputs"])).prepare()
                environment.run_setup(f"{self.folder}/setup")
            self._later(self._on_ready)({"environment": environment})
            while True:
                for task in self.to_supply.get():
                    if task[0] in self.unsupplied:
                        self.supplies.hold(entries_from((task[2] or {}).get("inputs", ())))
                        self._later(self._on_supplied)({"task": task})
        except (SetupFailed, OSError) as error:
            self._later(self._leave)({"left": "it can't work here", "fault": self.dispatch.redactor.text(str(error))})

    def _on_ready(self, news: Message) -> None:
        environment: Environment = news["environment"]
        config = {
            **{key: value for key, value in self.config.items() if key != "pem"},
            "blobs": self.supplies.folder,
            "command": environment.python(),
            "task_env": environment.per_task,
            "environments": [environment.of_slot(number) for number in range(self.slots)],
        }
        self.crew.release(config)
        self.ready = True
        self.postman.send({})

    def _on_supplied(self, news: Message) -> None:
        attempt, _, details = news["task"]
        if attempt in self.unsupplied:
            del self.unsupplied[attempt]
            self.queue.add([news["task"]])
        else:
            self.supplies.release(entries_from((details or {}).get("inputs", ())))

    def _give_back(self, count: int) -> None:
        attempts = [self.unsupplied.popitem()[0] for _ in range(min(count, len(self.unsupplied)))]
        for attempt in attempts:
            self.details.pop(attempt, None)
        queued = self.queue.take_back(count - len(attempts))
        for attempt in queued:
            self._forget(attempt)
        self.unfinished.difference_update(attempts, queued)
        self.postman.send({"returned": attempts + queued})

    def _forget(self, attempt: int) -> None:
        if details := self.details.pop(attempt, None):
            self.supplies.release(entries_from(details.get("inputs", ())))

    def _on_results(self, results: list[Result]) -> None:
        results = self.dispatch.prepared(results, self.details)
        if [row for row, _ in results if row[EXTRA] and row[EXTRA].pop("altered", False)]:
            self._close()  # the next runner verifies its cache afresh
        for row, _ in results if self.details else ():
            self._forget(row[ATTEMPT])
        self.unfinished.difference_update([row[ATTEMPT] for row, _ in results])
        self.unreported += len(results)
        self._note_hunger()
        urgent = self.unreported >= len(self.unfinished) - self.slots
        self.unreported *= not urgent
        self.postman.send_results(results, urgent)

    def _note_hunger(self) -> None:
        self.postman.hungry = len(self.unfinished) <= self.slots or bool(self.tickets.wanted)

    def _close(self) -> None:
        """Finish the tasks under way, and start no more."""
        if not self.closing:
            self.closing = True
            self._give_back(len(self.unfinished))

    def _keep_watch(self, now: float) -> None:
        if self.mode == WAVE and self.bunches and not self.unfinished:
            self._leave({"left": "its wave is done"})
        if now < self._watched_at + 0.09:
            return
        self._watched_at = now
        if self.unfinished or self.tickets.wanted:
            self._tend_tickets(now)
            self.crew.watch(self.details, self.tickets.waiting_slots(), self.tickets.lapsed_slots(now))
        if now > self._looked_at + 1:
            self._looked_at = now
            self._send_live_logs()
            lifetime = _WAVE_SECONDS if self.mode == WAVE else self.timing.lifetime
            # A runner that is slow to get going must still do something, or the next would fare no better.
            expired = now > self._began + lifetime and (self.crew.running() or not self.unfinished)
            if self.mode != LOCAL and (expired or host_is_closing(self.seat)):
                self._close()

    def _tend_tickets(self, now: float) -> None:
        changed = self.tickets.scan()
        if self.mode == WAVE:
            for ticket in self.tickets.wanted:
                self.tickets.refuse(ticket, "turnstiles need Chirp, which this pool has switched off")
        elif changed or (self.tickets.wanted and now > self._renewed_at + self.timing.lease / 6):
            self._renewed_at = now
            self._note_hunger()
            self.postman.send({})

    def _send_live_logs(self) -> None:
        running = dict(self.crew.running()) if self.followed else {}
        for attempt, sent in list(self.followed.items()):
            if attempt in running and (logs := self.crew.live_logs(attempt)) != sent:
                self.followed[attempt] = logs
                texts = [self.dispatch.redactor.text(log) for log in logs]
                self.postman.send({"live": [attempt, *texts]})
