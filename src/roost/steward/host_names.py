"""The hosts' names, as a step's plan needs them."""

from roost.errors import StepFailed
from roost.plan.run import Run
from roost.scheduler.hosts import hosts_for
from roost.scheduler.model import JobRequest
from roost.spec.model import Step
from roost.steward.policy import job_settings, profile_of
from roost.steward.pool import BRIEFLY, Pool, Refused


def host_names(pool: Pool, run: Run, step: Step) -> list[str]:
    """`each_host` can't do without them. Other steps only spell out short names with them."""
    profile, settings = profile_of(run, step), job_settings(run, step)
    if not step.each_host:
        try:
            snapshot = pool.snapshot(profile, settings, BRIEFLY)
        except Refused:
            return []
        return [*snapshot.machines, *snapshot.others]
    snapshot = pool.snapshot(profile, settings)
    hosts = hosts_for(JobRequest(profile), snapshot)
    if (snapshot.machines or snapshot.others) and not hosts.usable:
        raise StepFailed(f"each_host found no host that matches; {hosts.why_none()}.")
    return list(hosts.usable)
