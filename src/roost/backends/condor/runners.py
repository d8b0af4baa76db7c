"""The submit description of a runner, which takes as much of a slot as its tasks can use."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from roost.backends.condor.tools import literal
from roost.common.manifest import bytes_in, entries_from
from roost.protocol.messages import Message, Timing
from roost.spec.model import Step
from roost.steward.core.model import Submit

_LEAST_MEMORY, _AMPLE_MEMORY = 128, 2048  # MB a core, for a step that doesn't say
_OWN_DISK, _AMPLE_DISK = 4 << 10, 4 << 20  # KB


class Appetite(NamedTuple):
    """In HTCondor's units: MB of memory and KB of disk."""

    cpus: int
    gpus: int
    memory: int
    task_disk: int
    runner_disk: int

    def slots_in(self, cpus: int, gpus: int, memory: int, disk: int) -> int:
        fits = [cpus // self.cpus, memory // self.memory, (disk - self.runner_disk) // max(1, self.task_disk)]
        return max(0, min(fits + ([gpus // self.gpus] if self.gpus else [])))


def appetite_of(step: Step, config: Message | None = None, memory: int = 0) -> Appetite:
    inputs = bytes_in(entries_from(config["inputs"])) + config["largest_task_inputs"] if config else 0
    task_disk = 0 if step.scratch_dir else (step.disk or 0) + inputs
    cache = config["cache_size"] if config and config["has_inputs"] and not step.cache_dir else 0
    megabytes = math.ceil((memory or step.memory or 0) / 2**20) or _LEAST_MEMORY * step.cpus
    return Appetite(step.cpus, step.gpus, megabytes, math.ceil(task_disk / 1024), _OWN_DISK + cache // 1024)


def describe(step: Step, config: Message, submit: Submit, commands: Mapping[str, str]) -> str:
    """`commands` are those that depend on where the job's files are."""
    own = {
        "universe": "container"
        if "container_image" in step.condor
        else "docker"
        if "docker_image" in step.condor
        else "vanilla",
        "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_EXIT",
        "want_io_proxy": "true",
        "notification": "never",
        "job_lease_duration": str(max(60, int(Timing(*config["timing"]).steward_silence))),
        "job_max_vacate_time": "60",
        # Should every steward be lost, no held job stays for good.
        "periodic_remove": "JobStatus == 5 && time() - EnteredCurrentStatus > 3600",
    }
    hosts = [f"TARGET.Machine == {literal(submit.ask.host)}"] if submit.ask.host else []
    hosts += [f"TARGET.Machine != {literal(host)}" for host in sorted(submit.ask.avoid)]
    requirements = " && ".join(f"({each})" for each in [*hosts, step.condor.get("requirements")] if each)
    lines = {
        **own,
        **step.condor,
        **_requests(step, config, submit),
        **commands,
        "requirements": requirements or "true",
    }
    return "".join(f"{command} = {value}\n" for command, value in lines.items()) + f"queue {submit.jobs}\n"


def _requests(step: Step, config: Message, submit: Submit) -> dict[str, str]:
    """The schedd replaces a slot's resources by the requests, one by one, so each must come out the same again."""
    need = appetite_of(step, config, submit.ask.memory)
    fits = [str(submit.slots), f"int(TARGET.Cpus / {need.cpus})", f"int(TARGET.Memory / {need.memory})"]
    fits += [f"int((TARGET.Disk - {need.runner_disk}) / {need.task_disk})"] if need.task_disk else []
    fits += [f"int(TARGET.GPUs / {need.gpus})"] if need.gpus else []
    slots = f"max({{1, min({{{', '.join(fits)}}})}})"

    def request(least: int, matched: str) -> str:
        unknown = "isUndefined(TARGET.Cpus)" + " || isUndefined(TARGET.GPUs)" * bool(need.gpus)
        return f"ifThenElse({unknown}, {least}, {matched})"

    memory = f"{slots} * {need.memory}"
    if not (step.memory or submit.ask.memory):
        share = f"min({{{_AMPLE_MEMORY}, int(TARGET.TotalMemory / TARGET.TotalCpus)}})"
        memory = f"max({{{memory}, min({{TARGET.Memory, {slots} * {need.cpus} * {share}}})}})"
    disk = f"{need.runner_disk} + {slots} * {need.task_disk}"
    if not (step.disk or step.scratch_dir):
        share = f"min({{{_AMPLE_DISK}, int(TARGET.TotalDisk / TARGET.TotalCpus / 2)}})"
        disk = f"max({{{disk}, min({{TARGET.Disk, {slots} * {need.cpus} * {share}}})}})"
    requests = {
        "request_cpus": request(need.cpus, f"{slots} * {need.cpus}"),
        "request_memory": request(need.memory, memory),
        "request_disk": request(need.runner_disk + need.task_disk, disk),
    }
    return requests | ({"request_gpus": request(need.gpus, f"{slots} * {need.gpus}")} if need.gpus else {})
