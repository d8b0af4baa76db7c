"""What a simulated run has to do, and to put up with."""

import math
import random
from dataclasses import dataclass, field
from typing import Any

FAULTS = ("crash", "unplug", "evict", "hold", "remove", "garble", "power cut")
TURNSTILE, TURNSTILE_SIZE = "gate", 2
GROUP_SIZE = 3


@dataclass
class SimulatedStep:
    """Its tasks are numbered by the parameter `number`."""

    name: str
    tasks: int
    after: tuple[str, ...] = ()
    for_each: tuple[str, ...] = ()  # in place of a sweep of its own
    is_group: bool = False  # of its parent's rows, by g
    number: str = "i"  # g from a group on
    may_be_grouped: bool = False  # so it sweeps g too
    cpus: int = 1
    kind: str = ""  # steps of different kinds can't share a runner
    bad_tasks: frozenset[int] = frozenset()  # these fail wherever they run
    flaky_tasks: frozenset[int] = frozenset()  # these fail on their first try
    hungry_task: int | None = None  # this gets its whole job held for using too much memory
    broken_host: str | None = None  # its setup fails there
    retries: int = 0
    max_runners: int | None = None
    tasks_per_runner: int | None = None
    outputs: bool = False
    pinned: bool = False
    has_turnstile: bool = False
    has_checkpoint: bool = False  # a task that is told to stop saves how many seconds it has run
    allows_failures: bool = True
    passes_files: bool = False  # so its column says what it read and made, and not which attempt it was
    file_size: int = 0  # of its intermediate
    trip: float = 0.0  # if its file is an output instead, the seconds that it takes to go home
    is_deterministic: bool = True
    reads: str = ""  # a step, all of whose intermediates each task reads

    def keys(self, hosts: list[str]) -> dict[str, Any]:
        """As in an experiment file."""
        keys: dict[str, Any] = {"run": {"shell": "true"}, "columns": "json", "memory": "1GB", "cpus": self.cpus}
        keys |= {
            "retries": self.retries,
            "after": list(self.after),
            "allow_failures": self.tasks * self.allows_failures,
        }
        if self.for_each:
            keys["for_each"] = list(self.for_each)
            if self.is_group:
                keys["group_by"] = ["g"]
        elif self.pinned:
            keys["sweep"] = {"i,g,host": [[i, i // GROUP_SIZE, hosts[i % len(hosts)]] for i in range(self.tasks)]}
            keys["on"] = "$host"
        elif self.may_be_grouped:
            keys["sweep"] = {"i,g": [[i, i // GROUP_SIZE] for i in range(self.tasks)]}
        else:
            keys["sweep"] = {"i": {"from": 0, "to": self.tasks - 1}}
        if self.has_turnstile:
            keys["run"]["turnstile"] = TURNSTILE
        optional = {"outputs": self.outputs and ["out"], "max_runners": self.max_runners}
        optional["checkpoint"] = self.has_checkpoint and ["state"]
        optional["outputs" if self.trip else "intermediates"] = self.file_size and ["x"]
        optional["inputs"] = self.reads and [f"@{self.reads}/*/x"]
        optional["tasks_per_runner"] = self.tasks_per_runner
        optional["condor"] = self.kind and {"accounting_group": self.kind}
        return keys | {key: value for key, value in optional.items() if value}


@dataclass
class Schedule:
    seed: int
    steps: list[SimulatedStep]
    hosts: dict[str, tuple[int, float]]  # cores, and seconds a task
    faults: list[tuple[float, str]] = field(default_factory=list)  # by time
    kill_chance: float = 0.0  # of the steward, at each of its writes
    repeat_chance: float = 0.0  # that a reply is lost, so that a message comes twice
    slowest_work: float = 0.0  # the most seconds that anything takes in the steward's background
    black_hole: str | None = None  # every task fails on this host
    chirp: bool = True
    without_chirp: str | None = None  # a host, in a pool that otherwise has it
    unlisted: str | None = None  # a host that jobs flock to
    job_cap: int | None = None  # the most that the queue takes
    has_firewalls: bool = False  # between its hosts
    time_limit: float | None = None  # after which a job is held
    negotiation: float = 2.0  # seconds between two
    tick: float | None = None  # fixed steps of time, in place of jumps from event to event
    polls: bool = False  # runners find their orders only as soon as real ones would. It needs `tick`

    def step(self, name: str) -> SimulatedStep:
        return next(step for step in self.steps if step.name == name)

    def experiment(self) -> dict[str, Any]:
        steps = {step.name: step.keys(list(self.hosts)) for step in self.steps}
        return {"turnstiles": {TURNSTILE: TURNSTILE_SIZE}, "steps": steps}


def random_schedule(seed: int) -> Schedule:
    chance = random.Random(seed)
    hosts = {
        f"h{number}.sim": (chance.choice([1, 2, 4]), chance.choice([0.05, 0.4, 2.0, 6.0]))
        for number in range(chance.randint(1, 4))
    }
    schedule = Schedule(
        seed,
        [],
        hosts,
        faults=sorted((chance.uniform(1, 30), chance.choice(FAULTS)) for _ in range(chance.randint(0, 3))),
        kill_chance=chance.choice([0, 0.01, 0.05]),
        repeat_chance=chance.choice([0, 0.3]),
        slowest_work=chance.choice([0, 0.3, 3]),
        black_hole="h0.sim" if len(hosts) > 1 and chance.random() < 0.1 else None,
        chirp=chance.random() < 0.85,
    )
    for number in range(chance.choice([1, 2, 2, 3, 4])):
        schedule.steps.append(_random_step(f"s{number}", schedule, chance))
    _add_site_rules(schedule, chance)
    return schedule


def _add_site_rules(schedule: Schedule, chance: random.Random) -> None:
    schedule.job_cap = chance.choice([None, None, None, 1, 3])
    if len(schedule.hosts) > 2 and not any(step.pinned for step in schedule.steps):
        schedule.unlisted = chance.choice([None, "h2.sim"])
    if len(schedule.hosts) > 2 and not any(step.has_turnstile for step in schedule.steps):
        schedule.without_chirp = chance.choice([None, None, "h2.sim"])


def _random_step(name: str, schedule: Schedule, chance: random.Random) -> SimulatedStep:
    earlier = [step.name for step in schedule.steps]
    step = SimulatedStep(
        name,
        tasks=40 if schedule.black_hole else chance.choice([1, 3, 12, 12, 40, 80]),
        after=tuple(each for each in earlier if chance.random() < 0.2),
        kind=chance.choice(["", "", "", "other"]),
        retries=chance.choice([0, 1, 2]),
        max_runners=chance.choice([None, None, None, 1, 2]),
        outputs=chance.random() < 0.3,
        has_turnstile=schedule.chirp and chance.random() < 0.15,
        allows_failures=chance.random() < 0.8,
        may_be_grouped=True,
    )
    # Each of these four would leave no sound host for the others.
    special = None if schedule.black_hole else chance.choice([None, None, None, "wide", "pinned", "broken"])
    if earlier and not schedule.black_hole and chance.random() < 0.5:
        special = "for_each"
    if special == "wide":
        step.cpus = max(cores for cores, _ in schedule.hosts.values())
    elif special == "broken" and len(schedule.hosts) > 1:
        step.broken_host = "h1.sim"
    elif special == "for_each" and earlier:
        _take_rows(step, schedule, chance)
    step.pinned = special == "pinned"
    step.bad_tasks, step.flaky_tasks = (
        frozenset(chance.sample(range(step.tasks), min(step.tasks, chance.choice([0, 0, 0, 1, 5])))) for _ in range(2)
    )
    if step.cpus == 1 and chance.random() < 0.4:
        step.tasks_per_runner = min(cores for cores, _ in schedule.hosts.values())
    step.hungry_task = chance.randrange(step.tasks) if chance.random() < 0.05 else None
    step.has_checkpoint = step.tasks == 12
    return step


def _take_rows(step: SimulatedStep, schedule: Schedule, chance: random.Random) -> None:
    """One by one, in pairs or in groups."""
    parent = chance.choice(schedule.steps)
    step.for_each, step.tasks, step.number = (parent.name,), parent.tasks, parent.number
    alike = [each for each in schedule.steps if (each.tasks, each.number) == (step.tasks, step.number)]
    if len(alike) > 1 and chance.random() < 0.6:
        step.for_each = tuple(each.name for each in chance.sample(alike, 2))
    elif parent.number == "i" and chance.random() < 0.5:
        step.is_group, step.number, step.tasks = True, "g", math.ceil(parent.tasks / GROUP_SIZE)
