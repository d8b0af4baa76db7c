"""Keeping each profile's list of hosts fresh, without asking the pool more than is useful."""

from collections.abc import Collection

from roost.scheduler.actions import ListHosts
from roost.scheduler.events import HostsListed
from roost.scheduler.model import NO_LIST, PoolSnapshot, Profile
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import RunnerState
from roost.scheduler.state.step import StepTasks

_WHEN_WAITING, _OTHERWISE, _LONGEST_PAUSE = 5.0, 60.0, 600.0  # seconds between two listings
_PAUSE_FOR_EACH_SECOND = 10  # that a listing took
_WAIT_FOR_FIRST = 3.0  # after which jobs are asked for without a list


class Listings:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.snapshots: dict[Profile, PoolSnapshot] = {}
        self.troubles: dict[Profile, str] = {}
        self._listed_at: dict[Profile, float] = {}
        self._asked_at: dict[Profile, float] = {}  # of the listings that are under way
        self._least_pause = _WHEN_WAITING

    def ask_if_due(self, step: StepTasks) -> None:
        profile, now = step.profile, self._context.now
        if profile in self._asked_at:
            if not step.hosts.are_listed and now >= self._asked_at[profile] + _WAIT_FOR_FIRST:
                step.hosts.on_snapshot(NO_LIST)
            return
        if profile not in self._listed_at:
            reason = "none are known yet"
        elif now <= self._listed_at[profile] + self._least_pause:
            return
        elif now > self._listed_at[profile] + _OTHERWISE:
            reason = "the list is a minute old"
        elif any(share.runner.state is RunnerState.WAVE for share in step.shares.values()):
            reason = "waves are only as alive as their hosts"
        elif profile in self.troubles or _lacks_hosts(step):
            reason = "tasks wait for a host"
        else:
            return
        self._asked_at[profile] = now
        self._context.actions.append(ListHosts(step.name, profile, reason))

    def on_listed(self, event: HostsListed, steps: Collection[StepTasks]) -> None:
        profile, now = event.profile, self._context.now
        self._listed_at[profile] = now
        took = now - self._asked_at.pop(profile, now)
        if not profile.is_local:
            usual = _WHEN_WAITING if event.snapshot else 2 * self._least_pause
            self._least_pause = min(max(usual, _PAUSE_FOR_EACH_SECOND * took), _LONGEST_PAUSE)
        if event.snapshot is None:
            self.troubles[profile] = f"the pool can't be asked for its hosts: {event.trouble}"
            self.snapshots.setdefault(profile, NO_LIST)
        else:
            self.troubles.pop(profile, None)
            self.snapshots[profile] = event.snapshot
            self._context.hosts.hear_of(event.snapshot, now)
        for step in steps:
            if step.profile == profile:
                step.hosts.on_snapshot(self.snapshots[profile])
            else:
                step.hosts.refresh()


def _lacks_hosts(step: StepTasks) -> bool:
    served = {share.runner.host for share in step.shares.values()}
    return any(
        step.hosts.find(demand.host) not in served if demand.host else not (step.hosts.usable or step.hosts.unlisted)
        for demand in step.backlog.demand
    )
