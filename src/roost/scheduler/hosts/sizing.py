"""How many of a step's tasks a machine or a runner has room for."""

from roost.common.resources import Resources, tasks_fitting
from roost.humanize import counted, size
from roost.scheduler.model import InputDisk, JobRequest, Profile

# For each core of a task that doesn't state its needs: the least that will do, and what is asked for if it is free.
LEAST_MEMORY, AMPLE_MEMORY, AMPLE_DISK = 128 << 20, 2 << 30, 4 << 30
RUNNER_DISK = 4 << 20


def least_need(request: JobRequest) -> Resources:
    """Of one task in a job on a pool."""
    need = request.profile.need
    memory = request.memory or need.memory or LEAST_MEMORY * need.cpus
    return need._replace(memory=memory, disk=need.disk + request.inputs.each_task)


def _fixed_disk(inputs: InputDisk) -> int:
    """What a job needs however many tasks it runs."""
    return RUNNER_DISK + inputs.cache


def job_need(request: JobRequest, width: int) -> Resources:
    """The least for a job that runs so many tasks at once."""
    tasks = Resources._make(width * each for each in least_need(request))
    return tasks._replace(disk=tasks.disk + _fixed_disk(request.inputs))


def width_of(request: JobRequest, most_memory: int = 0) -> int:
    """How many tasks a job is asked for. Memory that roost has raised mustn't make it too large for every machine."""
    width = 1 if request.alone else request.profile.width or 1
    return max(1, min(width, most_memory // request.memory)) if request.memory else width


def jobs_in(room: Resources, request: JobRequest) -> int:
    if request.profile.is_local:
        return min(1, slots_in(room, request))
    return tasks_fitting(job_need(request, width_of(request)), room)


def slots_in(room: Resources, request: JobRequest) -> int:
    """Locally, a task that wants more cores or memory than there are gets them all."""
    if request.profile.is_local:
        need = request.profile.need._replace(memory=request.memory or request.profile.need.memory)
        return tasks_fitting(need.within(room)._replace(gpus=need.gpus, disk=0), room)
    if room.disk < _fixed_disk(request.inputs):
        return 0
    return tasks_fitting(least_need(request), room._replace(disk=room.disk - _fixed_disk(request.inputs)))


def may_serve(made_for: Profile, wanted: Profile) -> bool:
    """A job that holds GPUs is kept for tasks that use them, and one of a fixed width for tasks of as many cores."""
    if (made_for.kind, made_for.width) != (wanted.kind, wanted.width):
        return False
    if wanted.width and wanted.need.cpus != made_for.need.cpus:
        return False
    return wanted.is_local or bool(wanted.need.gpus) >= bool(made_for.need.gpus)


def runner_slots(allocation: Resources, made_for: JobRequest, wanted: JobRequest) -> int:
    """0 unless each task gets what a job of its step's own would give it."""
    if not may_serve(made_for.profile, wanted.profile):
        return 0
    if wanted.profile.is_local:
        return slots_in(allocation, wanted)
    if (made_for.profile, made_for.inputs) == (wanted.profile, wanted.inputs) and made_for.memory >= wanted.memory:
        return max(1, slots_in(allocation, wanted))  # a site may overrule requests
    need, stated = wanted.profile.need, made_for.profile.need
    if stated.memory and not need.memory:
        need = need._replace(memory=AMPLE_MEMORY * need.cpus)
    if stated.disk and not need.disk:
        need = need._replace(disk=AMPLE_DISK * need.cpus)
    return slots_in(allocation, wanted._replace(profile=wanted.profile._replace(need=need)))


def shortfall(room: Resources, request: JobRequest) -> str:
    """Why no job fits."""
    need = job_need(request, width_of(request))
    if request.profile.is_local:
        return f"it has {counted(room.gpus, 'GPU')}, not {need.gpus}"
    if room.memory < need.memory:
        return f"no slot has {size(need.memory)} of memory"
    if room.cpus < need.cpus:
        return f"no slot has {counted(need.cpus, 'core')}"
    if room.gpus < need.gpus:
        return f"no slot has {counted(need.gpus, 'GPU')}"
    return f"no slot has {size(need.disk)} of disk"
