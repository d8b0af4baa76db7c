"""Running one schedule to its end, killing and restarting the steward, and checking the invariants."""

import csv
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from roost.common.values import objects_in
from roost.files import read_json
from roost.plan.run import Options, Origin, Run, new_context
from roost.steward.mail.office import PostOffice
from roost.steward.step import conduct_step
from roost.store.journal import Journal, line_of, records_in, replay
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.records import Error, Record
from simulator.schedule import Schedule
from simulator.world import World


class Killed(BaseException):
    pass


class Outcome(NamedTuple):
    virtual_seconds: float
    stewards: int
    world_cpu_seconds: float  # spent imitating the pool, which is none of the steward's


def run_schedule(schedule: Schedule, folder: Path, check: bool = True) -> Outcome:
    """Raises AssertionError if an invariant is broken."""
    results = folder / "results"
    run = Run(Origin(None, str(folder), _experiment(schedule)), results, Options(), new_context(results, True))
    run.layout.create()
    layout = run.layout.step("s")
    world = World(schedule, layout)
    began, spent, advance = world.now, [0.0], world.advance

    def timed_advance(seconds: float) -> None:
        start = time.process_time()
        advance(seconds)
        spent[0] += time.process_time() - start

    stewards = 0
    with _mortal_steward(world) as journals, mock.patch.object(world, "advance", timed_advance):
        while True:
            stewards += 1
            try:
                conduct_step(run, run.steps[0], world, world.session, threading.Event())
                break
            except Killed:
                world.advance(world.chance.choice([1, 1, 20, 70]) if layout.jobs.exists() else 0)
                world.steward_alive = True
    if check:
        assert not world.queue, "jobs are left in the queue"
        ledger = replay(layout.journal)
        assert _essence(ledger) == _essence(journals[-1].ledger), "the journal doesn't replay to the steward's state"
        _check_history(layout)
        _check_results(schedule, layout, ledger, stewards)
    return Outcome(world.now - began, stewards, spent[0])


def _experiment(schedule: Schedule) -> dict[str, Any]:
    step: dict[str, Any] = {"run": "true", "retries": schedule.retries, "columns": "json", "memory": "1GB"}
    step["sweep"] = {"i": {"from": 0, "to": schedule.tasks - 1}}
    if schedule.pinned:
        hosts = list(schedule.hosts)
        step |= {"sweep": {"i,host": [[i, hosts[i % len(hosts)]] for i in range(schedule.tasks)]}, "on": "$host"}
    step |= {"outputs": ["out"]} if schedule.outputs else {}
    return {"steps": {"s": step | ({"max_runners": schedule.max_runners} if schedule.max_runners else {})}}


@contextmanager
def _mortal_steward(world: World) -> Iterator[list[Journal]]:
    """Give the steward the world's clock, and a chance of dying in the middle of each write."""
    journals: list[Journal] = []
    write, send, sync, kills = Journal.write, PostOffice.send, Journal.sync, [0]
    synced: dict[Journal, int] = {}

    def dies() -> bool:
        world.steward_alive = not (kills[0] < 12 and world.chance.random() < world.schedule.kill_chance)
        kills[0] += not world.steward_alive
        return not world.steward_alive

    def mortal_write(journal: Journal, records: Iterable[Record]) -> None:
        journals[:] = [journal]
        if world.power_cut_due and journal in synced:
            world.power_cut_due = world.steward_alive = False
            os.truncate(
                world.layout.journal, world.chance.randint(synced[journal], world.layout.journal.stat().st_size)
            )
            raise Killed
        if dies():
            data = b"".join(map(line_of, records))
            with world.layout.journal.open("ab") as file:
                file.write(
                    journal._separator + data[: world.chance.choice([len(data), world.chance.randrange(len(data))])]
                )
            raise Killed
        write(journal, records)

    def noted_sync(journal: Journal) -> None:
        sync(journal)
        synced[journal] = world.layout.journal.stat().st_size

    def mortal_send(office: PostOffice, *arguments: Any) -> None:
        if dies():
            raise Killed
        send(office, *arguments)

    with ExitStack() as patches:
        patches.enter_context(mock.patch("roost.steward.loop.time", world))
        patches.enter_context(mock.patch.multiple(Journal, write=mortal_write, sync=noted_sync))
        patches.enter_context(mock.patch.object(PostOffice, "send", mortal_send))
        yield journals


def _essence(ledger: Ledger) -> tuple[object, ...]:
    return ledger.points, ledger.results, dict(ledger.held), ledger.retries, ledger.next_attempt


def _check_history(layout: StepLayout) -> None:
    """At every point in the journal, a task has one attempt at most, and none once it has a result."""
    ledger = Ledger()
    with layout.journal.open("rb") as file:
        for record in records_in(file):
            if record["is"] == "assign":
                busy = {task for attempts in ledger.held.values() for task in attempts.values()}
                assert busy.isdisjoint(record["tasks"]), "a task has two attempts at once"
                assert not any(map(ledger.result, record["tasks"])), "a task with a result was handed out"
                assert record["first"] >= ledger.next_attempt, "an attempt's number was used twice"
            elif record["is"] == "results":
                current = ledger.held.get(record["runner"], {})
                assert all(row[0] in current for row in record["rows"]), "a result isn't from a current attempt"
            ledger.apply(record)


def _check_results(schedule: Schedule, layout: StepLayout, ledger: Ledger, stewards: int) -> None:
    status = read_json(layout.status)
    assert not status.get("error"), status["error"]
    assert not ledger.held and len(ledger.points) == schedule.tasks
    must_fail = {*schedule.bad_tasks, *(() if schedule.retries else schedule.flaky_tasks), schedule.hungry_task}
    done = []
    for task, result in ledger.outcomes():
        assert result, f"task {task} has no result"
        if result.error:
            assert task in must_fail or _is_excused(schedule, ledger, result.error, stewards), (task, result)
            continue
        assert task not in must_fail, f"task {task} can't have succeeded"
        stamp = objects_in(result.columns)["stamp"]
        assert stamp.split()[:2] == [str(task), str(result.attempt)], "a row came from another attempt"
        if schedule.outputs:
            assert (layout.results / result.get("folder") / "out").read_text() == stamp, "outputs and row disagree"
        done.append(task)
    with (layout.results / "results.csv").open() as file:
        assert [int(row["i"]) for row in csv.DictReader(file)] == done
    assert status["state"] == ("done" if len(done) == schedule.tasks else "failed")


def _is_excused(schedule: Schedule, ledger: Ledger, error: Error, stewards: int) -> bool:
    """Whether a sound task may have failed. That takes a bad host, and too little evidence against it."""
    failed_there = {task for task, result in ledger.failures() if result.host == schedule.black_hole}
    # Evidence needs three failures and another host to try, and is lost with the steward that gathered it.
    was_disturbed = stewards > 1 or bool(schedule.faults) or schedule.hungry_task is not None
    return bool(schedule.black_hole) and error["kind"] == "exit" and (was_disturbed or len(failed_there) < 3)
