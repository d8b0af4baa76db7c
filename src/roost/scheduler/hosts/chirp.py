"""Which hosts lack Chirp, and so which jobs must be waves."""

from collections.abc import Set

from roost.common.hosts import aliases
from roost.scheduler.hosts.known import StepHosts
from roost.scheduler.model import JobRequest

_ENOUGH_TO_JUDGE = 3  # hosts without Chirp, while none is known to have it
_WAIT_FOR_UNLISTED = 900.0


class ChirpHosts:
    """`patience` is how long a host that has Chirp is looked for, once one has been found to lack it."""

    def __init__(self, patience: float) -> None:
        self.lacking: set[str] = set()
        self.works_somewhere = False
        self._patience = patience
        self._look_until: float | None = None

    def on_lack(self, host: str, now: float) -> None:
        self.lacking.add(host)
        if self._look_until is None:
            self._look_until = now + self._patience

    def stop_looking(self) -> None:
        """Waves are going to any host, perhaps on an earlier steward's word."""
        self._look_until = float("-inf")

    def to_avoid(self, hosts: StepHosts, now: float) -> Set[str]:
        """For tasks that can run anywhere: the hosts that lack Chirp, unless all seem to."""
        if self._look_until is None:
            return set()
        if hosts.usable:
            has_others = bool(hosts.usable.keys() - self.lacking)
        else:  # the only machines that would take its jobs may be those without Chirp
            has_others = bool(hosts.unlisted) and hosts.absent_for("", now) < _WAIT_FOR_UNLISTED
        is_looking = len(self.lacking) < _ENOUGH_TO_JUDGE and now < self._look_until
        return self.lacking if has_others and (self.works_somewhere or is_looking) else set()

    def needs_wave(self, request: JobRequest) -> bool:
        """Whether the job could land on a host that lacks Chirp."""
        if request.profile.is_local:
            return False
        if request.host:
            return any(request.host in aliases(host) for host in self.lacking)
        return not self.lacking <= request.avoid
