"""Starting a run on a pool: as a DAG, or with its steward in this process."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

from roost.backends.condor import submission, tools
from roost.backends.condor.dag import write_dag
from roost.backends.condor.first_runners import queue_first_runners
from roost.backends.condor.machines import Collector
from roost.backends.condor.pool import CondorPool
from roost.backends.condor.run_queue import RunQueue
from roost.backends.condor.user_dags import UserDags
from roost.backends.local.fork_server import ForkServer
from roost.control.launch import Warn, begun, conduct
from roost.plan.run import Options, Origin, Run
from roost.store.layout import Layout
from roost.view.status import Presence, read_status
from roost.view.summary import Status, Watcher


def compile_dag(origin: Origin, layout: Layout, options: Options, warn: Warn) -> Path:
    with begun(origin, layout, options, True, warn) as run:
        return write_dag(run)


def submit(origin: Origin, layout: Layout, options: Options, warn: Warn) -> None:
    collector = Collector(keep=60)
    with (
        _begun_on_pool(origin, layout, options, warn, collector) as run,
        submission.submitting_dag(run, write_dag(run)) as dag_job,
    ):
        queue = RunQueue(layout, run.id)
        queue.remember_schedd()
        if dag_job:
            queue_first_runners(run, dag_job, queue, collector)


def submit_attached(origin: Origin, layout: Layout, options: Options, watcher: Watcher | None, warn: Warn) -> Status:
    """Whatever ends it, a watcher's exception included, removes its jobs."""
    with _begun_on_pool(origin, layout, options, warn, Collector(keep=60)) as run:
        queue = RunQueue(layout, run.id)
        queue.mark_attached()
        pool, dags = CondorPool(run, None, queue), UserDags(run, None, queue)
        try:
            with ForkServer(run.context.environment) as fork_server:
                conduct(run, submission.submit_side_cores(run), fork_server, watcher, pool, dags)
        finally:
            with suppress(tools.CondorError):  # the next command that takes the folder tries again
                queue.remove_run()
        return read_status(layout, Presence(False))


def _begun_on_pool(
    origin: Origin, layout: Layout, options: Options, warn: Warn, collector: Collector
) -> AbstractContextManager[Run]:
    def check(run: Run) -> None:
        tools.require()
        for warning in submission.preflight(run, collector):
            warn(warning)
        if not layout.run.exists() and submission.remove_runs_of(layout):
            warn(
                f"{layout.results} was deleted while its last run still had jobs in the queue. They have been removed."
            )

    return begun(origin, layout, options, True, warn, check)
