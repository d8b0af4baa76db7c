"""Finding hosts on which all of a step's tasks fail, by trying one of their failed tasks somewhere else."""

from collections import Counter
from typing import NamedTuple

_MOST_TRIALS = 5
_FAILURES_OF_NEW_HOST, _FAILURES_OF_PROVEN_HOST = 3, 16  # in a row, before a trial


class Streak(NamedTuple):
    host: str
    tasks: list[int]  # that have failed there since its last success


class BadHostDetector:
    def __init__(self) -> None:
        self.trials: dict[int, str] = {}  # the task that tests each suspected host
        self._streaks: dict[str, list[int]] = {}
        self._proven: set[str] = set()  # hosts that have finished a task
        self._in_doubt: set[str] = set()
        self._trials_ended: Counter[str] = Counter()
        self._failures_allowed: dict[str, int] = {}

    def is_paused(self, host: str) -> bool:
        return bool(self.trials) and host in self.trials.values()

    def on_failure(self, task: int, host: str) -> bool:
        """Whether this task should be tried elsewhere."""
        if task in self.trials:
            return host not in self._proven and host != self.trials[task]  # two hosts can both be bad
        streak = self._streaks.setdefault(host, [])
        streak.append(task)
        usual = _FAILURES_OF_PROVEN_HOST if host in self._proven else _FAILURES_OF_NEW_HOST
        return len(streak) >= self._failures_allowed.get(host, usual) and not self.is_paused(host)

    def clear(self, task: int) -> None:
        """End a trial that proved nothing. A host that has yet to finish any task soon gets another."""
        if host := self.trials.pop(task, None):
            failures = len(self._streaks.get(host, ()))
            self._failures_allowed[host] = max(64, 16 * failures) if host in self._proven else 2 * failures
            self._trials_ended[host] += 1
            self._in_doubt.add(host)

    def due_another_trial(self) -> list[Streak]:
        """Cleared hosts that have still finished nothing while others have: their trial's task may have been bad."""
        if not (self._in_doubt and self._proven):
            return []
        hosts, self._in_doubt = sorted(self._in_doubt - self._proven), set()
        hosts = [host for host in hosts if self._trials_ended[host] < _MOST_TRIALS and not self.is_paused(host)]
        return [Streak(host, self._streaks.get(host, [])) for host in hosts]

    def on_successes(self, tasks: list[int], host: str) -> list[Streak]:
        """Returns the hosts that are now known to be bad."""
        self._proven.add(host)
        if not self.is_paused(host):
            self._streaks.pop(host, None)
        if not self.trials:
            return []
        bad = []
        for task in [task for task in tasks if task in self.trials]:
            if self.trials[task] == host:
                self.clear(task)
            else:
                suspect = self.trials.pop(task)
                bad.append(Streak(suspect, self._streaks.pop(suspect, [])))
        return bad
