"""Checking a simulated run against the invariants of docs/architecture.md, whose numbers the messages quote."""

import csv
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from roost.common.values import objects_in
from roost.files import read_json
from roost.protocol.envelope import Damaged
from roost.protocol.rows import ATTEMPT, COLUMNS, EXTRA
from roost.steward.mail.validate import read_report
from roost.store.archive import Archive
from roost.store.journal import Reader, records_in, replay
from roost.store.ledger import Ledger
from roost.store.records import Record, Result
from simulator.expected import Expected
from simulator.schedule import TURNSTILE_SIZE, SimulatedStep
from simulator.world import World

_LONGEST_UNEXPLAINED = 60.0
_MOST_STATE_FILES = 10  # for the run, and for each step


class Inspector:
    def __init__(self, world: World) -> None:
        self._world = world
        self._schedule = world.schedule
        self._layout = world.layout
        self._in_memory: dict[str, Ledger] = {}
        self._on_disk: dict[str, Reader] = {}
        self._unexplained_since: dict[str, float] = {}
        self._look_at = 0.0
        self._users_file = self._layout.results / "notes.txt"
        self._users_file.write_text("mine")
        world.watch = self._watch

    # As it runs

    def on_new_steward(self) -> None:
        """A power cut may have shortened the journals."""
        self._on_disk = {step.name: Reader(self._layout.step(step.name).journal) for step in self._schedule.steps}
        self._unexplained_since.clear()

    def before_write(self, step: str, ledger: Ledger, records: Iterable[Record]) -> None:
        self._in_memory[step] = ledger
        for row in [row for record in records if record["is"] == "results" for row in record["rows"]]:
            if self._schedule.step(step).outputs and row[COLUMNS]:
                output = self._layout.step(step).results / row[EXTRA]["folder"] / "out"
                assert output.read_text() == objects_in(row[COLUMNS])[step], "2: a row came before its outputs"

    def before_deleting(self, messages: list[Path]) -> None:
        for path in messages:
            with suppress(Damaged):
                for part in read_report(path.read_bytes())[0].steps:
                    held = self._on_disk[part.step].catch_up().held.get(path.stem, ()) if part.rows else ()
                    assert not any(row[ATTEMPT] in held for row in part.rows), "3: mail went before it was journalled"

    def _watch(self) -> None:
        world = self._world
        runners = [job.runner for job in (*world.queue.values(), *world.zombies) if job.runner]
        assert sum(runner.inside_turnstile() for runner in runners) <= TURNSTILE_SIZE, "10: a turnstile is overfull"
        if world.steward_alive and world.now >= self._look_at:
            self._look_at = world.now + 10
            for step in self._schedule.steps:
                status = read_json(self._layout.step(step.name).status) or {}
                if status.get("state") != "running" or any(map(status.get, ("running", "waits", "awaits"))):
                    self._unexplained_since.pop(step.name, None)
                else:
                    since = self._unexplained_since.setdefault(step.name, world.now)
                    assert world.now < since + _LONGEST_UNEXPLAINED, f"9: {step.name} waits without a reason"

    # Afterwards

    def check_the_end(self, stewards: int) -> None:
        layout, schedule = self._layout, self._schedule
        assert not self._world.queue and not layout.mail.exists(), "11: jobs or mailboxes are left"
        assert self._users_file.read_text() == "mine", "8: a user's file was touched"
        files = [path.name for path in layout.state.rglob("*") if path.is_file()]
        assert len(files) <= _MOST_STATE_FILES * (1 + len(schedule.steps)), f"12: too many files: {files}"
        assert not list(layout.steps.glob("*/checkpoints/*")), "12: a task that has ended has a checkpoint"
        assert not any(name.endswith("-wal") for name in files), "12: SQLite has a write-ahead log"
        is_calm = not (schedule.faults or schedule.black_hole or any(s.hungry_task is not None for s in schedule.steps))
        is_calm &= schedule.time_limit is None
        done: set[str] = set()
        expected = Expected()
        for step in schedule.steps:
            status = read_json(layout.step(step.name).status)
            if not done.issuperset(step.after) or not expected.rows.keys() >= set(step.for_each):
                assert status is None, "a step ran although one before it had failed"
                continue
            assert not status.get("error"), status["error"]
            ledger = replay(layout.step(step.name).journal)
            assert _essence(ledger) == _essence(self._in_memory[step.name]), "4: the journal doesn't replay"
            self._check_journal(step)
            is_blocked = not done.issuperset(step.for_each)
            successes = self._check_results(step, ledger, expected, is_disturbed=stewards > 1 or not self._is_plain())
            with (layout.step(step.name).results / f"results{'.partial' if is_blocked else ''}.csv").open() as file:
                assert [int(row[step.number]) for row in csv.DictReader(file)] == list(successes), (
                    "5: the table is wrong"
                )
            at_best = "blocked" if is_blocked else "done"
            assert status["state"] == (at_best if step.allows_failures or not ledger.failed else "failed")
            expected.add(step, successes)
            if status["state"] == "done":
                done.add(step.name)
            if is_calm and schedule.chirp and not step.has_turnstile:
                twice = [i for i in successes.keys() - step.flaky_tasks if self._world.starts[step.name, i] != 1]
                assert not twice, f"4: only stewards died, and yet tasks {twice} of {step.name} ran twice"

    def _is_plain(self) -> bool:
        return (
            not self._schedule.faults and len(self._schedule.steps) == 1 and self._schedule.steps[0].hungry_task is None
        )

    def _check_journal(self, step: SimulatedStep) -> None:
        ledger, used = Ledger(), set()
        with self._layout.step(step.name).journal.open("rb") as file:
            for record in records_in(file):
                if record["is"] == "assign":
                    attempts = set(range(record["first"], record["first"] + len(record["tasks"])))
                    assert ledger.held_tasks().isdisjoint(record["tasks"]), "1: a task has two attempts at once"
                    assert not any(map(ledger.result, record["tasks"])), "1: a task with a result was handed out"
                    assert used.isdisjoint(attempts), "1: an attempt's number was used twice"
                    used |= attempts
                elif record["is"] == "results":
                    current = ledger.held.get(record["runner"], {})
                    assert all(row[ATTEMPT] in current for row in record["rows"]), "1: a result's attempt had ended"
                elif record["is"] == "forget":
                    for point in set(record["points"]) - ledger.failed.keys():
                        assert self._is_superseded(step, point, ledger), "8: a success was discarded"
                ledger.apply(record)
                assert len(ledger.held) <= (step.max_runners or len(ledger.held)), "max_runners was passed"

    def _is_superseded(self, step: SimulatedStep, point: str, ledger: Ledger) -> bool:
        """A power cut may take rows from a parent's journal. What was made from them must then be in the archive."""
        if not step.for_each or all(fault != "power cut" for _, fault in self._schedule.faults):
            return False
        with Archive(self._layout.step(step.name)) as archive:
            return any(
                past.result and past.signature == ledger.results[point].signature
                for past in archive.past_of(point, ledger.results[point].signature)
            )

    def _check_results(
        self, step: SimulatedStep, ledger: Ledger, expected: Expected, is_disturbed: bool
    ) -> dict[int, Result]:
        """Returns the successes, by i."""
        planned = expected.tasks(step)
        in_order = [objects_in(ledger.points[task])[step.number] for task in ledger.sweep_order()]
        assert in_order == planned and not ledger.held, "5: wrong tasks"
        must_fail = {*step.bad_tasks, *(() if step.retries else step.flaky_tasks), step.hungry_task}
        folder, successes = self._layout.step(step.name).results, {}
        for i, (task, result) in zip(planned, ledger.outcomes(), strict=True):
            assert result, f"5: task {i} of {step.name} has no result"
            if result.error:
                assert i in must_fail or self._is_excused(step, ledger, result, is_disturbed), (
                    f"7: {step.name} {i} {result}"
                )
                continue
            assert i not in must_fail, f"task {i} of {step.name} can't have succeeded"
            stamp = objects_in(result.columns)[step.name]
            assert stamp.split()[:2] == [str(i), str(result.attempt)], "1: a row came from another attempt"
            assert not step.outputs or (folder / result.get("folder") / "out").read_text() == stamp, "1: outputs differ"
            if step.is_group:
                assert int(stamp.split()[2]) == len(expected.members(step, i)), "6: it had other members"
            else:
                for parent in step.for_each:
                    inherited = objects_in(ledger.points[task])
                    found = inherited.get(parent) or inherited[f"{parent}_{parent}"]  # if both of a pair have it
                    assert found == objects_in(expected.rows[parent][i].columns)[parent], "6: it has another's row"
            successes[i] = result
        return successes

    def _is_excused(self, step: SimulatedStep, ledger: Ledger, result: Result, is_disturbed: bool) -> bool:
        """Whether a sound task may have failed. That takes a bad host, and too little evidence against it."""
        lost = sum(fault in ("crash", "unplug") for _, fault in self._schedule.faults)
        if step.broken_host and result.error["kind"] == "host":  # the only one that the pool then listed
            return lost >= len(self._schedule.hosts) - 1
        black_hole = self._schedule.black_hole
        failed_there = [task for task, each in ledger.failures() if each.host == black_hole]
        # Evidence needs three failures and another host to try, and is lost with the steward that gathered it.
        return bool(black_hole) and result.error["kind"] == "exit" and (is_disturbed or len(failed_there) < 3)


def _essence(ledger: Ledger) -> object:
    """As JSON has it, where a tuple is a list."""
    return json.loads(json.dumps([ledger.points, ledger.results, ledger.held, ledger.retries, ledger.next_attempt]))
