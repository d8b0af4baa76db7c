"""What a simulated run has to put up with."""

import random
from dataclasses import dataclass, field

FAULTS = ("crash", "unplug", "evict", "hold", "remove", "garble", "power cut")


@dataclass
class Schedule:
    seed: int
    tasks: int
    hosts: dict[str, tuple[int, float]]  # slots, and seconds a task
    faults: list[tuple[float, str]] = field(default_factory=list)  # by time
    kill_chance: float = 0.0  # of the steward, at each write to its journal or a mailbox
    repeat_chance: float = 0.0  # that a reply is lost, so that a message comes twice
    bad_tasks: frozenset[int] = frozenset()  # these fail wherever they run
    flaky_tasks: frozenset[int] = frozenset()  # these fail on their first try
    hungry_task: int | None = None  # this gets its whole job held for using too much memory
    black_hole: str | None = None  # every task fails on this host
    retries: int = 0
    max_runners: int | None = None
    outputs: bool = False
    pinned: bool = False
    chirp: bool = True
    tick: float | None = None  # fixed steps of time, in place of jumps from event to event


def random_schedule(seed: int) -> Schedule:
    chance = random.Random(seed)
    tasks = chance.choice([1, 3, 12, 40, 40, 120])
    hosts = {
        f"h{number}.sim": (chance.choice([1, 2, 4]), chance.choice([0.05, 0.4, 2.0, 6.0]))
        for number in range(chance.randint(1, 4))
    }
    pinned = chance.random() < 0.2
    has_black_hole = len(hosts) > 1 and tasks >= 40 and not pinned and chance.random() < 0.2

    def some_tasks() -> frozenset[int]:
        return frozenset(chance.sample(range(tasks), min(tasks, chance.choice([0, 0, 1, 5]))))

    return Schedule(
        seed,
        tasks,
        hosts,
        faults=sorted((chance.uniform(1, 25), chance.choice(FAULTS)) for _ in range(chance.randint(0, 3))),
        kill_chance=chance.choice([0, 0.01, 0.08]),
        repeat_chance=chance.choice([0, 0.3]),
        bad_tasks=some_tasks(),
        flaky_tasks=some_tasks(),
        hungry_task=chance.randrange(tasks) if chance.random() < 0.1 else None,
        black_hole="h0.sim" if has_black_hole else None,
        retries=chance.choice([0, 1, 2]),
        max_runners=chance.choice([None, None, 1, 2]),
        outputs=chance.random() < 0.3,
        pinned=pinned,
        chirp=chance.random() < 0.85,
    )
