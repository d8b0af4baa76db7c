"""One step from its plan to its verdict."""

from __future__ import annotations

import errno
import threading
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from roost import states
from roost.errors import RoostError, StepFailed
from roost.files import locked
from roost.plan.plan import Plan
from roost.plan.rounds import resume_rounds, rounds_key
from roost.results.journal import FORMAT, Journal
from roost.results.outputs import Outputs
from roost.run import Run
from roost.runner.folders import remove
from roost.runner.values import texts_in
from roost.spec.limits import MAX_POINTS
from roost.spec.model import Step
from roost.spec.sweep import Points
from roost.steward.conclusion import Conclusion
from roost.steward.leaders import Leaders
from roost.steward.loop import Interrupted, Loop
from roost.steward.mail.intake import salvage
from roost.steward.pools import Pool, Refused
from roost.steward.progress import Progress

_LAST_STEWARD_GOES = 30.0  # seconds for an earlier steward's runners to notice that it has gone


def conduct_step(run: Run, step: Step, pool: Pool, session: str, stop: threading.Event) -> str:
    """Returns the step's state. A `session` is one attempt at the run: its stewards carry on each other's work."""
    layout = run.layout.step(step.name)
    progress = Progress(layout, run.id)
    try:
        progress.write(waits=["it is being planned"])
        with (
            locked(layout.claim, _LAST_STEWARD_GOES),
            locked(layout.lock, _LAST_STEWARD_GOES) as lock,
            closing(Journal(layout.journal)) as journal,
        ):
            Steward(run, step, pool, journal, progress, stop, lock).conduct(session)
    except BlockingIOError:
        raise RoostError(f"Another steward still holds {layout.lock}.") from None
    except Interrupted:
        progress.write(state=states.INTERRUPTED, waits=[], running=0)
    except (RoostError, Refused, OSError) as error:
        pool.close()  # it may not have been opened, and yet hold an earlier steward's jobs
        if isinstance(error, OSError):
            remove(str(layout.mail))  # on a full disk, this makes room to say so
        message = _explained(error, layout.results.parent)
        bad_file = isinstance(error, RoostError) and not isinstance(error, StepFailed)
        with suppress(OSError):
            progress.write(state=states.FAILED, error=message, bad_file=bad_file, waits=[], running=0)
            return states.FAILED
        raise StepFailed(f"{step.name}: {message}") from None
    return str(progress.facts["state"])


def _explained(error: Exception, results: Path) -> str:
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return f"the disk that holds {results} is full: {error}" if is_full else str(error)


