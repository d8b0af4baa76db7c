"""Queuing the first steps' runners along with the DAG.

Submitting the DAG starts a negotiation, and the next may be a minute away. The steward adopts these jobs.
"""

import getpass
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice

from roost.backends.condor import tools
from roost.backends.condor.machines import Collector
from roost.backends.condor.pool import CondorPool, session_of
from roost.backends.condor.run_queue import RunQueue
from roost.errors import RoostError
from roost.plan.plan import Plan
from roost.plan.reruns.decision import foresee
from roost.plan.run import Run
from roost.scheduler import events
from roost.scheduler.actions import ListHosts, Submit
from roost.scheduler.hosts.known import hosts_for
from roost.scheduler.model import JobRequest
from roost.scheduler.scheduler import Scheduler
from roost.steward.policy import InputSizes, PlanPlaces, job_settings, policy_of, profile_of
from roost.steward.pool import BRIEFLY, Refused
from roost.steward.steward import as_steward, open_mailboxes
from roost.store.ledger import Ledger

_MOST_STEPS = 64
_NO_CAP = 100_000  # the default of MAX_JOBS_PER_OWNER


def queue_first_runners(run: Run, dag_job: str, queue: RunQueue, collector: Collector) -> None:
    """Whatever goes wrong here will go wrong for the steward too, which reports it."""
    pool = CondorPool(run, dag_job, queue, prompts=False)
    with _unsuspendable(), suppress(RoostError, Refused, OSError), as_steward(run.layout, patience=0):
        scheduler, settings = Scheduler(0, 1, 0), {}
        for number, (inner, plan) in enumerate(islice(_first_plans(run, collector), _MOST_STEPS)):
            name, step = str(number), plan.step
            to_run = chain.from_iterable(foresee(inner, plan).reasons.values())
            if tasks := sorted(task for task in to_run if task < len(plan.points)):  # not those of later rounds
                settings[name], policy = job_settings(inner, step), policy_of(inner, step, InputSizes(plan))
                scheduler.handle(events.StepOpened(name, Ledger(), policy, PlanPlaces(plan, name)))
                scheduler.handle(events.TasksAdded(name, tasks))
        for action in scheduler.handle(events.DecisionDue()):
            if isinstance(action, ListHosts):
                snapshot = None
                with suppress(tools.CondorError):
                    snapshot = collector.snapshot(action.profile.need, settings[action.step].condor, BRIEFLY)
                scheduler.handle(events.HostsListed(action.profile, snapshot))
        submits = [action for action in scheduler.handle(events.DecisionDue()) if isinstance(action, Submit)]
        room = _room_in_queue(queue) if submits else 0
        for submit in submits:
            if (jobs := min(submit.jobs, room)) > 0:
                room -= jobs
                open_mailboxes(run, session_of(run, dag_job))
                pool.submit(submit._replace(jobs=jobs), settings[submit.step])


def _room_in_queue(queue: RunQueue) -> int:
    """One place is left for the steward's job."""
    cap = tools.schedd_setting("MAX_JOBS_PER_OWNER", queue.record.schedd)
    if not cap.isdigit() or int(cap) >= _NO_CAP:
        return _NO_CAP
    own = tools.queued(f"Owner == {tools.literal(getpass.getuser())}", schedd=queue.record.schedd)
    return int(cap) - len(own) - 1


@contextmanager
def _unsuspendable() -> Iterator[None]:
    """Ctrl-Z has to wait, or the steward would find its lock taken."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _first_plans(run: Run, collector: Collector) -> Iterator[tuple[Run, Plan]]:
    for step in run.steps:
        if step.after or step.skip or step.on == "submit":
            continue
        if step.name in run.nested:
            yield from _first_plans(run.nested[step.name], collector)
        elif step.name in run.ready_plans:
            yield run, run.ready_plans[step.name]
        elif step.each_host:
            request = JobRequest(profile_of(run, step))
            snapshot = collector.snapshot(request.profile.need, step.condor, BRIEFLY)
            yield run, Plan(run, step, hosts_for(request, snapshot).usable.keys)
