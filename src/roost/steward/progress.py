"""Keeping a step's status file up to date."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Unpack

from roost.common import failure
from roost.files import write_json
from roost.humanize import task_name
from roost.protocol.reports import StepReport
from roost.store import states
from roost.store.journal import read_logs
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.records import Result
from roost.store.status_file import FailureExample, FailureGroup, StepFacts, read_facts
from roost.store.tables import cause_of

_UNENDED = (states.RUNNING, states.INTERRUPTED, states.WAITING)
_RATE_WINDOW = 60.0
_MOST_CAUSES, _MOST_EXAMPLES, _STDERR_LINES = 8, 3, 12


class Progress:
    """One that takes over a running step starts from what the last writer knew, so the counts never fall back."""

    def __init__(self, layout: StepLayout, run: str, session: str) -> None:
        self.layout = layout
        self.facts = StepFacts(run=run, state=states.RUNNING, started=time.time())
        earlier = read_facts(layout)
        if earlier.get("run") == run and earlier["state"] in (states.RUNNING, states.WAITING):
            self.facts = {**earlier, "state": states.RUNNING, "error": None}
        self.facts["session"] = session
        if "dag" in earlier:  # these two outlast a run
            self.facts["dag"] = earlier["dag"]
        if "success" in earlier:
            self.facts["success"] = earlier["success"]
        self._history: deque[tuple[float, int]] = deque()
        self._due = 0.0
        self._failures_at: tuple[int, str | None] | None = None  # how many there were, and the last

    @staticmethod
    def ended_as(layout: StepLayout, session: str) -> str | None:
        """The state in which an earlier steward of this session left the step, if it saw it to its end."""
        earlier = read_facts(layout)
        has_ended = earlier.get("session") == session and earlier["state"] not in _UNENDED
        return earlier["state"] if has_ended else None

    @staticmethod
    def reopen(layout: StepLayout, session: str) -> None:
        """Have a step that this session has begun wait to start again."""
        earlier = read_facts(layout)
        if earlier.get("session") == session:
            earlier.pop("rows", None)
            write_json(layout.status, {**earlier, "state": states.WAITING, "waits": [], "note": None})

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def hasten(self) -> None:
        """Make the next count due at once."""
        self._due = time.monotonic()

    def write(self, **facts: Unpack[StepFacts]) -> None:
        began = time.monotonic()
        if any(self.facts.get(key) != value for key, value in facts.items()) or not self._due:
            self.facts.update(facts)
            self.facts["updated"] = time.time()
            if not self._due:  # its first write
                self.layout.create()
            write_json(self.layout.status, self.facts)
        self._due = began + max(0.5, 20 * (time.monotonic() - began))

    def count(self, ledger: Ledger, unfinished: int, **facts: Unpack[StepFacts]) -> None:
        began = time.monotonic()
        total, failed = len(ledger.points), len(ledger.failed)
        mark = (failed, next(reversed(ledger.failed), None))
        if mark != self._failures_at:
            self._failures_at, facts["failures"] = mark, self._failures(ledger)
        facts["evictions"] = sum(retry.evictions for retry in ledger.retries.values())
        facts["total"], facts["done"], facts["failed"] = total, total - unfinished - failed, failed
        facts["pending"] = unfinished - facts.setdefault("running", 0)
        facts["rate"] = self._rate(total - unfinished)
        self.write(**facts)
        self._due += 20 * (time.monotonic() - began)

    def stop(self, ledger: Ledger, **facts: Unpack[StepFacts]) -> None:
        """The count once no task is running."""
        facts["hosts"], facts["needed"] = {}, {}
        self.count(ledger, len(ledger.pending()), **facts)

    def _rate(self, finished: int) -> float | None:
        """Over the last minute, or the last few tasks if that is longer."""
        now = time.monotonic()
        if not self._history or finished != self._history[-1][1]:
            self._history.append((now, finished))
        while len(self._history) > 8 and self._history[1][0] < now - _RATE_WINDOW:
            self._history.popleft()
        (start, before), (end, after) = self._history[0], self._history[-1]
        return (after - before) / (end - start) if after > before and end > start else None

    def _failures(self, ledger: Ledger) -> list[FailureGroup]:
        groups: dict[tuple[str, str, int, str], list[str]] = {}
        for point in ledger.failed:
            error = ledger.results[point].error
            assert error
            exception = error["message"].partition(":")[0] if error["kind"] == failure.EXCEPTION else ""
            groups.setdefault((error["kind"], error["stage"], error["exit_code"], exception), []).append(point)
        return [
            {
                "kind": key[0],
                "cause": cause_of(ledger.results[points[0]]),
                "count": len(points),
                "hosts": sorted({ledger.results[point].host for point in points} - {""})[:20],
                "examples": [self._example(ledger, point, ledger.results[point]) for point in points[:_MOST_EXAMPLES]],
            }
            for key, points in islice(sorted(groups.items(), key=lambda item: -len(item[1])), _MOST_CAUSES)
        ]

    def _example(self, ledger: Ledger, point: str, result: Result) -> FailureExample:
        stderr = read_logs(self.layout.logs, result)[1][-2000:].decode(errors="replace").splitlines()[-_STDERR_LINES:]
        return {
            "task": task_name(point, ledger.labels),
            "host": result.host,
            "cause": cause_of(result),
            "stderr": stderr,
        }


class Traffic:
    """The bytes that runners have fetched. Each tells its own total, so the next steward needs their last ones too."""

    def __init__(self, earlier: StepFacts) -> None:
        self._totals: dict[str, int] = {"from_submit": 0, "from_peers": 0, **earlier.get("traffic", {})}
        self._told: dict[str, dict[str, int]] = dict(earlier.get("traffic_by_runner", {}))

    def hear(self, runner: str, report: StepReport) -> None:
        before = self._told.get(runner, {})
        self._told[runner] = {"from_submit": report.from_submit, "from_peers": report.from_peers}
        for key, count in self._told[runner].items():
            self._totals[key] += count - before.get(key, 0)

    def facts(self, is_present: Callable[[str], object], read: Mapping[str, int] = {}) -> StepFacts:
        """`read` counts the held files that tasks have read under this steward."""
        totals = {key: self._totals.get(key, 0) + read.get(key, 0) for key in {**self._totals, **read}}
        told = {runner: counts for runner, counts in self._told.items() if is_present(runner)}
        return {"traffic": totals, "traffic_by_runner": told}
