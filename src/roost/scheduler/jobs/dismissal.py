"""An idle runner may be the only one to hold files that are still wanted."""

from collections.abc import Collection

from roost.scheduler.held.reading import LINK_RATE
from roost.scheduler.model import HOME
from roost.scheduler.state.context import Context
from roost.scheduler.state.runner import Runner
from roost.scheduler.state.step import StepTasks

_HOLDS_FOR = 60.0  # besides a few times what it would take to move them


def is_kept_for_files(
    context: Context, runner: Runner, steps: Collection[StepTasks], fleet: Collection[Runner]
) -> bool:
    """For one that would otherwise be dismissed. If it should go, this starts to move them."""
    holdings = context.holdings
    if not any(holdings.only_on(runner.id)):
        return False
    is_local = bool(runner.request and runner.request.profile.is_local)
    cores_are_wanted = any(
        step.backlog.size and step.profile.is_local == is_local and not step.may_use(runner) for step in steps
    )
    size = holdings.holders[runner.id].bytes
    has_waited = context.now > (runner.idle_since or 0) + _HOLDS_FOR + 4 * size / LINK_RATE and not is_local
    if cores_are_wanted or has_waited or not runner.is_serving or context.hosts.is_draining(runner.host):
        holdings.hand_on(runner.id, _heir_of(context, runner, size, fleet))
    return True


def _heir_of(context: Context, runner: Runner, size: int, fleet: Collection[Runner]) -> str:
    """A busy runner with room, on the same host if there is one."""
    holdings = context.holdings

    def will_do(other: Runner) -> bool:
        holder = holdings.holders[other.id]
        has_room = holder.bytes + size < holder.disk / 2
        stays = other.is_serving and other.is_busy() and not context.hosts.is_draining(other.host)
        return stays and has_room and not holder.awaited and holdings.reaches(other.id, runner.id, context.now)

    heir = min(filter(will_do, fleet), key=lambda other: other.host != runner.host, default=None)
    return heir.id if heir else HOME
