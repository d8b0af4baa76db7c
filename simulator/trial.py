"""Running one schedule to its end, killing and restarting the steward."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from roost.backends.local.pool import LocalPool
from roost.plan.run import Options, Origin, Run, new_context
from roost.steward import progress
from roost.steward.mail.mailboxes import Mailboxes
from roost.steward.steward import conduct_run
from roost.store.journal import Journal, line_of
from roost.store.layout import Layout
from roost.store.records import Record
from simulator.background import SimulatedBackground
from simulator.invariants import Inspector
from simulator.lineage import LineageInspector
from simulator.schedule import Schedule
from simulator.world import World

_MOST_KILLS = 12


class Killed(BaseException):
    pass


class Outcome(NamedTuple):
    virtual_seconds: float
    stewards: int
    jobs: int  # that started
    negotiations: int  # that started any
    world_cpu_seconds: float  # spent imitating the pool, which is none of the steward's
    looks: int  # by runners in empty mailboxes, if the schedule has them poll


def run_schedule(schedule: Schedule, folder: Path, check: bool = True) -> Outcome:
    """Raises AssertionError if an invariant is broken."""
    layout = Layout(folder / "results")
    layout.create()
    run = Run(
        Origin(None, str(folder), schedule.experiment()), layout.results, Options(), new_context(layout.results, True)
    )
    run.begin()
    world = World(schedule, layout)
    kind = LineageInspector if any(step.passes_files for step in schedule.steps) else Inspector
    inspector = kind(world) if check else None
    began, spent, advance = world.now, [0.0], world.advance

    def timed_advance(seconds: float) -> None:
        start = time.process_time()
        advance(seconds)
        spent[0] += time.process_time() - start

    stewards = 0
    with _mortal_steward(world, inspector), mock.patch.object(world, "advance", timed_advance):
        while True:
            stewards += 1
            if inspector:
                inspector.on_new_steward()
            try:
                _conduct(Run.stored(layout.results, run.id), world)
                break
            except Killed:
                world.advance(world.chance.choice([1, 1, 20, 70]) if layout.jobs.exists() else 0)
    if inspector:
        inspector.check_the_end(stewards)
    return Outcome(world.now - began, stewards, world.jobs_started, world.negotiations_used, spent[0], world.looks)


def _conduct(run: Run, world: World) -> None:
    def unused_pool(lock: int) -> LocalPool:
        return LocalPool(run, 1, mock.Mock(side_effect=AssertionError), lock)

    world.on_new_steward()
    conduct_run(run, "simulated", unused_pool, world, background=SimulatedBackground(world))


@contextmanager
def _mortal_steward(world: World, inspector: Inspector | None) -> Iterator[None]:
    """Give the steward the world's clock, and a chance of dying at each write."""
    write, sync, send, discard = Journal.write, Journal.sync, Mailboxes.send, Mailboxes.discard_read
    synced: dict[Journal, int] = {}
    kills = [0]

    def dies() -> bool:
        world.steward_alive = not (kills[0] < _MOST_KILLS and world.chance.random() < world.schedule.kill_chance)
        kills[0] += not world.steward_alive
        return not world.steward_alive

    def mortal(function: Callable[..., Any]) -> Callable[..., Any]:
        """It dies just before the call, or just after."""

        def call(*arguments: Any) -> Any:
            if not dies():
                return function(*arguments)
            if world.chance.random() < 0.5:
                function(*arguments)
            raise Killed

        return call

    def mortal_write(journal: Journal, records: Iterable[Record]) -> None:
        records, path = list(records), journal._path
        if world.power_cut_due and journal in synced:
            world.power_cut_due = world.steward_alive = False
            os.truncate(path, world.chance.randint(synced[journal], path.stat().st_size))
            raise Killed
        if inspector:
            inspector.before_write(path.parent.name, journal.ledger, records)
        if dies():
            data = b"".join(map(line_of, records))
            with path.open("ab") as file:
                file.write(
                    journal._separator + data[: world.chance.choice([len(data), world.chance.randrange(len(data))])]
                )
            raise Killed
        write(journal, records)

    def noted_sync(journal: Journal) -> None:
        synced[journal] = journal._path.stat().st_size

    def noted_send(mailboxes: Mailboxes, runner: str, *arguments: Any) -> None:
        send(mailboxes, runner, *arguments)
        world.on_mail(runner)

    def checked_discard(mailboxes: Mailboxes) -> None:
        if mailboxes._read:
            if inspector:
                inspector.before_deleting([mailboxes.folder / "up" / name for name in mailboxes._read])
            mortal(discard)(mailboxes)

    with ExitStack() as patches:
        patches.enter_context(mock.patch.object(progress, "time", mock.Mock(monotonic=world.monotonic, time=time.time)))
        patches.enter_context(mock.patch.object(progress, "write_json", mortal(progress.write_json)))
        patches.enter_context(mock.patch.multiple(Journal, write=mortal_write, sync=noted_sync if inspector else sync))
        patches.enter_context(mock.patch.multiple(Mailboxes, send=mortal(noted_send), discard_read=checked_discard))
        patches.enter_context(mock.patch.multiple(world, submit=mortal(world.submit), remove=mortal(world.remove)))
        yield
