"""What DAGMan runs, with the arguments RESULTS RUN DAG_JOB: the steward of a run on a pool."""

import os
import signal
import sys
import traceback
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

from roost.backends.condor import tools
from roost.backends.condor.dag import CRASHED, FAILED
from roost.backends.condor.pool import CondorPool, session_of
from roost.backends.condor.run_queue import RunQueue
from roost.backends.condor.submission import submit_side_cores
from roost.backends.condor.user_dags import UserDags
from roost.backends.local.fork_server import ForkServer
from roost.backends.local.pool import LocalPool
from roost.common.folders import remove
from roost.errors import RoostError
from roost.gc_tuning import collect_seldom
from roost.plan.run import Run, forget_secrets
from roost.steward.background import share_one_heap_if_limited
from roost.steward.steward import conduct_run
from roost.store import states


def conduct(run: Run, dag_job: str) -> str:
    queue = RunQueue(run.layout, run.id)
    signal.signal(signal.SIGTERM, lambda *_: _leave(run, dag_job, queue))
    queue.remember_schedd()
    with ExitStack() as cleanup:
        fork_server = cache(lambda: cleanup.enter_context(ForkServer(run.context.environment)))
        local = partial(LocalPool, run, submit_side_cores(run), fork_server)
        pool, dags = CondorPool(run, dag_job, queue), UserDags(run, dag_job, queue)
        return conduct_run(run, session_of(run, dag_job), local, pool, dags)


def _leave(run: Run, dag_job: str, queue: RunQueue) -> None:
    """Either the DAG's removal takes the runners too, or the next steward adopts them."""
    with suppress(tools.CondorError, OSError):
        if not queue.jobs(where=f"ClusterId == {dag_job} && JobStatus != {tools.REMOVED}", timeout=3):
            forget_secrets(run.layout)
            for orders in (run.layout.mail / "down", *run.layout.jobs.glob("*/mail")):
                remove(str(orders))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> int:
    results, run_id, dag_job = sys.argv[1:]
    collect_seldom()
    share_one_heap_if_limited()
    try:
        state = conduct(Run.stored(Path(results), run_id), dag_job)
        return 0 if state in states.LET_OTHERS_START else FAILED
    except RoostError as error:
        message, status = str(error), FAILED
    except Exception:
        message, status = f"The steward crashed:\n{traceback.format_exc()}", CRASHED
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)  # `roost status` shows it
    return status


if __name__ == "__main__":
    os._exit(main())
