"""Raising the memory of a step that states none. roost chose it, so outgrowing it is no task's failure."""

from roost.humanize import size
from roost.scheduler.actions import Note, Open
from roost.scheduler.hosts.job_sizes import usual_share
from roost.scheduler.state.runner import Share
from roost.scheduler.state.step import StepTasks
from roost.store.records import FIRST_TRY, RetryState

_RARE = 10  # if fewer than one task in so many outgrows the allowance, the others keep it
_MOST_UNLISTED = 16 << 30  # a job that asks for more of unknown machines might wait for ever


def raise_allowance(step: StepTasks, share: Share, task: int, had: int) -> RetryState | None:
    """The terms of a free try for a task that outgrew what it `had`. None if that is its own failure."""
    hosts, homes = step.hosts, step.places.homes(task)
    slots = hosts.slots_among(homes)
    most = max((slot.total.memory for slot in slots), default=_MOST_UNLISTED)
    if step.profile.need.memory or had >= most:
        return None
    memory = min(most, max(2 * had, usual_share(slots, step.profile.need.cpus).memory))
    # Other tasks may be bound to the smallest host.
    for_all = memory if homes is None else min([memory, *(room.memory for room in hosts.usable.values())])
    if for_all > step.request.memory and task not in step.outgrown:  # or one that leaks would raise it to the most
        step.outgrown.add(task)
        if len(step.outgrown) * _RARE > step.finished:
            _learn(step, for_all, share.runner.host)
    return step.ledger.retries.get(task, FIRST_TRY)._replace(memory=memory)


def _learn(step: StepTasks, memory: int, host: str) -> None:
    """Runners that are now too small get no more tasks, and wide ones run fewer at once."""
    reason = f"a task outgrew its memory, so later ones get {size(memory)}"
    step.context.actions.append(Note("memory raised", reason, step.name, host))
    step.raise_memory(memory)
    for share in step.shares.values():
        if not share.runner.is_serving:
            continue
        if capacity := step.capacity_on(share.runner):
            share.capacity = capacity
            step.context.actions.append(Open(step.name, share.runner.id, capacity, reason))
        else:
            step.take_back(share, len(share.held), reason)
