"""Standing in for the first steps' stewards until DAGMan has started them, which takes a few seconds.

A stand-in queues runners along with the DAG, so that the same negotiation finds them, and may hand them tasks. The
real steward adopts them, as after a crash.
"""

from __future__ import annotations

import signal
import threading
import time
from contextlib import ExitStack, closing, suppress

from roost.backends.condor.pool import CondorPool
from roost.errors import Interrupted, RoostError
from roost.files import is_locked, locked
from roost.plan.run import Run
from roost.spec.model import Step
from roost.steward.loop import Loop
from roost.steward.pools import Refused
from roost.steward.progress import Progress
from roost.steward.step import Steward
from roost.store.journal import Journal

# The real steward waits for its stand-in and then repeats the planning, so this only pays while that is quick.
_MOST_STEPS, _MOST_TASKS, _LONGEST_JOURNAL = 4, 200_000, 8 << 20
_LONGEST_STAY = 6.0
_SUSPEND = [signal.SIGTSTP]
# Whatever goes wrong for a stand-in will go wrong for the real steward too, which reports it.
_TROUBLE = (RoostError, Refused, OSError, Interrupted)


class StandIns(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._posts: dict[Loop, ExitStack] = {}

    def ask_for_runners(self, run: Run, dag_job: str) -> None:
        first = [step for step in run.steps if step.stages and not (step.after or step.skip or step.on == "submit")]
        # Ctrl-Z has to wait: a suspended stand-in would keep the real steward out.
        self.callback(signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, _SUSPEND))
        for step in first[:_MOST_STEPS]:
            with suppress(*_TROUBLE), ExitStack() as post:
                if loop := _take_post(run, step, dag_job, post):
                    self._posts[loop] = self.enter_context(post.pop_all())

    def stay(self) -> None:
        """Hand out tasks until the real stewards come."""
        deadline = time.monotonic() + _LONGEST_STAY
        while self._posts and time.monotonic() < deadline:
            time.sleep(0.01)
            for loop in [loop for loop in self._posts if not _carry_on(loop)]:
                self._posts.pop(loop).close()


def _take_post(run: Run, step: Step, dag_job: str, post: ExitStack) -> Loop | None:
    layout, session = run.layout.step(step.name), f"{run.id}.{dag_job}"
    early = run.ready_plans.pop(step.name, None)  # it was made without knowing the pool's hosts
    has_long_history = layout.journal.exists() and layout.journal.stat().st_size > _LONGEST_JOURNAL
    if has_long_history or (early and len(early.points) > _MOST_TASKS):
        return None
    layout.state.mkdir(parents=True, exist_ok=True)
    lock = post.enter_context(locked(layout.lock, 0))
    journal = post.enter_context(closing(Journal(layout.journal)))
    if journal.ledger.session == session:
        return None
    pool, progress = CondorPool(run, step, dag_job, prompts=False), Progress(layout, run.id)
    loop = Steward(run, step, pool, journal, progress, threading.Event(), lock).stand_in(session)
    if loop:
        post.callback(loop.office.close)
        post.callback(loop.report_progress)
        loop.turn()
    return loop


def _carry_on(loop: Loop) -> bool:
    with suppress(*_TROUBLE):
        if loop.core.board.unfinished and not is_locked(loop.layout.claim):
            loop.turn()
            return True
    return False
