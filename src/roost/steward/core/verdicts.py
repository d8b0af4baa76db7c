"""What becomes of an attempt that has ended: a result, another try, or doubt about its host."""

from __future__ import annotations

from typing import Any

from roost.common import failure
from roost.humanize import counted
from roost.protocol.rows import ATTEMPT, EXTRA, MICROS, PEAK, has_failed
from roost.steward.core.backlog import Place
from roost.steward.core.board import Part
from roost.steward.core.fleet import Loss
from roost.steward.core.model import Report
from roost.steward.core.pacing import Runner
from roost.steward.core.setbacks import after_death, after_error
from roost.store.records import FIRST_TRY, RetryState

_MAY_BE_THE_HOSTS_FAULT = (
    failure.EXIT,
    failure.EXCEPTION,
    failure.CRASH,
    failure.OUTPUTS,
    failure.COLUMNS,
    failure.DISK,
)


class Verdicts(Part):
    def on_rows(self, runner: Runner, report: Report) -> None:
        held = self.board.held(runner)
        rows = list({row[ATTEMPT]: row for row in report.rows if row[ATTEMPT] in held}.values())
        if not rows:
            return
        runner.time(sum([row[MICROS] for row in rows]) / 1e6, len(rows), self.board.now)
        failed = [row for row in rows if has_failed(row)]
        if failed:
            rows = [row for row in rows if not has_failed(row)]
        succeeded = [held[row[ATTEMPT]] for row in rows]
        rows += [row for row in failed if self._is_final(runner, row)]
        if rows:
            self.board.record(
                {"is": "results", "runner": runner.id, "host": runner.host, "skew": report.skew, "rows": rows}
            )
            self.fleet.on_progress()
        if succeeded:
            self.hosts.pardon(runner.host)
            for host, tasks in self.suspicions.on_successes(succeeded, runner.host):
                self._convict(host, tasks)
        for host, tasks in self.suspicions.unsettled():
            self._retry_elsewhere(host, tasks)

    def _is_final(self, runner: Runner, row: list[Any]) -> bool:
        """Deal with a failed attempt."""
        task, error = self.board.held(runner)[row[ATTEMPT]], row[EXTRA]["error"]
        before = self.ledger.retries.get(task, FIRST_TRY)
        setbacks = None
        if error["kind"] == failure.HOST_FAULT:
            self.hosts.strike(runner.host, error["message"])
        if error["kind"] in _MAY_BE_THE_HOSTS_FAULT:
            setbacks = self._second_opinion(task, before, runner.host)
        if setbacks is None:
            self.suspicions.acquit(task)
            had = before.memory or self.policy.memory or max(row[PEAK] << 10, runner.memory // runner.slots)
            most = self.hosts.most_memory(default=had)
            setbacks = after_error(before, error, runner.host, self.policy, had, most)
        if setbacks:
            self.board.release(runner.id, [row[ATTEMPT]], setbacks)
        return setbacks is None

    def _second_opinion(self, task: int, before: RetryState, host: str) -> RetryState | None:
        """A free try on another host, where this one may be to blame."""
        tried = (*before.failed_on, host)
        suspected = host in self.hosts.banned or self.suspicions.on_failure(task, host)
        if not suspected or len(set(tried)) > 3 or not self.hosts.another(self.needs.homes(task), tried):
            return None
        if host not in self.hosts.banned:
            self.suspicions.trials.setdefault(task, host)
        return before._replace(failed_on=tried)

    def _retry_elsewhere(self, host: str, tasks: list[int]) -> None:
        """Take back one failure, as a further trial of its host."""
        for task in tasks:
            result, homes = self.ledger.result(task), self.needs.homes(task)
            if result and result.error and result.host == host and self.hosts.another(homes, [host]):
                self.suspicions.trials[task] = host
                self.board.record({"is": "forget", "points": [self.ledger.points[task]]})
                self.backlog.add(Place(homes, avoid=frozenset([host])), [task])
                return

    def _convict(self, host: str, tasks: list[int]) -> None:
        results = [(task, self.ledger.result(task)) for task in dict.fromkeys(tasks)]
        wronged = {task: result.error for task, result in results if result and result.error and result.host == host}
        example = f" ({next(iter(wronged.values()))['message']})" if wronged else ""
        self.hosts.ban(
            host, f"{counted(len(tasks), 'task')} in a row failed there{example}, and one then worked elsewhere"
        )
        self.board.record({"is": "forget", "points": [self.ledger.points[task] for task in wronged]})
        self.board.queue(list(wronged), first=True)

    def blame(self, loss: Loss, attempt: int) -> None:
        runner = loss.runner
        task = self.board.held(runner)[attempt]
        before = self.ledger.retries.get(task, FIRST_TRY)
        if loss.out_of_memory and before.alone:
            kind, message = failure.MEMORY, f"it outgrew its job's memory on {runner.host}: {loss.cause}"
            most = self.hosts.most_memory(default=runner.memory)
            setbacks = after_error(before, {"kind": kind}, runner.host, self.policy, runner.memory, most)
        else:
            kind, message = failure.CRASH, f"its runner died each time it ran, last on {runner.host}: {loss.cause}"
            setbacks = after_death(before, loss.out_of_memory)
        if setbacks:
            self.board.release(runner.id, [attempt], setbacks)
        else:
            self.board.fail([task], message, kind, runner=runner.id, attempts=[attempt])
