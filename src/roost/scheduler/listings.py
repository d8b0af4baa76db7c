"""Keeping each profile's list of hosts fresh, without asking the pool more than is useful."""

from collections.abc import Collection

from roost.scheduler.actions import ListHosts
from roost.scheduler.events import HostsListed
from roost.scheduler.model import PoolSnapshot, Profile
from roost.scheduler.step import Context, StepTasks

_WHEN_WAITING, _OTHERWISE = 5.0, 60.0  # seconds between two listings


class Listings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.snapshots: dict[Profile, PoolSnapshot] = {}
        self.troubles: dict[Profile, str] = {}
        self._listed_at: dict[Profile, float] = {}
        self._asked: set[Profile] = set()

    def ask_if_due(self, step: StepTasks, uses_waves: bool) -> None:
        profile = step.profile
        if profile in self._asked:
            return
        if profile not in self._listed_at:
            reason = "none are known yet"
        elif self._context.now > self._listed_at[profile] + _OTHERWISE:
            reason = "the list is a minute old"
        elif self._context.now <= self._listed_at[profile] + _WHEN_WAITING:
            return
        elif uses_waves:
            reason = "waves are only as alive as their hosts"
        elif profile in self.troubles or _lacks_hosts(step):
            reason = "tasks wait for a host"
        else:
            return
        self._asked.add(profile)
        self._context.actions.append(ListHosts(step.name, profile, reason))

    def on_listed(self, event: HostsListed, steps: Collection[StepTasks]) -> None:
        profile = event.profile
        self._asked.discard(profile)
        self._listed_at[profile] = self._context.now
        if event.snapshot is None:
            self.troubles[profile] = f"the pool can't be asked for its hosts: {event.trouble}"
            self.snapshots.setdefault(profile, PoolSnapshot({}))  # jobs may start all the same
        else:
            self.troubles.pop(profile, None)
            self.snapshots[profile] = event.snapshot
            self._context.hosts.hear_of(event.snapshot, self._context.now)
        for step in steps:
            if step.profile == profile:
                step.hosts.on_snapshot(self.snapshots[profile])
            else:
                step.hosts.refresh()


def _lacks_hosts(step: StepTasks) -> bool:
    served = {share.runner.host for share in step.shares.values()}
    return any(
        step.hosts.find(demand.host) not in served if demand.host else not step.hosts.usable
        for demand in step.backlog.demand
    )
