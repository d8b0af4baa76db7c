"""A step that has tasks, from its plan to its results."""

import os
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING

from roost.common.folders import remove
from roost.errors import Interrupted
from roost.plan.plan import Plan
from roost.plan.reruns.adoption import adopt, adopt_batch, displacement, remark
from roost.plan.reruns.judge import NEW, RERUN
from roost.plan.rows.news import Delivery
from roost.protocol.orders import Bunch
from roost.scheduler.actions import Assign
from roost.scheduler.events import StepOpened
from roost.steward.history import Reasons
from roost.steward.mail.intake import Intake
from roost.steward.mail.orders import bunch_of, step_config
from roost.steward.order import Node
from roost.steward.phases.conclusion import Conclusion
from roost.steward.phases.provenance import note_maker
from roost.steward.policy import (
    InputSizes,
    PlanPlaces,
    hosts_of_run,
    outputs_to_read_in_place,
    policy_of,
    profile_of,
    record_host_folders,
)
from roost.steward.progress import Traffic
from roost.steward.session import Session
from roost.steward.streams import Outlet
from roost.store import states
from roost.store.checkpoints import Checkpoints
from roost.store.journal import Journal
from roost.store.outputs import Outputs
from roost.store.records import Record
from roost.store.remakes import read_remakes

if TYPE_CHECKING:
    from roost.steward.phases.leaders import Leaders


class Phase(Enum):
    """The loop has the step's journal while it is RUNNING, and the background has it otherwise.

    PLANNING -> RUNNING <-> CHOOSING -> CONCLUDING -> ENDED. A step with nothing to run goes straight to CONCLUDING.
    One that its parents' rows stream to is RUNNING until they have ended, even while it has no tasks.
    """

    PLANNING = "its first tasks are being found"
    RUNNING = "the scheduler has its tasks"
    CHOOSING = "its next round is being proposed, or its winners are being checked"
    CONCLUDING = "its tables are being written, and merged and published"
    ENDED = "its status is final"


