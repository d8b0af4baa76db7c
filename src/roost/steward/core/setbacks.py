"""Whether a task that didn't succeed runs again, and how."""

from __future__ import annotations

from collections import Counter

from roost.common import failure
from roost.steward.core.model import Policy
from roost.store.records import Error, RetryState

_MOST_MISHAPS = 4
_MOST_DEATHS = 4
_MOST_TRIALS = 5


def after_error(before: RetryState, error: Error, host: str, policy: Policy, had: int, most: int) -> RetryState | None:
    """None if the failure is final. It `had` so much memory, and the largest machine has `most`."""
    kind = error["kind"]
    elsewhere = before._replace(failed_on=(*before.failed_on, host))
    if kind == failure.MISSING_FILE:
        return before._replace(lacking=(*before.lacking, host)) if host not in before.lacking else None
    if kind == failure.INTERRUPTED:
        return before._replace(mishaps=before.mishaps + 1) if before.mishaps < _MOST_MISHAPS else None
    if kind in (failure.HOST_FAULT, failure.DISK) and before.mishaps < _MOST_MISHAPS and host not in before.failed_on:
        return elsewhere._replace(mishaps=before.mishaps + 1)
    if before.failures >= policy.retries:
        return None
    if kind == failure.MEMORY:
        return before._replace(failures=before.failures + 1, memory=max(had, min(2 * had, most)))
    return elsewhere._replace(failures=before.failures + 1)


def after_death(before: RetryState, out_of_memory: bool) -> RetryState | None:
    """Its runner died under it. A first death is put down to the host, unless memory was the cause."""
    deaths = before.deaths + 1
    if deaths >= _MOST_DEATHS:
        return None
    return before._replace(deaths=deaths, alone=out_of_memory or deaths > 1)


class Suspicions:
    """Finds hosts on which everything fails, by trying one of their failed tasks somewhere else."""

    def __init__(self) -> None:
        self.streaks: dict[str, list[int]] = {}  # by host: the tasks that have failed since its last success
        self.trials: dict[int, str] = {}  # the task that tests each suspected host
        self._proven: set[str] = set()
        self._in_doubt: set[str] = set()
        self._acquittals: Counter[str] = Counter()
        self._patience: dict[str, int] = {}

    def paused(self, host: str) -> bool:
        return bool(self.trials) and host in self.trials.values()

    def on_failure(self, task: int, host: str) -> bool:
        """Whether this task should be tried elsewhere."""
        if task in self.trials:
            return host not in self._proven and host != self.trials[task]  # two hosts can both be bad
        streak = self.streaks.setdefault(host, [])
        streak.append(task)
        return len(streak) >= self._patience.get(host, 16 if host in self._proven else 3) and not self.paused(host)

    def acquit(self, task: int) -> None:
        """Its trial proved nothing. A host that has yet to finish any task soon gets another."""
        if host := self.trials.pop(task, None):
            failures = len(self.streaks.get(host, ()))
            self._patience[host] = max(64, 16 * failures) if host in self._proven else 2 * failures
            self._acquittals[host] += 1
            self._in_doubt.add(host)

    def unsettled(self) -> list[tuple[str, list[int]]]:
        """Acquitted hosts that have still finished nothing while others have: their trial's task may have been bad."""
        if not (self._in_doubt and self._proven):
            return []
        hosts, self._in_doubt = sorted(self._in_doubt - self._proven), set()
        hosts = [host for host in hosts if self._acquittals[host] < _MOST_TRIALS and not self.paused(host)]
        return [(host, self.streaks.get(host, [])) for host in hosts]

    def on_successes(self, tasks: list[int], host: str) -> list[tuple[str, list[int]]]:
        """Hosts now known to be bad, with the tasks that failed there."""
        self._proven.add(host)
        if not self.paused(host):
            self.streaks.pop(host, None)
        convicted = []
        for task in [task for task in tasks if task in self.trials] if self.trials else ():
            if self.trials[task] == host:
                self.acquit(task)
            else:
                suspect = self.trials.pop(task)
                convicted.append((suspect, self.streaks.pop(suspect, [])))
        return convicted