class Steward:
    def __init__(
        self, run: Run, step: Step, pool: Pool, journal: Journal, progress: Progress, stop: threading.Event, lock: int
    ) -> None:
        self.run = run
        self.step = step
        self.pool = pool
        self.journal = journal
        self.ledger = journal.ledger
        self.progress = progress
        self.stop = stop
        self.lock = lock
        self.layout = run.layout.step(step.name)
        self.outputs = Outputs(self.layout)
        self.leaders: Leaders | None = None
        self.loop: Loop | None = None
        self.held_back = 0

    def stand_in(self, session: str) -> Loop | None:
        """A loop for the caller to turn until the step's own steward comes. None if no task is to run."""
        self._begin(session)
        pending = self._within_limit([task for task, result in self.ledger.outcomes() if result is None])
        if not pending:
            return None
        loop = self._ensure_loop()
        loop.is_stand_in = True
        loop.core.add(pending)
        return loop

    def conduct(self, session: str) -> None:
        self._begin(session)
        try:
            ending = self._work()
        except (Interrupted, RoostError):
            self._wind_up()
            self.conclusion.write_partial()
            raise
        except BaseException:
            if self.loop:
                with suppress(OSError):
                    self.loop.close()
            raise
        self._wind_up()
        self.progress.write(waits=["its results are being written"], rounds=ending)
        whole = not (self.held_back or ending == states.CUT_SHORT or states.follows_a_trial(self.run.layout, self.step))
        state = self.conclusion.conclude(whole)
        self.journal.sync()
        self.progress.write(state=state, waits=[])

    def _begin(self, session: str) -> None:
        if session != self.ledger.session:
            salvage(self.layout, self.journal)
        ready = self.run.ready_plans.pop(self.step.name, None)
        self.plan: Plan = ready or Plan(self.run, self.step, self._hosts)
        self.layout.results.mkdir(exist_ok=True)
        self.journal.commit({"is": "start", "format": FORMAT, "epoch": self.ledger.epoch + 1, "session": session})
        self._adopt_plan()
        self.conclusion = Conclusion(self.run, self.plan, self.journal, self.stop)

    def _hosts(self) -> Collection[str]:
        if self.ledger.notes.get("hosts", [""])[0] != self.run.id:  # a steward that is started again finds the same
            census = self.pool.census()
            hosts = [*census.machines, *(() if self.step.each_host else census.others)]
            if self.step.each_host and not hosts and census.others:
                raise StepFailed(f"each_host found no host that matches: {next(iter(census.others.values()))}.")
            self.ledger.notes["hosts"] = [self.run.id, hosts]
        return list(self.ledger.notes["hosts"][1])

    def _adopt_plan(self) -> None:
        """Bring the journal and the step's folder in line with the plan."""
        run, step, plan, ledger = self.run, self.step, self.plan, self.ledger
        flags_are_new = ledger.notes.get("flags") != run.id
        rerun = flags_are_new and run.is_flagged(step, run.options.rerun)
        accept = flags_are_new and run.is_flagged(step, run.options.accept)
        notes = self._notes()
        if (rerun and run.options.limit is None) or not resume_rounds(plan, ledger, accept):
            notes["converged"] = False
        if not plan.matches(ledger):
            facts = {"round_starts": plan.round_starts, "digest": plan.digest, "definition": plan.definition}
            self.journal.commit({"is": "plan", "epoch": ledger.epoch, **plan.record(), **facts})
        if rerun:
            points = list(ledger.results) if run.options.limit is None else plan.points[: run.options.limit]
            self.outputs.retire(self.journal, points)
            self.journal.commit({"is": "forget", "points": points})
        elif accept:
            self.journal.commit({"is": "accept"})
        changed = {key: value for key, value in notes.items() if key == "hosts" or ledger.notes.get(key) != value}
        self.journal.commit({"is": "note", "notes": changed})
        self.outputs.reconcile(self.journal, losers_may_lack=bool(step.best))
        if step.best and step.outputs:
            self.leaders = Leaders(step.best, self.journal, self.outputs)

    def _notes(self) -> dict[str, object]:
        step, plan = self.step, self.plan
        columns = [name for stage in step.stages if isinstance(stage.columns, tuple) for name in stage.columns]
        notes = {
            "flags": self.run.id,
            "columns": columns,
            "rounds": rounds_key(plan),
            "hosts": self.ledger.notes.get("hosts", [""]),
        }
        if step.files_per_task and plan.seeds:
            notes["groups"] = [
                step.files_per_task,
                [[file.name for file in group] for group in plan.seeds.files.values()],
            ]
        return notes

    def _work(self) -> str | None:
        """Returns how the rounds ended, if the step has any."""
        pending = [task for task, result in self.ledger.outcomes() if result is None]
        first = self.ledger.first_attempt
        self.progress.facts["reused"] = sum(result.attempt < first for _, result in self.ledger.successes())
        held = {task for attempts in self.ledger.held.values() for task in attempts.values()}
        if self.layout.mail.exists():
            self._ensure_loop()  # an earlier steward's jobs must be dealt with
        self._settle([task for task in pending if task not in held] if held else pending)
        ending = self._play_rounds() if self.step.rounds else None
        while self.leaders and (recalled := self.leaders.recall_winners()):
            self._ensure_loop().settle(recalled, self.stop)
        self.plan.freezer.store.save(self.plan.blobs())
        return ending

    def _ensure_loop(self) -> Loop:
        if self.loop is None:
            self.conclusion.withdraw()
            self.journal.sync()  # a steward's attempts are numbered by its start
            self.loop = Loop(self.run, self.plan, self.journal, self.pool, self.progress, self.leaders, self.lock)
        self.loop.held_back = self.held_back
        return self.loop

    def _within_limit(self, tasks: list[int]) -> list[int]:
        limit = self.run.options.limit
        return tasks if limit is None else [task for task in tasks if task < limit]

    def _settle(self, tasks: list[int]) -> None:
        within = self._within_limit(tasks)
        self.held_back += len(tasks) - len(within)
        if within or self.ledger.held:
            self._ensure_loop().settle(within, self.stop)

    def _play_rounds(self) -> str:
        from roost.steward.proposer import Proposer

        assert self.step.rounds
        plan, ledger, limit = self.plan, self.ledger, self.run.options.limit
        known = {_as_text(point) for point in plan.points}
        with ExitStack() as cleanup:
            proposer = None
            while len(plan.round_starts) < self.step.rounds.max:
                if self.stop.is_set():
                    raise Interrupted
                if ledger.notes.get("converged") == ledger.plan_mark():
                    return states.CONVERGED
                if self.held_back or (limit is not None and len(plan.points) >= limit):
                    return states.CUT_SHORT
                if plan.points and len(ledger.failed) == len(plan.points):
                    raise StepFailed("rounds: every task so far has failed, so there is nothing to propose from.")
                self.conclusion.withdraw()
                proposer = proposer or cleanup.enter_context(
                    closing(Proposer(self.run, plan, self.stop, self._meanwhile))
                )
                proposed = proposer.propose(ledger)
                if not proposed.points:
                    self.journal.commit({"is": "note", "notes": {"converged": ledger.plan_mark()}})
                    return states.CONVERGED
                fresh = [point for point in proposed.points if _as_text(point) not in known]
                known.update(map(_as_text, fresh))
                self._add_round(Points(proposed.names, fresh))
        return states.REACHED_MAX

    def _add_round(self, points: Points) -> None:
        plan, ledger = self.plan, self.ledger
        start = len(plan.points)
        if start + len(points.points) > MAX_POINTS:
            raise StepFailed(f"rounds: the step would pass the limit of {MAX_POINTS:,} points.")
        plan.add(points, is_proposal=True)
        self.journal.commit({"is": "round", "plan": ledger.plan_mark(), **plan.record(start)})
        self.progress.facts["round"] = len(plan.round_starts) - 1
        tasks = range(start, len(plan.points))
        if any(ledger.result(task) for task in tasks):  # points from an earlier run are back
            self.outputs.reconcile(self.journal, losers_may_lack=bool(self.step.best))
            if self.leaders:
                self.leaders.enter_all(tasks)
        self._settle([task for task in tasks if ledger.result(task) is None])

    def _meanwhile(self) -> None:
        if self.loop:
            self.loop.turn()
        if self.progress.is_due():
            self.progress.write(waits=["the next round is being proposed"])

    def _wind_up(self) -> None:
        facts = {}
        if self.loop:
            self.loop.close()
            facts = self.loop.facts()
            salvage(self.layout, self.journal)
        unfinished = sum(result is None for _, result in self.ledger.outcomes())
        self.progress.count(self.ledger, unfinished, hosts={}, needed={}, **facts)


def _as_text(point: str) -> tuple[tuple[str, str], ...]:
    return tuple(texts_in(point).items())
