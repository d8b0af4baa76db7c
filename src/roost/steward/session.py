"""What every part of a steward shares."""

import threading
from typing import NamedTuple

from roost.scheduler.model import Profile
from roost.steward.history import History
from roost.steward.order import Node
from roost.steward.pool import DagRunner, Pool
from roost.steward.progress import Progress


class Session(NamedTuple):
    """One attempt at a run. Its stewards, one after another, carry on each other's work."""

    id: str
    local: Pool
    remote: Pool | None
    dags: DagRunner | None
    stop: threading.Event
    history: History

    def pool_for(self, profile: Profile) -> Pool:
        return self.local if profile.is_local or self.remote is None else self.remote

    def progress_of(self, node: Node) -> Progress:
        return Progress(node.run.layout.step(node.step.name), node.run.id, self.id)
