"""The memory and disk to ask for where a step doesn't state them. Requests are plain numbers, so the list of hosts
has to say what will fit."""

from collections.abc import Sequence

from roost.common.resources import Resources, tasks_fitting
from roost.scheduler.hosts.sizing import AMPLE_DISK, AMPLE_MEMORY, LEAST_MEMORY, job_need
from roost.scheduler.model import JobRequest, Slot

_UNLISTED = Resources(1, memory=1 << 30, disk=2 << 30)  # what a core is taken to come with on an unknown machine
_DISK_GRAIN = 1 << 20  # a host rounds requests up to this, and memory to LEAST_MEMORY


def usual_share(slots: Sequence[Slot], cpus: int) -> Resources:
    """What these cores can have on a typical machine, leaving the other cores as much."""
    totals = [slot.total for slot in slots] or [_UNLISTED]
    memory = min(AMPLE_MEMORY, _low_median([total.memory // total.cpus for total in totals]))
    disk = min(AMPLE_DISK, _low_median([total.disk // total.cpus for total in totals]) // 2)
    return _rounded_down(Resources(cpus, 0, cpus * memory, cpus * disk))


def sizes_for(request: JobRequest, width: int, jobs: int, slots: Sequence[Slot]) -> list[tuple[Resources, int]]:
    """How many jobs of what size. Some are smaller than usual, if free cores would otherwise be out of their reach."""
    least = job_need(request, width)
    usual = _filled_in(request, least, usual_share(slots, least.cpus))
    if sum(tasks_fitting(usual, slot.free) for slot in slots) >= jobs:
        return [(usual, jobs)]
    roomy = 0
    cramped: list[Resources] = []  # what each job could have in the slots where the usual size strands cores
    for slot in slots:
        fitting = tasks_fitting(least, slot.free)
        if tasks_fitting(usual, slot.free) == fitting:
            roomy += fitting
        else:
            cramped += [Resources._make(amount // fitting for amount in slot.free)] * fitting
    cramped = sorted(cramped, key=lambda share: -share.memory)[: jobs - roomy]
    if not cramped:
        return [(usual, jobs)]
    share = usual._replace(memory=cramped[-1].memory, disk=min(each.disk for each in cramped))
    small = _filled_in(request, least, _rounded_down(share)).within(usual)
    # The small ones go first, as HTCondor gives each job the fullest slot that it fits.
    return [(size, count) for size, count in ((small, len(cramped)), (usual, jobs - len(cramped))) if count]


def _filled_in(request: JobRequest, least: Resources, share: Resources) -> Resources:
    stated = request.profile.need
    memory = least.memory if stated.memory or request.memory else max(least.memory, share.memory)
    return least._replace(memory=memory, disk=least.disk if stated.disk else max(least.disk, share.disk))


def _rounded_down(size: Resources) -> Resources:
    return size._replace(memory=size.memory - size.memory % LEAST_MEMORY, disk=size.disk - size.disk % _DISK_GRAIN)


def _low_median(amounts: list[int]) -> int:
    return sorted(amounts)[(len(amounts) - 1) // 2]
