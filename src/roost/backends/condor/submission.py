"""A whole run in the queue: checking that the pool can take it, submitting it, finding it, removing it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roost.backends.condor import tools
from roost.backends.condor.machines import take_census
from roost.backends.condor.runners import appetite_of, describe
from roost.backends.condor.tools import CondorError, literal
from roost.plan.hosts import full_name
from roost.plan.run import Run
from roost.protocol.messages import Timing
from roost.spec.model import Step
from roost.steward.core.hosts import Hosts
from roost.steward.core.model import Ask, Census, Submit

_HOSTS_ASKED = 5


def preflight(run: Run) -> list[str]:
    """Refuse what can't work on this pool. Returns warnings of what would have to change for the run to finish."""
    warnings = [warning for inner in run.nested.values() for warning in preflight(inner)]
    for step in run.steps:
        if step.skip or not step.stages or step.on == "submit":
            continue
        _try_submitting(run, step)
        plan = run.ready_plans.get(step.name)
        names = {name for homes in set(plan.homes) for name in homes} if plan else set()
        if not (
            names or step.condor or step.memory or step.disk or step.gpus or step.cpus > 1 or _has_turnstiles(step)
        ):
            continue
        with suppress(CondorError):
            census = take_census(step, appetite_of(step))
            warnings += [f"{step.name}: {trouble}" for trouble in _troubles(census, names)]
            if (
                _has_turnstiles(step)
                and census.machines
                and not any(map(has_chirp, list(census.machines)[:_HOSTS_ASKED]))
            ):
                problem = "turnstiles and roost-cp need Chirp, which this pool has switched off."
                raise run.spec.error(step, "run", f"{problem} Limit the step with max_runners instead.")
    return warnings


def _has_turnstiles(step: Step) -> bool:
    return any(stage.turnstile or re.search(r"\broost-cp\b", stage.shell or "") for stage in step.stages)


def has_chirp(host: str) -> bool:
    """True too if the host won't say."""
    with suppress(CondorError):
        settings = tools.call(
            "condor_config_val", "-name", host, "-startd", "ENABLE_CHIRP", "ENABLE_CHIRP_IO", timeout=5
        )
        return "false" not in settings.lower()
    return True


def _troubles(census: Census, names: set[str]) -> list[str]:
    hosts = Hosts()
    hosts.on_census(census, 0)
    if not census.machines:
        return [hosts.why_none()]
    named = sorted(full_name(name, [*census.machines, *census.others]) for name in names)
    return [hosts.trouble_with(name, 0) for name in named if not hosts.find(name)][:10]


def _try_submitting(run: Run, step: Step) -> None:
    if step.condor:
        config = {"timing": Timing(), "inputs": [], "largest_task_inputs": 0, "has_inputs": False}
        text = describe(step, config, Submit(Ask(), 1, 1), {"executable": "/bin/sh"})
        try:
            tools.call("condor_submit", "-dry-run", os.devnull, "-", text=text, cwd=run.spec.folder)
        except tools.NoCondor:
            raise
        except CondorError as error:
            raise run.spec.error(step, "condor", f"{error} Correct these commands.") from None


@contextmanager
def submitting_dag(dag: Path, name: str) -> Iterator[str | None]:
    """Gives the id of DAGMan's job, if it is told. The schedd is only prompted to start it afterwards.

    A schedd heeds one prompt every few seconds, so jobs submitted meanwhile would otherwise hold up the first node.
    """
    batch = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    words = ["condor_submit_dag", "-batch-name", batch, "-insert_env", f"{tools.PROMPT}=true", str(dag)]
    cluster = re.search(r"submitted to cluster (\d+)", tools.call(*words, cwd=dag.parent, prompts=False))
    try:
        yield cluster[1] if cluster else None
    finally:
        with suppress(CondorError):
            tools.call("condor_reschedule")


def jobs_of(run: str) -> list[tools.Ad]:
    return tools.queued(f"RoostRun == {literal(run)}", "HoldReason", "RoostSteward", "RoostStep")


def remove_run(run: str) -> None:
    tools.clear_queue(f"RoostRun == {literal(run)}", patience=20)
