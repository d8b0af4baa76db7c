"""Where Chirp is off, each job carries one bunch of one step with it: a wave."""

from roost.common.hosts import aliases
from roost.scheduler.hosts.sizing import width_of
from roost.scheduler.model import JobRequest
from roost.scheduler.state.backlog import Place
from roost.scheduler.state.step import FIRST_WAVE_TURNS, StepTasks

_WAVE_SECONDS = 300.0


def expected_slots(step: StepTasks, request: JobRequest) -> int:
    return width_of(request, step.hosts.most_memory(0) if request.memory else 0)


def take_tasks(step: StepTasks, request: JobRequest, most: int) -> list[int]:
    """Take one wave's tasks from the backlog."""
    turns = FIRST_WAVE_TURNS if step.wave_pace is None else max(1, int(_WAVE_SECONDS / step.wave_pace))
    count = 1 if request.alone else min(most, step.largest_wave or most, expected_slots(step, request) * turns)

    def fits(place: Place) -> bool:
        if request.host:
            may_run = bool(place.hosts and place.hosts & {*aliases(request.host)}) and request.host not in place.avoid
        else:
            may_run = not place.hosts and (place.avoid <= request.avoid or bool(step.context.hosts.draining))
        is_its_size = place.need in (None, request.profile.need)
        return may_run and is_its_size and place.memory <= request.memory and place.alone == request.alone

    tasks: list[int] = []
    while len(tasks) < count and (place := step.backlog.next_for(request.host or "", fits)):
        tasks += step.backlog.take(place, count - len(tasks))
    if unready := step.reading.call_home(tasks):  # a wave takes its files with it
        step.queue(sorted(unready), first=True)
    return [task for task in tasks if task not in unready]
