"""The thread that does all of a runner's talking, so that a stalled link never stalls its tasks."""

from __future__ import annotations

import errno
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from roost.protocol.config import Timing
from roost.protocol.envelope import Damaged
from roost.protocol.mailbox import Heartbeat, Mailbox
from roost.protocol.orders import Order
from roost.protocol.polling import Polling, gathering_time
from roost.protocol.reports import Report, StepReport
from roost.protocol.rows import Result
from roost.runner.mail.outbox import BODY_LIMIT, Outbox

_FAREWELL_PATIENCE = 10.0  # how long a runner that is leaving waits for each of its last reports to go
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EIO)  # Chirp has no code for a quota


class Note(NamedTuple):
    """What one report says besides how the runner and its steps are doing. The fields are a Report's."""

    steps: Sequence[StepReport] = ()
    cached: Sequence[str] = ()
    roll_call: int | None = None
    left: str | None = None
    fault: str | None = None


class MailThread(threading.Thread):
    def __init__(
        self,
        mailbox: Mailbox,
        timing: Timing,
        describe: Callable[[], Report],
        on_orders: Callable[[list[Order]], None],
        on_cut_off: Callable[[str], None],
    ) -> None:
        """The functions are called in this thread. `describe` gives what every report says of the runner."""
        super().__init__(daemon=True)
        self.hungry = True  # whether to look for orders often
        self.has_steward = True  # false where messages only come home with the job
        self._mailbox = mailbox
        self._timing = timing
        self._describe = describe
        self._on_orders = on_orders
        self._on_cut_off = on_cut_off
        self._lock = threading.Lock()  # guards the next three
        self._outboxes: dict[str, Outbox] = {}
        self._discarded: list[Outbox] = []
        self._notes: deque[Note] = deque()
        self._wake = threading.Event()
        self._due = True  # a report should go now; the first one introduces the runner
        self._has_results = False
        self._farewell: Note | None = None
        self._posted_at = self._progress_at = self._heartbeat_changed_at = time.monotonic()
        self._read_heartbeat_at = 0.0
        self._heartbeat = Heartbeat()
        self._polling = Polling(timing)
        self._has_mail = False

    def add_outbox(self, outbox: Outbox, cached: Sequence[str]) -> None:
        """The steward learns what is cached no later than it first hears of the step."""
        with self._lock:
            self._outboxes[outbox.step] = outbox
            if cached:
                self._notes.appendleft(Note(cached=cached))
        if cached:
            self._wake.set()

    def discard_outbox(self, step: str) -> None:
        with self._lock:
            if step in self._outboxes:
                self._discarded.append(self._outboxes.pop(step))
        self._wake.set()

    def send_results(self, outbox: Outbox, results: list[Result], urgent: bool) -> None:
        outbox.results.extend(results)
        if urgent:
            self.report_now()
        else:
            self.report_soon()

    def report_soon(self) -> None:
        """With whatever else gathers in the next moment."""
        if not self._has_results:
            self._has_results = True
            self._wake.set()

    def send(self, note: Note) -> None:
        with self._lock:
            self._notes.append(note)
        self._wake.set()

    def report_now(self) -> None:
        self._due = True
        self._wake.set()

    def look_for_orders(self) -> None:
        self._has_mail = True
        self._wake.set()

    def say_farewell(self, note: Note) -> None:
        """Send all that is left and then this, and wait for as long as that gets anywhere."""
        self._progress_at = time.monotonic()
        self._farewell = note
        self._wake.set()
        while self.is_alive() and time.monotonic() < self._progress_at + _FAREWELL_PATIENCE:
            self.join(0.5)

    def run(self) -> None:
        try:
            self._serve()
        except (OSError, Damaged) as error:
            # Last words go to the same disk, and a job whose output HTCondor can't deliver keeps its slot for minutes.
            has_no_room = getattr(error, "errno", None) in _NO_ROOM
            self._on_cut_off("" if has_no_room else f"its messages can't be exchanged with the submit side: {error}")

    def _serve(self) -> None:
        while True:
            self._wake.clear()
            farewell = self._farewell
            if self._notes or self._due or (self._has_results and (farewell or time.monotonic() >= self._report_at())):
                self._post()
                self._polling.on_report(time.monotonic(), self.hungry)
            elif farewell:
                self.send(farewell)
                return self._post()
            elif time.monotonic() >= self._report_at():
                self._post()
            if self._has_mail or time.monotonic() >= self._polling.due_at:
                self._collect()
            self._check_heartbeat()
            while self._discarded:
                self._discarded.pop().dispose()
            if not (self._notes or self._due or farewell):
                self._wake.wait(min(self._polling.due_at, self._report_at()) - time.monotonic())

    def _report_at(self) -> float:
        """When the next report is due, if nothing urgent comes up."""
        if self._has_results:
            return self._posted_at + min(gathering_time(self._polling.runners), self._timing.heartbeat)
        return self._posted_at + self._timing.heartbeat if self.has_steward else math.inf

    def _collect(self) -> None:
        self._has_mail = False
        if orders := self._mailbox.collect():
            self._on_orders(orders)
        self._polling.on_look(time.monotonic(), self.hungry)

    def _post(self) -> None:
        self._due = self._has_results = False
        with self._lock:
            note = self._notes.popleft() if self._notes else Note()
            outboxes = list(self._outboxes.values())
        noted = {report.step: report for report in note.steps}
        steps: list[StepReport] = []
        body: list[bytes] = []
        room = BODY_LIMIT
        for outbox in outboxes:
            report, part, size = outbox.take(noted.pop(outbox.step, StepReport(outbox.step)), room)
            steps.append(report)
            body.append(part)
            room -= size
            if size or report.fault:
                self._after_taking(outbox, report)
        if room <= 0:
            self._due = True
        fields = note._replace(steps=[*steps, *noted.values()])._asdict()
        self._deliver(self._describe()._replace(**fields), b"".join(body))

    def _after_taking(self, outbox: Outbox, report: StepReport) -> None:
        with self._lock:
            if self._outboxes.get(outbox.step) is not outbox:
                return
            del self._outboxes[outbox.step]
            if report.fault:
                self._discarded.append(outbox)
            else:
                self._outboxes[outbox.step] = outbox  # now the last, so that its large files hold up no other step

    def _deliver(self, report: Report, body: bytes) -> None:
        started, refusals = time.monotonic(), 0
        while True:
            try:
                self._mailbox.post(report, body)
                break
            except OSError as error:
                if not isinstance(error, ConnectionError):
                    refusals += 1
                if refusals > 3 or time.monotonic() > started + self._timing.steward_silence:
                    raise
                time.sleep(0.5)
        self._posted_at = self._progress_at = time.monotonic()

    def _check_heartbeat(self) -> None:
        now = time.monotonic()
        if not self.has_steward or now < self._read_heartbeat_at:
            return
        self._read_heartbeat_at = now + self._timing.heartbeat
        try:
            heartbeat = self._mailbox.heartbeat()
        except OSError:
            heartbeat = self._heartbeat
        if heartbeat != self._heartbeat:
            self._heartbeat, self._heartbeat_changed_at = heartbeat, now
            self._polling.runners = heartbeat.runners
        elif now > self._heartbeat_changed_at + self._timing.steward_silence:
            raise TimeoutError("the steward has been silent for too long")
