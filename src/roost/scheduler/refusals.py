"""What to do when the pool won't take a step's jobs: ask for fewer, and then less often."""

from roost.scheduler.events import JobsSubmitted

_ANY_NUMBER = 10**9
_LONGEST_PAUSE = 30.0
_FINAL_TRIES = 3


class Refusals:
    def __init__(self) -> None:
        self.cause = ""  # of the last submission's refusal
        self._most_jobs = _ANY_NUMBER
        self._retry_at = self._pause = 0.0
        self._final_ones = 0

    def jobs_allowed(self, now: float) -> int:
        """In the next submission."""
        return self._most_jobs if now >= self._retry_at else 0

    def on_submitted(self, event: JobsSubmitted, now: float) -> None:
        if event.jobs:
            self.cause, self._pause, self._final_ones = "", 0.0, 0
            self._most_jobs = min(2 * self._most_jobs, _ANY_NUMBER)
        elif event.refusal:
            self.cause, self._most_jobs = event.refusal, max(1, event.submit.jobs // 2)
            if event.submit.jobs == 1 and now >= self._retry_at:  # waves are refused many at a time, and count once
                self._pause = min(2 * self._pause or 1.0, _LONGEST_PAUSE)
                self._retry_at = now + self._pause
                if event.is_final:
                    self._final_ones += 1

    def reason_to_give_up(self) -> str | None:
        """A full queue, or a schedd that doesn't answer, is waited for without limit."""
        return f"the pool refuses its jobs: {self.cause}" if self._final_ones >= _FINAL_TRIES else None
