"""A runner's worker processes: starting them, hearing from them, holding them to limits, replacing them."""

from __future__ import annotations

import marshal
import os
import signal
import sys
import time
from collections.abc import Container, Mapping
from contextlib import suppress

from roost.common import failure
from roost.common.redaction import Redactor
from roost.protocol.messages import Message
from roost.protocol.rows import ATTEMPT, Result
from roost.runner import processes
from roost.runner.environment import SetupFailed
from roost.runner.slot import FRAME, Slot
from roost.runner.work import worker
from roost.runner.work.task import live_logs

_LONGEST_BLINK = 2.0  # a longer gap between two watches means that the whole job stood still


class Member:
    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.pid = 0
        self.pipe = -1
        self.unread = b""
        self.ready = False
        self.reported = 0  # the last attempt that it finished
        self.resumed = (0, 0)  # an attempt, and how often a worker has died under it
        self.waited = (0.0, 0.0)  # a clock, and the time spent suspended or at turnstiles since

    def attempt(self) -> int | None:
        attempt = self.slot.token()[0]
        return attempt if attempt != self.reported else None


class Crew:
    """Make it before any thread: its workers are forks, which wait until `release`."""

    def __init__(self, folder: str, size: int, config: Message, memory: int) -> None:
        self.folder = folder
        self.config = config
        self.memory = memory
        self.members = [Member(Slot(folder, number)) for number in range(size)]
        self._left_by_setup: list[int] = []
        self._watched_at = self._weighed_at = time.time()
        gate, self._gate = os.pipe()
        for member in self.members:
            self._start(member, "", gate)
        os.close(gate)

    def release(self, config: Message) -> None:
        """`config` has all that workers need, with the command that starts one and each one's environment."""
        self.config = config
        self._left_by_setup = list({*processes.children(os.getpid())} - {member.pid for member in self.members})
        with open(f"{self.folder}/config", "wb") as file:
            marshal.dump(config, file, 4)
        os.write(self._gate, bytes(len(self.members)))

    def running(self) -> list[tuple[int, float]]:
        """Attempts under way, and for how long."""
        now = time.time()
        busy = [(attempt, member.slot.clock()) for member in self.members if (attempt := member.attempt())]
        return [(attempt, round(max(0, now - (clock or now)), 1)) for attempt, clock in busy]

    def read(self, member: Member) -> list[Result]:
        chunk = os.read(member.pipe, 1 << 20)
        if not chunk:
            return self._replace(member)
        data, start, results = member.unread + chunk, 0, []
        while start + FRAME.size <= len(data):
            end = start + FRAME.size + FRAME.unpack_from(data, start)[0]
            if end > len(data):
                break
            if end > start + FRAME.size:
                results.append(marshal.loads(data[start + FRAME.size : end]))
            start = end
        member.unread, member.ready = data[start:], True
        if results:
            member.reported = results[-1][0][ATTEMPT]
        return results

    def watch(self, details: Mapping[int, Message], waiting: Container[int], lapsed: Container[int]) -> None:
        """Condemn tasks that are over time or memory, or have lost their place at a turnstile."""
        now = time.time()
        elapsed, self._watched_at = now - self._watched_at, now
        busy = [(each, clock) for each in self.members if (clock := each.slot.clock()) and each.ready]
        busy = [(member, clock) for member, clock in busy if not member.slot.verdict()]
        for member, clock in busy:
            waited = member.waited[1] if member.waited[0] == clock else 0.0
            was_suspended = elapsed > _LONGEST_BLINK and clock < now - elapsed
            member.waited = (clock, waited + elapsed * (was_suspended or member.slot.number in waiting))
            if member.slot.number in lapsed:
                self._condemn(member, clock, failure.INTERRUPTED)
            elif self.config["timeout"] and now - clock - member.waited[1] > self.config["timeout"]:
                self._condemn(member, clock, failure.TIMEOUT)
        if now > self._weighed_at + max(0.09 if self.config["memory"] else 0.5, len(busy) / 100):
            self._weighed_at = now
            self._weigh([(member, clock) for member, clock in busy if now > clock + 0.05], details)

    def live_logs(self, attempt: int) -> list[bytes]:
        for member in self.members:
            if member.attempt() == attempt:
                return live_logs(member.slot, attempt, Redactor(self.config["secrets"].values()))
        return [b"", b""]

    def dismiss(self) -> None:
        for member in self.members:
            if member.pid:
                os.kill(member.pid, signal.SIGTERM)  # where there is no /proc, only a worker can find its task
                member.pid = 0

    def _weigh(self, busy: list[tuple[Member, float]], details: Mapping[int, Message]) -> None:
        sizes = []
        for member, clock in busy:
            family = member.slot.task_processes(member.pid)
            size = processes.resident(family)
            allowed = details.get(member.slot.token()[0], {}).get("memory") or self.config["memory"]
            if size > (allowed or self.memory // len(self.members)):
                size = processes.proportional(family)
            member.slot.weigh(clock, size)
            sizes.append((size, member.slot.number, clock))
            if allowed and size > allowed:
                self._condemn(member, clock, failure.MEMORY)
        if not self.config["memory"] and sum(size for size, _, _ in sizes) > self.memory:
            _, number, clock = max(sizes)  # or HTCondor would end them all
            self._condemn(self.members[number], clock, failure.MEMORY)

    def _condemn(self, member: Member, clock: float, kind: str) -> None:
        member.slot.condemn(clock, kind)
        if member.slot.calling() and member.slot.clock() == clock:
            processes.kill(processes.family(member.pid))

    def _start(self, member: Member, death: str, gate: int | None = None) -> None:
        member.pipe, theirs = os.pipe()
        member.unread, member.ready = b"", False
        member.pid = os.fork()
        if not member.pid:
            try:
                self._become_worker(member.slot, theirs, death, gate)
            except BaseException:
                sys.__excepthook__(*sys.exc_info())
            os._exit(1)
        os.close(theirs)

    def _become_worker(self, slot: Slot, results: int, death: str, gate: int | None) -> None:
        os.setpgid(0, 0)
        signal.set_wakeup_fd(-1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(f"{slot.folder}/worker.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), 2)
        os.dup2(2, 1)
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, results, gate}:
            with suppress(OSError):
                os.close(descriptor)
        if gate is not None and not os.read(gate, 1):
            return
        config = worker.read_config(self.folder)
        # The user's Python needs its own interpreter, and a fork made after threads began isn't safe to go on with.
        if gate is None or config["has_calls"]:
            os.set_inheritable(results, True)
            words = [*config["command"], self.folder, str(slot.number), str(results), death]
            os.execve(words[0], words, config["environments"][slot.number])
        os.close(gate)
        worker.serve(self.folder, slot.number, results, death)

    def _replace(self, member: Member) -> list[Result]:
        os.close(member.pipe)
        processes.kill([member.pid])
        code = os.waitstatus_to_exitcode(os.waitpid(member.pid, 0)[1])
        member.pid = 0
        processes.kill_children(spare=[*self._left_by_setup, *(other.pid for other in self.members)])
        if not member.ready:
            with open(f"{member.slot.folder}/worker.log", errors="replace") as log:
                python = self.config.get("command", ["Python"])[0]
                raise SetupFailed(f"{python} can't run tasks (it must be 3.9 or newer): {log.read()[-500:]}")
        attempt = member.attempt()
        if attempt is None:
            self._start(member, "")
            return []
        member.resumed = (attempt, member.resumed[1] + 1 if member.resumed[0] == attempt else 1)
        how = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        told_to_stop = code == 128 + signal.SIGTERM
        if member.slot.clock() and not told_to_stop and member.resumed[1] <= len(self.config["stages"]):
            self._start(member, f"its process ended with {how}")
            return []
        member.reported = attempt
        member.slot.set_clock(0)
        self._start(member, "")
        error = failure.Failure(failure.INTERRUPTED, f"its worker ended with {how}").as_dict()
        return [((attempt, int(time.time() * 1e3), 0, 0, "", 0, 0, {"error": error}), b"")]
