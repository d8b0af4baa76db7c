"""The submit description of a runner."""

import math
from collections.abc import Mapping

from roost.backends.condor.tools import literal
from roost.scheduler.actions import Submit
from roost.steward.mail.orders import timing


def describe(submit: Submit, condor: Mapping[str, str], commands: Mapping[str, str]) -> str:
    """`condor` is the step's own table, and `commands` are those that depend on where the job's files are."""
    own = {
        "universe": _universe(condor),
        "transfer_executable": "true",  # or 23.9 looks for it inside a container
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "want_io_proxy": "true",
        "notification": "never",
        "job_lease_duration": str(max(60, int(timing().steward_silence))),
        # Should every steward be lost, no held job stays for good.
        "periodic_remove": "JobStatus == 5 && time() - EnteredCurrentStatus > 3600",
    }
    request = submit.request
    hosts = [_is_host(request.host)] if request.host else []
    hosts += [f"TARGET.Machine != {literal(host)}" for host in sorted(request.avoid)]
    if submit.wave:  # a second start would repeat its tasks, from the checkpoints that they had at first
        hosts.append("(MY.NumJobStarts ?: 0) == 0")
    requirements = " && ".join(f"({each})" for each in [*hosts, condor.get("requirements")] if each)
    lines = {**own, **condor, **_requests(submit), **commands, "requirements": requirements or "true"}
    return "".join(f"{command} = {value}\n" for command, value in lines.items()) + f"queue {submit.jobs}\n"


def _is_host(name: str) -> str:
    """A host that the pool doesn't list may be known only by its first label."""
    same = f"TARGET.Machine == {literal(name)}"
    return same if "." in name else f"{same} || substr(TARGET.Machine, 0, {len(name) + 1}) == {literal(name + '.')}"


def _universe(condor: Mapping[str, str]) -> str:
    if "container_image" in condor:
        return "container"
    return "docker" if "docker_image" in condor else "vanilla"


def _requests(submit: Submit) -> dict[str, str]:
    """Plain numbers: sites rewrite or refuse expressions, and policies and accounting misread them."""
    size = submit.size
    requests = {
        "request_cpus": size.cpus,
        "request_memory": math.ceil(size.memory / 2**20),
        "request_disk": math.ceil(size.disk / 1024),
    }
    if size.gpus:
        requests["request_gpus"] = size.gpus
    if submit.request.profile.width:  # the runner uses no more, even if its slot has more
        requests["+RoostCores"] = size.cpus
    return {command: str(amount) for command, amount in requests.items()}
