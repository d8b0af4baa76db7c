"""What the scheduler knows of one held file, and of one holder."""

import math

from roost.common.held import is_copy, size_of_held
from roost.protocol.orders import Address


class HeldFile:
    __slots__ = ("awaited", "claimed_by", "holders", "is_copy", "routes", "size", "tasks", "was_offered")

    def __init__(self, name: str) -> None:
        self.size = size_of_held(name)
        self.is_copy = is_copy(name)  # of an output, so its readers can do without it
        self.holders: set[str] = set()  # runners, and HOME
        self.tasks = 0  # unfinished ones that read it
        self.claimed_by: tuple[str, ...] = ()  # steps that have all the tasks that will read it
        self.awaited: dict[str, str | None] = {}  # by who is to get it: from whom, once that has been ordered
        self.routes: dict[str, str] = {}  # how each copy came, until a task has read it
        self.was_offered = False  # to a peer, by a holder that is leaving


class Holder:
    def __init__(self) -> None:
        self.host = ""
        self.site = ""
        self.relay: Address | None = None
        self.names: dict[str, None] = {}
        self.awaited: dict[str, None] = {}
        self.bytes = 0
        self.disk = 0.0  # that it had for held files, at its last report
        self.unreached_until = 0.0
        self.stamp = -math.inf

    @property
    def room(self) -> float:
        """For more files that await readers. Tasks need most of the disk for their copies, and hosts are shared."""
        return self.disk / 4 - self.bytes
