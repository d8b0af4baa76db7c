"""A whole run in the queue: checking that the pool can take it, submitting it, finding it, removing it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roost.backends.condor import tools
from roost.backends.condor.machines import Collector
from roost.backends.condor.runners import describe
from roost.backends.condor.site_keys import appending, site_keys
from roost.backends.condor.tools import CondorError, is_plain, literal
from roost.backends.local.pool import usable_cores
from roost.plan.hosts import full_name
from roost.plan.run import Run
from roost.scheduler.actions import Submit
from roost.scheduler.hosts.known import StepHosts, hosts_for
from roost.scheduler.hosts.sizing import job_need, width_of
from roost.scheduler.model import JobRequest, PoolSnapshot
from roost.spec.keys.user_config import config_path
from roost.spec.model import Step
from roost.steward.policy import needs_chirp, profile_of
from roost.steward.pool import BRIEFLY
from roost.store.layout import Layout

_HOSTS_ASKED = 5
_MOST_SUBMIT_CORES = 4  # the access point is shared


def preflight(top: Run, collector: Collector) -> list[str]:
    """Refuse what can't work on this pool. Returns warnings of what would have to change for the run to finish."""
    warnings, tried = [], set()
    for run, step in top.all_steps():
        if step.dag and not (step.skip or is_plain(os.path.basename(step.dag))):
            raise run.spec.error(step, "dag", "DAGMan can't take a file name with spaces or punctuation. Rename it.")
        if step.skip or not step.stages or step.on == "submit":
            continue
        request = JobRequest(profile_of(run, step))
        if request not in tried:
            tried.add(request)
            _try_submitting(run, step)
        plan = run.ready_plans.get(step.name)
        names = {name for homes in set(plan.homes) for name in homes} if plan else set()
        if not (names or step.condor or step.memory or step.disk or step.gpus or step.cpus > 1 or needs_chirp(step)):
            continue
        with suppress(CondorError):
            snapshot = collector.snapshot(request.profile.need, step.condor, BRIEFLY)
            if snapshot.unlisted:  # only the queue can tell
                continue
            hosts = hosts_for(request, snapshot)
            warnings += [f"{step.name}: {trouble}" for trouble in _troubles(hosts, snapshot, names)]
            if needs_chirp(step) and 0 < len(hosts.usable) <= _HOSTS_ASKED and not any(map(has_chirp, hosts.usable)):
                problem = "turnstiles and roost-cp need Chirp, which this pool has switched off."
                raise run.spec.error(step, "run", f"{problem} Limit the step with max_runners instead.")
    return warnings


def submit_side_cores(run: Run) -> int:
    """For the steps with on = "submit"."""
    widths = [step.cpus for _, step in run.all_steps() if step.on == "submit"]
    return min(usable_cores(), max([_MOST_SUBMIT_CORES, *widths]))


def has_chirp(host: str) -> bool:
    """True too if the host won't say."""
    with suppress(CondorError):
        settings = tools.call(
            "condor_config_val", "-name", host, "-startd", "ENABLE_CHIRP", "ENABLE_CHIRP_IO", timeout=5
        )
        return "false" not in settings.lower()
    return True


def _troubles(hosts: StepHosts, snapshot: PoolSnapshot, names: set[str]) -> list[str]:
    if not hosts.usable:
        return [hosts.why_none()]
    named = sorted(full_name(name, [*snapshot.machines, *snapshot.others]) for name in names)
    return [hosts.trouble_with(name, 0) for name in named if not hosts.find(name)][:10]


def _try_submitting(run: Run, step: Step) -> None:
    if step.condor:
        request = JobRequest(profile_of(run, step))
        submit = Submit(step.name, request, 1, job_need(request, width_of(request)), "a dry run")
        text = describe(submit, step.condor, {"executable": "/bin/sh"})
        try:
            tools.call("condor_submit", "-dry-run", os.devnull, "-", text=text, cwd=run.spec.folder)
        except tools.NoCondor:
            raise
        except CondorError as error:
            also = f", or those in {config_path()}" if config_path().exists() else ""
            raise run.spec.error(step, "condor", f"{error} Correct these commands{also}.") from None


@contextmanager
def submitting_dag(run: Run, dag: Path) -> Iterator[str | None]:
    """Gives the id of DAGMan's job, if it is told. The schedd is only prompted to start it afterwards.

    A schedd heeds one prompt every few seconds, so jobs submitted meanwhile would otherwise hold up the first node.
    """
    batch = re.sub(r"[^\w.-]", "_", f"roost-{run.layout.results.stem}", flags=re.ASCII)
    words = ["condor_submit_dag", "-batch-name", batch, "-insert_env", f"{tools.PROMPT}=true"]
    words += [*appending(site_keys(run)), str(dag)]
    cluster = tools.submitted_cluster(tools.call(*words, cwd=dag.parent, prompts=False))
    try:
        yield cluster
    finally:
        with suppress(CondorError):
            tools.call("condor_reschedule")


def remove_runs_of(layout: Layout) -> bool:
    """For a folder that has no record of any run. Returns whether there were some."""
    constraint = f"RoostFolder == {literal(layout.fingerprint())}"
    if found := bool(tools.queued(constraint)):
        tools.clear_queue(constraint, patience=20)
    return found
