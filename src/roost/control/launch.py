"""Starting a run, and conducting it in this process. One run at a time holds a results folder."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from roost.backends.local.fork_server import ForkServer
from roost.common.folders import remove
from roost.common.hosts import this_host
from roost.control.waiting import REFRESH, show
from roost.errors import RoostError
from roost.files import locked
from roost.plan.run import Options, Origin, Run, new_context
from roost.steward.background import share_one_heap_if_limited
from roost.steward.mail.orders import timing
from roost.steward.mail.salvage import salvage
from roost.steward.pool import DagRunner, Pool
from roost.steward.steward import as_steward, conduct_run
from roost.store import states
from roost.store.history import note_of_run
from roost.store.layout import Layout
from roost.store.owner import check_owner
from roost.store.retirement import remove_if_empty, with_nested
from roost.store.states import read_run
from roost.view.status import Presence, presence_of, read_status
from roost.view.summary import Status, Watcher

Warn = Callable[[str], None]

AFS = "/afs"
_LONGEST_LEAVING = 90.0


@contextmanager
def holding(layout: Layout) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            layout.create()
            lock = stack.enter_context(locked(layout.lock, 0.3))
            os.pwrite(lock, f"{this_host()} {os.getpid()}".encode().ljust(300), 0)  # for `cancel`
            stack.callback(os.ftruncate, lock, 0)  # or it might signal a process that has since taken the number
            earlier = read_run(layout)
            presence = _presence_once_clear(layout) if earlier.get("on_pool") else Presence(False)
        except BlockingIOError:
            presence = Presence(True)
        except OSError as error:
            raise RoostError(
                f"{layout.results} can't be written: {error.strerror}. Choose another with --dir."
            ) from None
        if presence.active:
            doubt = f" ({presence.doubt})" if presence.doubt else ""
            raise RoostError(f"Another run holds {layout.results}{doubt}. Wait for it, or stop it with `roost cancel`.")
        if earlier.get("on_pool"):
            from roost.backends.condor.run_queue import RunQueue

            RunQueue(layout, earlier["id"]).remove_orphans()
        yield


def _presence_once_clear(layout: Layout) -> Presence:
    """A run whose results are final takes a few seconds to leave the queue, and writes to the folder until then."""
    deadline = time.monotonic() + _LONGEST_LEAVING
    while (presence := presence_of(layout)).is_leaving and time.monotonic() < deadline:
        time.sleep(0.2)
    return presence._replace(active=presence.active or presence.is_leaving)


@contextmanager
def begun(
    origin: Origin,
    layout: Layout,
    options: Options,
    on_pool: bool,
    warn: Warn,
    check: Callable[[Run], object] = lambda run: None,
) -> Iterator[Run]:
    """Take the folder, and freeze the run in it. `check` may refuse the run before the last one is replaced."""
    run = Run(origin, layout.results, options, new_context(layout.results, on_pool))
    timing()  # refuses a bad ROOST_PATIENCE while the user is still there
    check_owner(layout, origin.path)
    _check_left_out(run)
    had_folder, had_state = layout.results.exists(), layout.state.exists()
    with holding(layout):
        owner = check_owner(layout, origin.path)  # again, as another run may have come and gone
        try:
            if layout.mail.exists():
                with as_steward(layout):
                    salvage(layout)
            _check_intermediates(run)
            run.freeze(warn)
            check(run)
            if layout.results.is_relative_to(AFS):
                from roost.control.afs import prepare_afs

                prepare_afs(run)
            run.begin()
        except (RoostError, OSError) as error:
            if not (had_state or owner):
                _undo_first_run(layout, had_folder)
            if isinstance(error, OSError):
                raise RoostError(f"The run can't be set up in {layout.results}: {error}") from None
            raise
        place = "on the pool" if on_pool else f"on {this_host()}"
        note_of_run(layout.history, "run started", " ".join([place, *_flags(run)]))
        yield run


def _check_intermediates(run: Run) -> None:
    """Refuse before any result is touched, if --only leaves out a step that would have to run again."""
    sources = [run.spec.steps[name] for step in run.steps for name in step.sources]
    if run.options.only and any(step.intermediates or step.experiment for step in sources):
        from roost.plan.reruns.forecast import forecast

        list(forecast(Run(run.origin, run.layout.results, run.options, run.context, dry=True)))


def _flags(run: Run) -> Iterator[str]:
    """As they would be typed, but without secrets."""
    options = run.options
    yield from (f"--set {name}={run.censor.clean(value[1:])}" for name, value in options.overrides.items())
    yield from (f"--{flag} {name}" for flag in ("only", "rerun", "accept") for name in getattr(options, flag))
    if options.limit is not None:
        yield f"--limit {options.limit}"


def _undo_first_run(layout: Layout, had_folder: bool) -> None:
    for each in list(with_nested(layout)):
        if not any(each.step(name).journal.exists() for name in each.step_names()):
            remove(str(each.state))
        if each is not layout or not had_folder:
            remove_if_empty(each.results)


def _check_left_out(run: Run) -> None:
    """--only can't leave out a step whose results are needed and aren't whole."""
    selected = {step.name for step in run.steps}
    for step in run.steps:
        for name in step.sources - selected:
            if not (run.spec.steps[name].skip or states.last_status(run.layout, name)["state"] in states.WHOLE):
                raise RoostError(f"{step.name} needs the results of {name}, which isn't done. Add --only {name}.")


def run_here(
    origin: Origin,
    layout: Layout,
    options: Options,
    cores: int | None,
    fork_server: ForkServer,
    watcher: Watcher | None,
    warn: Warn,
) -> Status:
    with begun(origin, layout, options, False, warn) as run:
        conduct(run, cores, fork_server, watcher)
        return read_status(layout, Presence(False))


def conduct(
    run: Run,
    cores: int | None,
    fork_server: ForkServer,
    watcher: Watcher | None,
    remote: Pool | None = None,
    dags: DagRunner | None = None,
) -> None:
    """The steward gets a thread, so that Ctrl-C finds this one waiting."""
    from roost.backends.local.pool import LocalPool, usable_cores

    local = partial(LocalPool, run, cores or usable_cores(), lambda: fork_server)
    stop, finished = threading.Event(), threading.Event()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            conduct_run(run, run.id, local, remote, dags, stop)
        except BaseException as error:
            errors.append(error)
        finished.set()

    share_one_heap_if_limited()
    threading.Thread(target=work, daemon=True).start()
    try:
        pause = REFRESH
        while not finished.wait(pause):  # waking also runs the handler of a signal that another thread took
            if watcher:
                pause = show(watcher, run.layout, Presence(True))
    finally:
        stop.set()
        finished.wait()
    if errors:
        raise errors[0]
