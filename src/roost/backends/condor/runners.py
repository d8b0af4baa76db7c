"""The submit description of a runner, which takes as much of a slot as its tasks can use."""

import math
from collections.abc import Mapping

from roost.backends.condor.tools import literal
from roost.scheduler.actions import Submit
from roost.scheduler.sizing import AMPLE_DISK, AMPLE_MEMORY, fixed_disk, least_need
from roost.steward.mail.orders import timing


def describe(submit: Submit, condor: Mapping[str, str], commands: Mapping[str, str]) -> str:
    """`condor` is the step's own table, and `commands` are those that depend on where the job's files are."""
    own = {
        "universe": _universe(condor),
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "want_io_proxy": "true",
        "notification": "never",
        "job_lease_duration": str(max(60, int(timing().steward_silence))),
        "job_max_vacate_time": "60",
        # Should every steward be lost, no held job stays for good.
        "periodic_remove": "JobStatus == 5 && time() - EnteredCurrentStatus > 3600",
    }
    request = submit.request
    hosts = [f"TARGET.Machine == {literal(request.host)}"] if request.host else []
    hosts += [f"TARGET.Machine != {literal(host)}" for host in sorted(request.avoid)]
    requirements = " && ".join(f"({each})" for each in [*hosts, condor.get("requirements")] if each)
    lines = {**own, **condor, **_requests(submit), **commands, "requirements": requirements or "true"}
    return "".join(f"{command} = {value}\n" for command, value in lines.items()) + f"queue {submit.jobs}\n"


def _universe(condor: Mapping[str, str]) -> str:
    if "container_image" in condor:
        return "container"
    return "docker" if "docker_image" in condor else "vanilla"


def _requests(submit: Submit) -> dict[str, str]:
    """The schedd replaces a slot's resources by the requests, one by one, so each must come out the same again."""
    stated, need = submit.request.profile.need, least_need(submit.request)
    megabytes, task_disk = math.ceil(need.memory / 2**20), math.ceil(need.disk / 1024)  # HTCondor's units
    job_disk = math.ceil(fixed_disk(submit.request.inputs) / 1024)
    fits = [str(submit.slots), f"int(TARGET.Cpus / {need.cpus})", f"int(TARGET.Memory / {megabytes})"]
    unknown = "isUndefined(TARGET.Cpus)"
    if task_disk:
        fits.append(f"int((TARGET.Disk - {job_disk}) / {task_disk})")
    if need.gpus:
        fits.append(f"int(TARGET.GPUs / {need.gpus})")
        unknown += " || isUndefined(TARGET.GPUs)"
    slots = f"max({{1, min({{{', '.join(fits)}}})}})"

    def request(least: int, matched: str) -> str:
        return f"ifThenElse({unknown}, {least}, {matched})"

    memory = f"{slots} * {megabytes}"
    if not (stated.memory or submit.request.memory):
        share = f"min({{{AMPLE_MEMORY >> 20}, int(TARGET.TotalMemory / TARGET.TotalCpus)}})"
        memory = f"max({{{memory}, min({{TARGET.Memory, {slots} * {need.cpus} * {share}}})}})"
    disk = f"{job_disk} + {slots} * {task_disk}"
    if not stated.disk:
        share = f"min({{{AMPLE_DISK >> 10}, int(TARGET.TotalDisk / TARGET.TotalCpus / 2)}})"
        disk = f"max({{{disk}, min({{TARGET.Disk, {slots} * {need.cpus} * {share}}})}})"
    requests = {
        "request_cpus": request(need.cpus, f"{slots} * {need.cpus}"),
        "request_memory": request(megabytes, memory),
        "request_disk": request(job_disk + task_disk, disk),
    }
    return requests | ({"request_gpus": request(need.gpus, f"{slots} * {need.gpus}")} if need.gpus else {})
