"""What a task needs or a runner has, and how many of the one fit in the other."""

from typing import NamedTuple


class Resources(NamedTuple):
    """Memory and disk are in bytes. A task that leaves one at 0 takes what there is."""

    cpus: int
    gpus: int = 0
    memory: int = 0
    disk: int = 0

    def less(self, need: "Resources", tasks: int = 1) -> "Resources":
        return Resources._make(have - each * tasks for have, each in zip(self, need))

    def within(self, room: "Resources") -> "Resources":
        """This need, cut down to all of `room` where it asks for more."""
        return Resources._make(map(min, self, room))


def tasks_fitting(need: Resources, room: Resources) -> int:
    return max(0, min(have // each for have, each in zip(room, need) if each))
