"""One step from its plan to its verdict."""

from __future__ import annotations

import errno
import threading
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from roost.common.folders import remove
from roost.errors import Interrupted, RoostError, StepFailed
from roost.files import locked
from roost.plan.adoption import adopt, remark
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.spec.model import Step
from roost.steward.conclusion import Conclusion
from roost.steward.leaders import Leaders
from roost.steward.loop import Loop
from roost.steward.mail.intake import salvage
from roost.steward.pools import Pool, Refused
from roost.steward.progress import Progress
from roost.store import states
from roost.store.journal import Journal
from roost.store.outputs import Outputs

_LAST_STEWARD_GOES = 30.0  # seconds for an earlier steward's runners to notice that it has gone


def conduct_step(run: Run, step: Step, pool: Pool, session: str, stop: threading.Event) -> str:
    """Returns the step's state. A `session` is one attempt at the run: its stewards carry on each other's work."""
    layout = run.layout.step(step.name)
    try:
        layout.state.mkdir(parents=True, exist_ok=True)
        with locked(layout.claim, _LAST_STEWARD_GOES), locked(layout.lock, _LAST_STEWARD_GOES) as lock:
            progress = Progress(layout, run.id)
            progress.write(waits=["it is being planned"])
            with closing(Journal(layout.journal)) as journal:
                Steward(run, step, pool, journal, progress, stop, lock).conduct(session)
        return str(progress.facts["state"])
    except BlockingIOError:
        raise RoostError(f"Another steward still holds {layout.lock}.") from None
    except Interrupted:
        Progress(layout, run.id).write(state=states.INTERRUPTED, waits=[], running=0)
        return states.INTERRUPTED
    except (RoostError, Refused, OSError) as error:
        pool.close()  # it may not have been opened, and yet hold an earlier steward's jobs
        if isinstance(error, OSError):
            remove(str(layout.mail))  # on a full disk, this makes room to say so
        message = _explained(error, layout.results.parent)
        bad_file = isinstance(error, RoostError) and not isinstance(error, StepFailed)
        with suppress(OSError):
            Progress(layout, run.id).write(state=states.FAILED, error=message, bad_file=bad_file, waits=[], running=0)
            return states.FAILED
        raise StepFailed(f"{step.name}: {message}") from None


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
        pending = self._within_limit(self.ledger.pending())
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
        notes = filter(None, [remark(self.ledger), self.conclusion.note()])
        self.progress.write(state=state, waits=[], note="; ".join(notes) or None)

    def _begin(self, session: str) -> None:
        if session != self.ledger.session:
            salvage(self.layout, self.journal)
        ready = self.run.ready_plans.pop(self.step.name, None)
        self.plan: Plan = ready or Plan(self.run, self.step, self._hosts)
        self.layout.results.mkdir(exist_ok=True)
        self.journal.start(session)
        # The ledger has had the hosts since planning, which came before the journal's start.
        self.journal.commit({"is": "note", "notes": {"hosts": self.ledger.notes.get("hosts", [""])}})
        adopt(self.run, self.plan, self.journal)
        if self.step.best and self.step.outputs:
            self.leaders = Leaders(self.step.best, self.journal, self.outputs)
        self.conclusion = Conclusion(self.run, self.plan, self.journal, self.stop)

    def _hosts(self) -> Collection[str]:
        if self.ledger.notes.get("hosts", [""])[0] != self.run.id:  # a steward that is started again finds the same
            census = self.pool.census()
            hosts = [*census.machines, *(() if self.step.each_host else census.others)]
            if self.step.each_host and not hosts and census.others:
                raise StepFailed(f"each_host found no host that matches: {next(iter(census.others.values()))}.")
            self.ledger.notes["hosts"] = [self.run.id, hosts]
        return list(self.ledger.notes["hosts"][1])

    def _work(self) -> str | None:
        """Returns how the rounds ended, if the step has any."""
        pending = self.ledger.pending()
        first = self.ledger.first_attempt
        self.progress.facts["reused"] = sum(result.attempt < first for _, result in self.ledger.successes())
        held = self.ledger.held_tasks()
        if self.layout.mail.exists():
            self._ensure_loop()  # an earlier steward's jobs must be dealt with
        self.settle([task for task in pending if task not in held] if held else pending)
        ending = None
        if self.step.rounds:
            from roost.steward.rounds import play_rounds

            ending = play_rounds(self)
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

    def settle(self, tasks: list[int]) -> None:
        within = self._within_limit(tasks)
        self.held_back += len(tasks) - len(within)
        if within or self.ledger.held:
            self._ensure_loop().settle(within, self.stop)

    def _wind_up(self) -> None:
        facts = {}
        if self.loop:
            self.loop.close()
            facts = self.loop.facts()
            salvage(self.layout, self.journal)
        self.progress.stop(self.ledger, **facts)