class TaskStep:
    def __init__(self, node: Node, session: Session) -> None:
        self.node = node
        self.name = node.name
        self.phase = Phase.PLANNING
        self.layout = node.run.layout.step(node.step.name)
        self.progress = session.progress_of(node)
        self.progress.write(waits=["it is being planned"])
        self.traffic = Traffic(self.progress.facts)
        self.journal = Journal(self.layout.journal)
        self.ledger = self.journal.ledger
        self.held_back = 0  # tasks that --limit leaves out
        self.delivery = Delivery()  # its first
        self.outlet: Outlet | None = None
        self.is_streaming = False  # its parents may give it more tasks
        self.is_taking_rows = False  # in the background
        self.is_settled = True  # the scheduler has none of its tasks
        self.has_failed = False
        self._session = session
        self._leaders: Leaders | None = None
        self._conclusion: Conclusion | None = None
        self._reasons = Reasons(session.history, self.name, self.ledger)
        self._rounds_ending: str | None = None
        self._is_ready_to_run = False
        self._batches = self._all_batches()

    # In the background

    def next_tasks(self) -> list[int] | None:
        """Those to run next, besides any that runners hold. None when the step has no more."""
        limit = self.node.run.options.limit
        for tasks in self._batches:
            within = tasks if limit is None else [task for task in tasks if task < limit]
            self.held_back += len(tasks) - len(within)
            if within or self.ledger.held:
                self._get_ready_to_run()
                return within
            if self.is_streaming:
                return []
        return None

    def conclude(self) -> str:
        """Returns the step's state."""
        assert self._conclusion
        run, step = self.node.run, self.node.step
        self.plan.freezer.store.save(self.plan.blobs())
        self.progress.stop(self.ledger, waits=["its results are being written"], rounds=self._rounds_ending)
        is_cut_short = self.held_back or self._rounds_ending == states.CUT_SHORT
        inherited = states.inherited_state(run.layout, step)
        state = self._conclusion.conclude(states.overall([inherited, states.TRIAL if is_cut_short else states.DONE]))
        self.journal.sync()
        notes = filter(None, [remark(self.ledger), displacement(self.layout), self._conclusion.note()])
        if self.plan.rows and self.plan.rows.lacking:
            self._session.history.add("rows lacking", self._conclusion.note() or "", self.name)
        lacks_rows = is_cut_short or self.ledger.failed or self.ledger.notes.get("gaps")
        rows = states.SOME_ROWS if lacks_rows else states.ALL_ROWS
        self.progress.write(state=state, waits=[], note="; ".join(notes) or None, rows=rows)
        self._close()
        return state

    def abandon(self) -> None:
        """Leave the rows so far, unless the step got as far as its whole tables."""
        self._batches.close()
        self._reasons.add_gathered()
        try:
            if self._conclusion and self.phase in (Phase.PLANNING, Phase.RUNNING, Phase.CHOOSING):
                self.progress.stop(self.ledger)
                self._conclusion.write_partial()
        finally:
            self._close()

    def put_off(self) -> None:
        """Another will take over, in this same run."""
        self._batches.close()
        self.progress.stop(self.ledger, waits=[])
        self._close()

    def _all_batches(self) -> Generator[list[int], None, None]:
        self._make_plan()
        pending, held = self.ledger.pending(), self.ledger.held_tasks()
        if (pending or self.is_streaming) and any(reader.is_streamed for reader in self.node.readers):
            self.outlet = Outlet(self.node, self.ledger)
            self._tell_of_tasks()
        yield [task for task in pending if task not in held] if held else pending
        del pending
        if self.node.step.rounds:
            yield from self._rounds()
        while self._leaders and (recalled := self._leaders.recall_winners()):
            self._reasons.add({"it won best, and its outputs had been dropped": recalled})
            yield recalled

    def _make_plan(self) -> None:
        run, step, ledger = self.node.run, self.node.step, self.ledger
        is_first_steward = ledger.session != self._session.id
        ready = run.ready_plans.pop(step.name, None)
        earlier = ledger.points if run.options.limit is None else ()  # --limit takes the first in the sweep
        hosts = partial(hosts_of_run, self._session.pool_for(profile_of(run, step)), run, step, ledger)
        self.plan: Plan = ready or Plan(run, step, hosts, delivery=self.delivery, earlier=earlier)
        self.is_streaming, self.delivery = not self.delivery.is_last, Delivery()
        self.layout.results.mkdir(exist_ok=True)
        if is_first_steward:
            remove(str(self.layout.staging))
        if run.context.on_pool:
            os.environ.update(self.plan.secrets)  # for `publish`
        self.journal.start(self._session.id)
        # The ledger has had the hosts since planning, which came before the journal's start.
        self.journal.commit({"is": "note", "notes": {"hosts": ledger.notes.get("hosts", [""])}})
        revision = ledger.revision
        decision = adopt(run, self.plan, self.journal)
        if is_first_steward:
            self._reasons.add(decision.reasons)
        if step.best and step.outputs:
            from roost.steward.phases.leaders import Leaders

            self._leaders = Leaders(step.best, self.journal, Outputs(self.layout))
        self._conclusion = Conclusion(run, self.plan, self.journal, self._session.stop)
        self.progress.facts["reused"] = sum(result.attempt < ledger.first_attempt for _, result in ledger.successes())
        self.progress.facts.update({"rows": states.SOME_ROWS, "awaits": []})
        if self.is_streaming and ledger.revision != revision:
            self._conclusion.withdraw()
        if self.is_streaming:
            self.progress.stop(ledger, waits=[], awaits=step.parents)

    def _reuse(self, tasks: Collection[int]) -> None:
        """These have just joined the plan, with results from before."""
        self.progress.facts["reused"] += len(tasks)
        if self._leaders:
            self._leaders.enter_all(tasks)

    def _tell_of_tasks(self) -> None:
        if self.outlet:
            batch = self.plan.batch
            self.outlet.add_tasks(batch.promised if batch else (), batch.kept if batch else ())

    def _rounds(self) -> Iterator[list[int]]:
        from roost.plan.reruns.rounds import Rounds
        from roost.steward.phases.proposer import Proposer

        assert self._conclusion
        run, stop = self.node.run, self._session.stop
        rounds, proposer = Rounds(run, self.plan, self.journal), None
        with ExitStack() as cleanup:
            while not (ending := rounds.ending()):
                if stop.is_set():
                    raise Interrupted
                self._say_proposing()
                self._conclusion.withdraw()
                if (proposal := rounds.recall()) is None:
                    proposer = proposer or cleanup.enter_context(
                        closing(Proposer(run, self.plan, stop, self._say_proposing))
                    )
                    proposal = rounds.sift(proposer.propose(self.ledger), proposer.loaded)
                if decision := rounds.add(proposal):
                    self.progress.facts["round"] = len(self.plan.round_starts) - 1
                    self._reuse(decision.carried)
                    self._reasons.add({reason: tasks for reason, tasks in decision.reasons.items() if reason != NEW})
                    yield decision.pending
        self._rounds_ending = ending

    def _say_proposing(self) -> None:
        if self.progress.is_due():
            self.progress.count(self.ledger, self.held_back, hosts={}, waits=["the next round is being proposed"])

    def _get_ready_to_run(self) -> None:
        if self._is_ready_to_run:
            return
        assert self._conclusion
        self._is_ready_to_run = True
        run, step, inputs = self.node.run, self.node.step, InputSizes(self.plan)
        self._conclusion.withdraw()
        note_maker(self.plan, self.journal)
        self.journal.sync()  # a steward's attempts are numbered by its start
        self.policy = policy_of(run, step, inputs)._replace(upstream=frozenset(self.node.upstream))
        self.plan.held_inputs += outputs_to_read_in_place(run, self.plan)
        self.config = step_config(self.name, run, self.plan, inputs, self.policy)
        wants_outputs = self._leaders.wants_outputs if self._leaders else None
        self.intake = Intake(self.layout, self.journal, wants_outputs, read_remakes(self.layout, run.id))
        self.layout.follow.mkdir(exist_ok=True)
        if step.checkpoint:
            self.layout.checkpoints.mkdir(exist_ok=True)  # which tells `cancel` to be patient
        record_host_folders(run, step, on_pool=not self.policy.profile.is_local)

    def _close(self) -> None:
        self.phase = Phase.ENDED
        self.journal.close()
        for folder in (self.layout.staging, self.layout.follow):
            remove(str(folder))

    # In the loop

    def adopt_rows(self, is_last: bool) -> list[int]:
        """Once the plan has taken a delivery. Returns the tasks to run."""
        run = self.node.run
        decision = adopt_batch(run, self.plan, self.journal)
        self.is_streaming = not is_last
        self._reuse(decision.carried)
        for reason, tasks in decision.reasons.items():
            self._reasons.gather(RERUN if run.is_flagged(self.node.step, run.options.rerun) else reason, tasks)
        self._tell_of_tasks()
        if is_last:
            self._reasons.add_gathered()
            self.progress.write(awaits=[])
        if decision.carried and not self._is_ready_to_run:
            assert self._conclusion
            self._conclusion.withdraw()
        if decision.pending:
            self._get_ready_to_run()
        elif self.is_settled and self.progress.is_due():
            self.progress.count(self.ledger, 0)
        return decision.pending

    def opened(self) -> StepOpened:
        return StepOpened(self.name, self.ledger, self.policy, PlanPlaces(self.plan, self.name))

    def bunch(self, assign: Assign) -> Bunch:
        bar, winners = (self._leaders.bar(), self._leaders.recalled) if self._leaders else (None, ())
        checkpoints = self._checkpoints() if self.node.step.checkpoint else None
        return bunch_of(assign, self.plan, self.ledger, bar, winners, checkpoints)

    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self.layout, self.ledger.points, self.ledger.signatures)

    def write(self, records: list[Record]) -> None:
        """Records that the ledger already has."""
        if given_up := [task for record in records if record["is"] == "fail" for task in record["tasks"]]:
            self._checkpoints().discard(given_up)
        self.journal.write(records)
        if self._leaders:
            self._leaders.drop_losers()
        if self.outlet:
            self.outlet.add_results()
