"""A steward's life: it takes the run's lock, turns the loop, and leaves nothing behind."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from roost.common.folders import remove
from roost.errors import Interrupted, RoostError, StepFailed
from roost.files import locked, write_json
from roost.plan.run import Run, forget_secrets
from roost.steward.background import Background, Lane
from roost.steward.history import History
from roost.steward.loop import Loop
from roost.steward.mail.mailboxes import Mailboxes
from roost.steward.mail.orders import runner_config
from roost.steward.mail.salvage import salvage
from roost.steward.pool import DagRunner, Pool
from roost.steward.session import Session
from roost.steward.steps import STEP_ERRORS, explained, is_disk_full
from roost.store import states
from roost.store.blobs import collect_garbage
from roost.store.layout import Layout

_LAST_STEWARD_GOES = 30.0  # seconds for an earlier steward's local runners to notice that it has gone


@contextmanager
def as_steward(layout: Layout, patience: float = _LAST_STEWARD_GOES) -> Iterator[int]:
    """Gives the lock. Whatever could outlive the steward on this machine should inherit it."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(locked(layout.steward_lock, patience))
        except BlockingIOError:
            raise RoostError(f"Another steward still holds {layout.steward_lock}.") from None
        yield lock


def open_mailboxes(run: Run, session: str) -> Mailboxes:
    """Those of this session, which runners may be using already."""
    mailboxes = Mailboxes(run.layout)
    if mailboxes.session() != session:
        salvage(run.layout)
        mailboxes.create(runner_config(run, session))
    return mailboxes


def conduct_run(
    run: Run,
    session_id: str,
    local_pool: Callable[[int], Pool],
    remote: Pool | None = None,
    dags: DagRunner | None = None,
    stop: threading.Event | None = None,
    background: Background | None = None,
) -> str:
    """Returns the run's state. `local_pool` is given the lock.

    After a bug, jobs on a pool are left for the next steward to adopt.
    """
    with as_steward(run.layout) as lock, closing(background or Background()) as background:
        history, stop = History(run.layout.history), stop or threading.Event()
        session = Session(session_id, local_pool(lock), remote, dags, stop, history)
        with closing(session.local), closing(open_mailboxes(run, session_id)) as mailboxes:
            loop = Loop(run, session, mailboxes, background, partial(_check_folder, run.layout, lock))
            try:
                loop.run()
            except (Interrupted, *STEP_ERRORS) as error:
                _end_work(session, background)
                _check_folder(run.layout, lock)
                return _end_early(run, session, loop, error)
            finally:
                stop.set()
            loop.turnstiles.release_all()
            remove(str(run.layout.intermediates))  # first, so that runners have nowhere to hand theirs on to
            for each in run.with_nested():
                _delete_scraps(each)
            _announce(run, session, loop.steps.order.state())
            _end_work(session, background)
            remove(str(run.layout.mail))
            return loop.steps.order.state()


def _delete_scraps(run: Run) -> None:
    """What was frozen before the run began stays, as its DAG may be submitted again."""
    if any(step.for_each for step in run.steps):
        with suppress(OSError):
            collect_garbage(run.layout, run.spec.steps.keys(), since=run.layout.run.stat().st_mtime_ns)


def _check_folder(layout: Layout, lock: int) -> None:
    """A folder that has been deleted may be another run's by now, so nothing more may be written to it."""
    with suppress(FileNotFoundError):
        if os.path.samestat(os.stat(layout.steward_lock), os.fstat(lock)):
            return
    raise StepFailed(f"{layout.results} was deleted while its run was going on.")


def _end_early(run: Run, session: Session, loop: Loop, error: Exception) -> str:
    loop.turnstiles.release_all()
    if is_disk_full(error):
        remove(str(run.layout.mail))  # this makes room to say so
    with suppress(OSError):
        salvage(run.layout, loop.steps.journals())
    loop.steps.abandon(error)
    state = states.INTERRUPTED if isinstance(error, Interrupted) else states.FAILED
    _announce(run, session, state if state == states.INTERRUPTED else f"{state}: {explained(error, run)}")
    return state


def _end_work(session: Session, background: Background) -> None:
    """Stop the runners, and wait for what is in the background, whose results are no longer wanted."""
    session.stop.set()
    session.local.close()
    background.finish(Lane.QUEUE)
    if session.remote:
        session.remote.close()
    for lane in (Lane.STEPS, Lane.DAGS):
        background.finish(lane)


def _announce(run: Run, session: Session, outcome: str) -> None:
    """The results are final, though jobs may still be leaving the queue."""
    session.history.add("run ended", outcome)
    session.history.write()
    with suppress(OSError):
        forget_secrets(run.layout)
        if run.context.on_pool:
            write_json(run.layout.ended, session.id)
