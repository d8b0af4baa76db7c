"""What all parts of the scheduler share."""

from roost.scheduler.actions import Action
from roost.scheduler.held.holdings import Holdings
from roost.scheduler.hosts.chirp import ChirpHosts
from roost.scheduler.hosts.known import SharedHosts
from roost.scheduler.hosts.time_limits import TimeLimit


class Context:
    def __init__(self, now: float, silence: float) -> None:
        self.now = now
        self.silence = silence  # after which a runner is taken for lost
        self.actions: list[Action] = []
        self.hosts = SharedHosts()
        self.time_limits: dict[str, TimeLimit] = {}  # by kind of job
        self.holdings = Holdings()
        self.chirp = ChirpHosts(patience=2 * silence)
