"""How often runners look for orders and send results. Each look and each report is work for the access point."""

from roost.protocol.config import Timing

_FIRST_HUNGRY, _LONGEST_HUNGRY = 0.004, 0.4  # seconds between two looks
_FIRST_BUSY, _LONGEST_BUSY = 0.03, 1.0
_GROWTH = 1.6
_SMALL_FLEET = 50  # runners; a larger one looks no more often in all than this one does
_GATHER, _GATHERING_FLEET = 0.25, 500


def gathering_time(runners: int) -> float:
    """How long results may wait to be sent with others."""
    return _GATHER * max(1, runners / _GATHERING_FLEET)


class Polling:
    """Orders mostly answer a report, so a runner looks soon after one, and then less and less often.

    It is `hungry` when it has no tasks in hand. However large the fleet, it looks once in a heartbeat.
    """

    def __init__(self, timing: Timing) -> None:
        self.runners = 1  # in the fleet
        self.due_at = 0.0
        self._heartbeat = timing.heartbeat
        self._pause = _FIRST_HUNGRY
        self._reported_at = 0.0

    def on_report(self, now: float, hungry: bool) -> None:
        """A stream of reports never puts off a look."""
        due_at, self._reported_at = self.due_at, now
        self._wait(now, _FIRST_HUNGRY if hungry else _FIRST_BUSY)
        self.due_at = min(self.due_at, due_at)

    def on_look(self, now: float, hungry: bool) -> None:
        longest = min(_LONGEST_HUNGRY, 0.02 + (now - self._reported_at) / 25) if hungry else _LONGEST_BUSY
        self._wait(now, min(self._pause * _GROWTH, longest))

    def _wait(self, now: float, pause: float) -> None:
        self._pause = pause
        self.due_at = now + min(pause * max(1, self.runners / _SMALL_FLEET), self._heartbeat)
