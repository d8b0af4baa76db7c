"""Starting and stopping a run, here or on a pool. One run at a time holds a results folder."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from roost import states
from roost.errors import RoostError
from roost.files import is_locked, locked
from roost.layout import Layout
from roost.local.nursery import Nursery
from roost.plan.hosts import this_host
from roost.run import Options, Origin, Run, new_lineage
from roost.view.status import Presence, Status, presence_of, read_run, read_status

Watcher = Callable[[Status], None]
_REFRESH = 0.5
_SHORT_RUN = 120.0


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
    origin: Origin, layout: Layout, options: Options, on_pool: bool, check: Callable[[Run], object]
) -> Iterator[Run]:
    run = Run(origin, layout.results, options, new_lineage(layout.results, on_pool))
    _check_left_out(run)
    is_new = not layout.results.exists()
    with holding(layout):
        try:
            run.freeze()
            check(run)
            run.begin()
        except (RoostError, OSError) as error:
            if is_new:
                from roost.runner.folders import remove

                remove(str(layout.results))
            if isinstance(error, OSError):
                raise RoostError(f"The run can't be set up in {layout.results}: {error}") from None
            raise
        yield run


def _check_left_out(run: Run) -> None:
    """--only can't leave out a step whose results are needed and aren't whole."""
    selected = {step.name for step in run.steps}
    for step in run.steps:
        for name in {*step.reads, *(step.for_each[:1] if step.for_each else ())} - selected:
            if not (run.spec.steps[name].skip or states.last_status(run.layout, name)["state"] in states.WHOLE):
                raise RoostError(f"{step.name} needs the results of {name}, which isn't done. Add --only {name}.")


def run_here(
    origin: Origin, layout: Layout, options: Options, cores: int | None, nursery: Nursery, watcher: Watcher | None
) -> Status:
    with _begun(origin, layout, options, False, lambda run: None) as run:
        conduct(run, cores, nursery, watcher)
        return read_status(layout, Presence(False))


def conduct(run: Run, cores: int | None, nursery: Nursery, watcher: Watcher | None) -> None:
    from roost.local.conduct import Conductor
    from roost.local.pool import usable_cores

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
        while not finished.wait(_REFRESH if watcher else None):
            if watcher:
                watcher(read_status(run.layout, Presence(True)))
    finally:
        conductor.stop.set()
        finished.wait()
    if errors:
        raise errors[0]


def compile_dag(origin: Origin, layout: Layout, options: Options) -> Path:
    from roost.condor.dag import write_dag

    with _begun(origin, layout, options, True, lambda run: None) as run:
        return write_dag(run)


def submit(origin: Origin, layout: Layout, options: Options, warn: Callable[[str], None], stay: bool) -> None:
    """With `stay`, the caller has a few seconds to spare."""
    from roost.condor import submission, tools
    from roost.condor.dag import write_dag
    from roost.condor.headstart import StandIns

    def check(run: Run) -> None:
        tools.require()
        for warning in submission.preflight(run):
            warn(warning)

    with StandIns() as stand_ins:
        with (
            _begun(origin, layout, options, True, check) as run,
            submission.submitting_dag(write_dag(run), f"roost-{layout.results.stem}") as dag_job,
        ):
            if dag_job:
                stand_ins.ask_for_runners(run, dag_job)
        if stay:
            stand_ins.stay()


def wait_for(layout: Layout, watcher: Watcher | None, is_ours: bool = False) -> Status:
    """Until the run has ended. The queue is asked when DAGMan's own log grows, and now and then."""
    ending = _Ending(layout) if is_ours else None
    log, size = layout.dag / "roost.dag.dagman.log", 0
    presence, is_local = presence_of(layout), not (read_run(layout) or {}).get("on_pool")
    ask_at = show_at = 0.0
    pause = 5.0
    while presence.active:
        time.sleep(0.05)
        now = time.monotonic()
        if ending and ending.hasten():
            ending, ask_at = None, now
        with suppress(FileNotFoundError):
            if size != (size := log.stat().st_size):
                ask_at, pause = now, 0.05  # the queue can lag the log
        if is_local or now >= ask_at:
            presence, ask_at, pause = presence_of(layout), now + pause, min(pause * 4, 5)
        if watcher and now >= show_at:
            show_at = now + _REFRESH
            watcher(read_status(layout, presence))
    return read_status(layout, presence)


class _Ending:
    """DAGMan may take 5 s to see that the last step has succeeded. In a short run that counts, so it is removed."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._run = read_run(layout) or {}
        self._awaited = [step["name"] for step in self._run["steps"] if step["selected"]]

    def hasten(self) -> bool:
        from roost.condor.submission import remove_run

        if time.time() > self._run["started"] + _SHORT_RUN:
            return False
        while self._awaited:
            status = states.last_status(self._layout, self._awaited[-1])
            if status["run"] != self._run["id"] or status["state"] not in states.LET_OTHERS_START:
                return False
            self._awaited.pop()
        with suppress(RoostError):  # it leaves by itself soon enough
            remove_run(self._run["id"])
        return True


def cancel(layout: Layout) -> bool:
    """Returns whether there was anything to stop."""
    was_here = is_locked(layout.lock) and _interrupt_holder(layout)
    run = read_run(layout)
    if not (run and run["on_pool"]):
        return was_here
    from roost.condor.submission import jobs_of, remove_run

    if not jobs_of(run["id"]):
        return was_here
    remove_run(run["id"])
    with holding(layout):
        _gather_leftovers(layout)
    return True


def _interrupt_holder(layout: Layout) -> bool:
    time.sleep(0.05)  # it signs the lock just after taking it
    host, pid = layout.lock.read_text().split()
    if host != this_host():
        raise RoostError(f"The run is process {pid} on {host}. Cancel it there.")
    with suppress(ProcessLookupError):
        os.kill(int(pid), signal.SIGINT)
    try:
        with locked(layout.lock, 120):
            return True
    except BlockingIOError:
        raise RoostError(f"Process {pid} hasn't stopped.") from None


def _gather_leftovers(layout: Layout) -> None:
    """Record what runners finished after their stewards had gone."""
    from roost.results.journal import Journal
    from roost.results.tables import table_of, write_csv
    from roost.steward.mail.intake import salvage
    from roost.steward.progress import Progress

    run = read_run(layout)
    for outline in run["steps"] if run else ():
        step = layout.step(outline["name"])
        if outline["kind"] == "experiment":
            _gather_leftovers(layout.nested(step.name))
        elif run and step.mail.exists():
            with locked(step.lock, 30), closing(Journal(step.journal)) as journal:
                salvage(step, journal)
                ledger = journal.ledger
                write_csv(step.results / "results.partial.csv", table_of(ledger, list(ledger.successes())))
                unfinished = sum(result is None for _, result in ledger.outcomes())
                Progress(step, run["id"]).count(ledger, unfinished, state=states.INTERRUPTED)
