"""Starting a run, here or on a pool. One run at a time holds a results folder."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from roost.backends.local.nursery import Nursery
from roost.common.folders import remove
from roost.common.hosts import this_host
from roost.control.waiting import REFRESH
from roost.errors import RoostError
from roost.files import locked
from roost.plan.run import Options, Origin, Run, new_context
from roost.store import states
from roost.store.layout import Layout
from roost.store.owner import check_owner
from roost.store.retirement import remove_if_empty, with_nested
from roost.view.status import Presence, presence_of, read_run, read_status
from roost.view.summary import Status, Watcher

Warn = Callable[[str], None]


@contextmanager
def holding(layout: Layout) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            layout.create()
            lock = stack.enter_context(locked(layout.lock, 0.3))
            os.pwrite(lock, f"{this_host()} {os.getpid()}".encode().ljust(300), 0)  # for `cancel`
            earlier = read_run(layout)
            presence = presence_of(layout) if earlier and earlier["on_pool"] else Presence(False)
        except BlockingIOError:
            presence = Presence(True)
        except OSError as error:
            raise RoostError(
                f"{layout.results} can't be written: {error.strerror}. Choose another with --dir."
            ) from None
        if presence.active:
            doubt = f" ({presence.doubt})" if presence.doubt else ""
            raise RoostError(f"Another run holds {layout.results}{doubt}. Wait for it, or stop it with `roost cancel`.")
        yield


@contextmanager
def _begun(
    origin: Origin,
    layout: Layout,
    options: Options,
    on_pool: bool,
    warn: Warn,
    check: Callable[[Run], object] = lambda run: None,
) -> Iterator[Run]:
    run = Run(origin, layout.results, options, new_context(layout.results, on_pool))
    check_owner(layout, origin.path)
    _check_left_out(run)
    had_folder, had_state = layout.results.exists(), layout.state.exists()
    with holding(layout):
        owner = check_owner(layout, origin.path)  # again, as another run may have come and gone
        try:
            run.freeze(warn)
            check(run)
            run.begin()
        except (RoostError, OSError) as error:
            if not (had_state or owner):
                _undo_first_run(layout, had_folder)
            if isinstance(error, OSError):
                raise RoostError(f"The run can't be set up in {layout.results}: {error}") from None
            raise
        yield run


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
    nursery: Nursery,
    watcher: Watcher | None,
    warn: Warn,
) -> Status:
    with _begun(origin, layout, options, False, warn) as run:
        conduct(run, cores, nursery, watcher)
        return read_status(layout, Presence(False))


def conduct(run: Run, cores: int | None, nursery: Nursery, watcher: Watcher | None) -> None:
    from roost.backends.local.computer import usable_cores
    from roost.backends.local.conduct import Conductor

    conductor, finished = Conductor(cores or usable_cores(), nursery), threading.Event()
    errors: list[BaseException] = []

    def work() -> None:
        try:
            conductor.conduct(run)
        except BaseException as error:
            errors.append(error)
        finished.set()

    threading.Thread(target=work, daemon=True).start()
    try:
        while not finished.wait(REFRESH):  # waking also runs the handler of a signal that another thread took
            if watcher:
                watcher(read_status(run.layout, Presence(True)))
    finally:
        conductor.stop.set()
        finished.wait()
    if errors:
        raise errors[0]


def compile_dag(origin: Origin, layout: Layout, options: Options, warn: Warn) -> Path:
    from roost.backends.condor.dag import write_dag

    with _begun(origin, layout, options, True, warn) as run:
        return write_dag(run)


def submit(origin: Origin, layout: Layout, options: Options, warn: Warn, stay: bool) -> None:
    """With `stay`, the caller has a few seconds to spare."""
    from roost.backends.condor import submission, tools
    from roost.backends.condor.dag import write_dag
    from roost.backends.condor.headstart import StandIns

    def check(run: Run) -> None:
        tools.require()
        for warning in submission.preflight(run):
            warn(warning)

    with StandIns() as stand_ins:
        with (
            _begun(origin, layout, options, True, warn, check) as run,
            submission.submitting_dag(write_dag(run), f"roost-{layout.results.stem}") as dag_job,
        ):
            if dag_job:
                stand_ins.ask_for_runners(run, dag_job)
        if stay:
            stand_ins.stay()
