"""Jobs that do a step no good: when to ask for more, and when to give up."""

from roost.scheduler.events import JobsSubmitted
from roost.scheduler.model import NO_LIMIT

_MOST_FRUITLESS, _MOST_FAILED_HOSTS = 10, 100
_SAME_TROUBLE = 3.0  # jobs that go within this many seconds, as when a network fails, count once
_LONGEST_PAUSE = 30.0
_FINAL_TRIES = 3


class FruitlessJobs:
    """Counts the times that a step's jobs were lost since one of its tasks last finished."""

    def __init__(self) -> None:
        self.count = 0
        self.last_cause = ""
        self.failed_hosts: set[str] = set()  # that couldn't start a task, since one last could
        self.retry_at = 0.0  # when more jobs may be asked for
        self._counted_at = -_SAME_TROUBLE

    def add(self, cause: str, now: float) -> None:
        if now >= self._counted_at + _SAME_TROUBLE:
            self.count, self._counted_at = self.count + 1, now
        self.last_cause, self.retry_at = cause, now + 0.25

    def add_failed_host(self, host: str, cause: str, now: float) -> None:
        """Such a host is soon avoided, so the next job has a better chance."""
        self.failed_hosts.add(host)
        self.last_cause, self.retry_at = f"on {host}, {cause}", now + 0.25

    def reason_to_give_up(self) -> str | None:
        if len(self.failed_hosts) >= _MOST_FAILED_HOSTS:
            return f"{len(self.failed_hosts)} hosts in a row couldn't start a task. The last: {self.last_cause}"
        if self.count < _MOST_FRUITLESS:
            return None
        return f"{self.count} times in a row, jobs ended before any task did. The last: {self.last_cause}"


class Refusals:
    """When the pool won't take a step's jobs, it asks for fewer, and then less often."""

    def __init__(self) -> None:
        self.cause = ""  # of the last submission's refusal
        self._most_jobs = NO_LIMIT
        self._retry_at = self._pause = 0.0
        self._final_ones = 0

    def jobs_allowed(self, now: float) -> int:
        """In the next submission."""
        return self._most_jobs if now >= self._retry_at else 0

    def on_submitted(self, event: JobsSubmitted, now: float) -> None:
        if event.jobs:
            self.cause, self._pause, self._final_ones = "", 0.0, 0
            self._most_jobs = min(2 * self._most_jobs, NO_LIMIT)
        elif event.refusal:
            self.cause, self._most_jobs = event.refusal, max(1, event.submit.jobs // 2)
            if event.submit.jobs == 1 and now >= self._retry_at:  # waves are refused many at a time, and count once
                self._pause = min(max(1.0, 2 * self._pause), _LONGEST_PAUSE)
                self._retry_at = now + self._pause
                if event.is_final:
                    self._final_ones += 1

    def reason_to_give_up(self) -> str | None:
        """A full queue, or a schedd that doesn't answer, is waited for without limit."""
        return f"the pool refuses its jobs: {self.cause}" if self._final_ones >= _FINAL_TRIES else None
