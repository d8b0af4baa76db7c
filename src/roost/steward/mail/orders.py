"""Composing what runners are told: the run's config, each step's, and bunches."""

import os
import posixpath
from collections.abc import Container
from contextlib import suppress
from typing import cast

from roost.common.hosts import aliases
from roost.common.ranking import Rank
from roost.common.values import record_of
from roost.errors import RoostError
from roost.plan.inputs.freezer import scratch_path
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.protocol.config import CheckpointConfig, RunnerConfig, StageConfig, StepConfig, Timing
from roost.protocol.orders import Bunch, TaskDetails
from roost.runner.host.allocation import THREAD_VARIABLES
from roost.scheduler.actions import Assign
from roost.scheduler.model import Policy
from roost.spec.model import Stage, Step
from roost.steward.mail.held_mail import input_set
from roost.steward.policy import InputSizes, holds_outputs, host_folders
from roost.store.checkpoints import Checkpoints
from roost.store.ledger import Ledger


def timing() -> Timing:
    """ROOST_PATIENCE scales how long silence is borne, for a site with a very slow submit side, or a test."""
    text, scale = os.environ.get("ROOST_PATIENCE") or "1", 0.0
    with suppress(ValueError):
        scale = float(text)
    if not 0 < scale < 1e6:
        raise RoostError(f"ROOST_PATIENCE is {text!r}. Set it to a number above 0, like 2.")
    usual = Timing()
    return Timing(*(seconds * scale for seconds in usual))._replace(lifetime=usual.lifetime)


def runner_config(run: Run, session: str) -> RunnerConfig:
    pem = None
    if run.context.on_pool and any(map(_moves_files, run.steps)):
        from roost.steward.mail.keys import make_pem

        pem = make_pem()
    return RunnerConfig(session, run.top.fingerprint(), timing(), pem, str(run.top.intermediates))


def _moves_files(step: Step) -> bool:
    brings = step.inputs or step.software or step.container or step.for_each
    return bool(brings or step.outputs or step.checkpoint or step.experiment)


def step_config(name: str, run: Run, plan: Plan, inputs: InputSizes, policy: Policy) -> StepConfig:
    step, folders = plan.step, host_folders(run, plan.step)
    with_tasks = {entry.path for entry in plan.held_inputs}
    return StepConfig(
        step=name,
        stages=list(map(_stage_config, step.stages)),
        has_calls=any(stage.call for stage in step.stages),
        parameters=plan.names,
        reserved=[*plan.names, *run.spec.vars_of(step), *(["round"] if step.rounds else [])],
        vars=record_of(run.spec.vars_of(step)),
        env=_env_of(step),
        secrets=plan.secrets,
        setup=step.setup,
        interpreter=step.interpreter,
        software=plan.software.environment["shipped"] if plan.software.environment else None,
        container=plan.software.image["shipped"] if plan.software.image else None,
        data_folders=_data_folders(plan) if step.container else [],
        inputs=[entry for entry in plan.inputs if entry.path not in with_tasks],
        has_inputs=inputs.has_inputs,
        relays=policy.relays,
        upstream=sorted(policy.upstream),
        blobs=str(run.layout.blobs),
        staging=str(run.layout.step(step.name).staging) if policy.profile.is_local else "",
        outputs=step.outputs,
        optional_outputs=step.optional_outputs,
        intermediates=step.intermediates,
        holds_outputs=holds_outputs(run, step),
        best=step.best,
        keep_scratch="always" if run.options.keep_scratch else step.keep_scratch,
        scratch_dir=folders["scratch_dir"],
        cache_dir=folders["cache_dir"],
        cache_size=inputs.cache_size,
        cpus=step.cpus,
        gpus=step.gpus,
        uses_gpus=step.uses_gpus,
        memory=step.memory,
        timeout=step.timeout,
        checkpoint=cast(CheckpointConfig, step.checkpoint._asdict()) if step.checkpoint else None,
    )


def _env_of(step: Step) -> dict[str, str]:
    """Where points choose `cpus`, the variables that tell a task of its cores follow them."""
    if "cpus" not in step.chosen:
        return dict(step.env)
    return {**dict.fromkeys((*THREAD_VARIABLES, "ROOST_CPUS"), step.chosen["cpus"]), **step.env}


def _data_folders(plan: Plan) -> list[str]:
    """Few that hold all its files: one under each top-level folder."""
    folders = {os.path.dirname(path) for files in plan.files for file in files for path in file.replicas.values()}
    by_top: dict[str, list[str]] = {}
    for folder in folders - {"/"}:
        by_top.setdefault(folder.split("/")[1], []).append(folder)
    return sorted(map(os.path.commonpath, by_top.values()))


def _stage_config(stage: Stage) -> StageConfig:
    fields = stage._replace(call=_call_in_scratch(stage))._asdict()
    return cast(StageConfig, {name: fields[name] for name in StageConfig.__annotations__})


def bunch_of(
    assign: Assign,
    plan: Plan,
    ledger: Ledger,
    bar: Rank | None,
    winners: Container[int],
    checkpoints: Checkpoints | None,
) -> Bunch:
    """`winners` run again for their outputs."""
    bunch = Bunch(assign.step, assign.first, [plan.points[task] for task in assign.tasks], bar=bar)
    tasks_differ = plan.input_set_of or plan.held_inputs or plan.files or plan.needs or ledger.retries or checkpoints
    if not (tasks_differ or (plan.step.best and plan.step.outputs)):
        return bunch
    sets: dict[int, tuple[int, int]] = {}  # by the plan's numbers: the bunch's, and a task that has the set

    def details_of(task: int) -> TaskDetails | None:
        details: TaskDetails = {}
        if retry := ledger.retries.get(task):
            details["try"], details["memory"] = retry.failures + 1, retry.memory
        if plan.needs:
            needs = plan.needs[task]
            details["cpus"], details["gpus"], details["timeout"] = needs.cpus, needs.gpus, needs.timeout
            details["memory"] = max(details.get("memory", 0), needs.memory or 0)
        if plan.input_set_of or plan.held_inputs:
            number = plan.input_set_of[task] if plan.input_set_of else 0
            details["inputs"], _ = sets.setdefault(number, (len(sets), task))
        if plan.step.group_by:
            members = plan.members[plan.input_set_of[task]]
            details["arguments"] = members.folders
            if any(stage.call for stage in plan.step.stages):
                details["rows"] = members.rows
        if plan.step.best:
            details["task"], details["winner"] = ledger.position(task), task in winners
        if plan.files:
            names = () if retry and assign.host in retry.lacking else aliases(assign.host)
            details["grouped"], details["files"] = bool(plan.step.files_per_task), []
            for file in plan.files[task]:
                paths = (path for holder, path in file.replicas.items() if plan.host_named(holder) in names)
                details["files"].append((next(paths, None), file.size, file.url))
        if checkpoints and (blobs := checkpoints.blobs_of(task)):
            details["checkpoint"] = (str(checkpoints.folder_of(task)), blobs)
        return details or None

    details = list(map(details_of, assign.tasks))
    input_sets = [input_set(plan, task, assign.step, assign.copies) for _, task in sets.values()]
    return bunch._replace(details=details, input_sets=input_sets)


def _call_in_scratch(stage: Stage) -> str | None:
    """Where a task finds the code that a `call` names."""
    if stage.call is None:
        return None
    where, _, function = stage.call.rpartition(":")
    if not where.endswith(".py"):
        return stage.call
    if stage.package:
        return f"{scratch_path(stage.package)}/{posixpath.relpath(where, stage.package)}:{function}"
    return f"{scratch_path(where)}:{function}"
