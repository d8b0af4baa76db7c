"""A run on a pool whose steward stays in this process."""

from contextlib import suppress

from roost.backends.condor import submission, tools
from roost.backends.condor.machines import Collector
from roost.backends.condor.pool import CondorPool
from roost.backends.condor.run_queue import RunQueue
from roost.backends.condor.user_dags import UserDags
from roost.backends.local.fork_server import ForkServer
from roost.control.launch import Warn, begun_on_pool, conduct
from roost.plan.run import Options, Origin
from roost.store.layout import Layout
from roost.view.status import Presence, read_status
from roost.view.summary import Status, Watcher


def submit_attached(origin: Origin, layout: Layout, options: Options, watcher: Watcher | None, warn: Warn) -> Status:
    """Whatever ends it, a watcher's exception included, removes its jobs."""
    with begun_on_pool(origin, layout, options, warn, Collector(keep=60)) as run:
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
