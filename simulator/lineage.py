"""Graphs of steps that pass files, some of them never the same twice, on hosts that die."""

import math
import random

from roost.common.held import name_of_copy
from roost.common.manifest import FILE, Entry
from roost.common.values import objects_in
from roost.files import read_json
from roost.store.intermediates import entries_of, names_in
from roost.store.journal import replay
from roost.store.records import Result
from simulator.held import summary_of
from simulator.invariants import Inspector
from simulator.schedule import FAULTS, GROUP_SIZE, Schedule, SimulatedStep, random_schedule


def lineage_schedule(seed: int) -> Schedule:
    chance, schedule = random.Random(seed), random_schedule(seed)
    schedule.black_hole, schedule.steps, schedule.has_firewalls = None, [], chance.random() < 0.15
    kinds = (*FAULTS, "crash", "crash", "remove")
    schedule.faults = sorted((chance.uniform(1, 60), chance.choice(kinds)) for _ in range(chance.randint(0, 4)))
    for number in range(chance.randint(2, 5)):
        step = SimulatedStep(f"s{number}", chance.choice([1, 6, 20]), may_be_grouped=True, passes_files=True)
        step.file_size, step.is_deterministic = chance.choice([10, 10**6, 10**8]), chance.random() < 0.5
        step.kind = chance.choice(["", "", "", "", "other"])
        if number:
            _choose_sources(step, schedule.steps, chance)
        schedule.steps.append(step)
    schedule.steps[-1].file_size = 0
    if chance.random() < 0.5:
        for step in schedule.steps[:-1]:
            step.trip = chance.choice([0, 0.5, 5, 20])
    return schedule


def _choose_sources(step: SimulatedStep, earlier: list[SimulatedStep], chance: random.Random) -> None:
    parent, how = chance.choice(earlier[-2:]), chance.choice(["each", "each", "join", "group", "all"])
    alike = [each for each in earlier if (each.tasks, each.number) == (parent.tasks, parent.number)]
    if how == "all":
        step.reads, step.pinned = parent.name, chance.random() < 0.3
    elif how == "group" and parent.number == "i":
        step.for_each, step.is_group, step.number = (parent.name,), True, "g"
        step.tasks = math.ceil(parent.tasks / GROUP_SIZE)
    else:
        joins = sum(len(each.for_each) > 1 for each in earlier)  # a third may give two parameters one name
        parents = chance.sample(alike, 2) if how == "join" and len(alike) > 1 and joins < 2 else [parent]
        step.for_each, step.tasks, step.number = tuple(each.name for each in parents), parent.tasks, parent.number


class LineageInspector(Inspector):
    def check_the_end(self, stewards: int) -> None:
        layout, schedule = self._layout, self._schedule
        assert not self._world.queue and not layout.mail.exists(), "11: jobs or mailboxes are left"
        assert not layout.intermediates.exists(), "11: intermediates are left on the submit side"
        made: dict[str, dict[int, list[str]]] = {}
        for step in schedule.steps:
            status, ledger = read_json(layout.step(step.name).status), replay(layout.step(step.name).journal)
            assert status["state"] == "done" and not ledger.failed, f"{step.name} didn't succeed: {status}"
            results = {objects_in(ledger.points[task])[step.number]: each for task, each in ledger.successes()}
            assert list(results) == list(range(step.tasks)), f"5: {step.name} has the wrong tasks"
            for i, result in results.items():
                read = objects_in(result.columns)[step.name].split()[0]
                assert read == summary_of(_files_for(step, i, made)), f"6: {step.name} {i} was made from other bytes"
            made[step.name] = {i: _files_of(step, result) for i, result in results.items()}
        if not schedule.faults and (schedule.chirp or stewards == 1):
            twice = [task for task, count in self._world.starts.items() if count > 1]
            assert not twice, f"4: no host was lost, and yet {twice} ran twice"


def _files_of(step: SimulatedStep, result: Result) -> list[str]:
    outputs = [Entry(output.path, FILE, size=output.size, digest=output.digest) for output in result.outputs]
    return names_in(entries_of(result, "")) + [name_of_copy(step.name, entry) for entry in outputs]


def _files_for(step: SimulatedStep, i: int, made: dict[str, dict[int, list[str]]]) -> list[str]:
    if step.reads:
        return [name for names in made[step.reads].values() for name in names]
    members = range(i * GROUP_SIZE, (i + 1) * GROUP_SIZE) if step.is_group else [i]
    return [name for parent in step.for_each for member in members for name in made[parent].get(member, ())]
