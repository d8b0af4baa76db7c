"""A step and its plan, as the scheduler sees them."""

import operator
import re
from functools import cache, lru_cache

from roost.common.held import is_early, is_held, is_worth_holding
from roost.common.manifest import SMALL_FILE, Entry, bytes_in
from roost.common.resources import Resources
from roost.errors import StepFailed
from roost.files import read_json, write_json
from roost.plan.per_task import Needs
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.plan.task_files import copy_name, entries_of_task
from roost.scheduler.hosts.known import hosts_for
from roost.scheduler.model import LOCAL_KIND, InputDisk, JobRequest, Policy, Profile
from roost.spec.model import Step
from roost.steward.pool import BRIEFLY, JobSettings, Pool, Refused
from roost.store.intermediates import names_in
from roost.store.ledger import Ledger
from roost.store.signatures import digest_of

_WORTH_FOLLOWING = 256 << 10  # tasks go to the hosts that hold an input of this size
_WORTH_RELAYING = 1 << 20
_OWN_INPUTS_KEPT = 4 << 30
_SETS_KEPT = 8  # tasks' inputs, while their number isn't known
_FEW_READERS = 16
_DEFAULT_CACHE = 20 << 30
_CACHE_SLACK = 2 << 20


def job_settings(run: Run, step: Step) -> JobSettings:
    return JobSettings(step.condor, run.spec.folder)


def _need(step: Step, stated: Step | Needs) -> Resources:
    return Resources(stated.cpus, stated.gpus, stated.memory or 0, 0 if step.scratch_dir else stated.disk or 0)


def profile_of(run: Run, step: Step) -> Profile:
    need = _need(step, step)
    if step.on == "submit" or not run.context.on_pool:
        return Profile(LOCAL_KIND, need)
    image_folder = str(run.spec.folder) if "container_image" in step.condor else ""
    kind = digest_of(dict(step.condor), image_folder, host_folders(run, step)["cache_dir"])
    if step.tasks_per_runner is None and any(command.startswith("concurrency_limits") for command in step.condor):
        return Profile(kind, need, 1)  # HTCondor counts a licence for each job
    return Profile(kind, need, step.tasks_per_runner or 0)


def host_folders(run: Run, step: Step) -> dict[str, str | None]:
    settings = {"scratch_dir": step.scratch_dir, "cache_dir": step.cache_dir}
    return {key: text and (text if text[0] in "/~$" else str(run.spec.folder / text)) for key, text in settings.items()}


def record_host_folders(run: Run, step: Step, on_pool: bool) -> None:
    """For `roost clean`, whatever the file says by then."""
    if folders := [[on_pool, key, folder] for key, folder in host_folders(run, step).items() if folder]:
        path = run.layout.step(step.name).host_folders
        known = read_json(path) or []
        write_json(path, known + [each for each in folders if each not in known])


class InputSizes:
    def __init__(self, plan: Plan) -> None:
        step, own = plan.step, [bytes_in(entries) for entries in plan.input_sets]
        held = [bytes_in(filter(_is_intermediate, entries)) for entries in plan.input_sets]
        in_blobs = sum(own) - sum(held)
        common, shipped = bytes_in(plan.inputs), bytes_in(plan.software.files)
        grows = bool(step.rounds) and (bool(own) or any("$" in template for template in step.inputs))
        grows |= bool(own) and plan.rows is not None and not plan.rows.is_finished
        expected = _OWN_INPUTS_KEPT if grows and step.rounds else in_blobs
        if grows and not step.rounds:  # its runners must also fit the steps before it, so no more than it may need
            expected = _SETS_KEPT * max(map(operator.sub, own, held))
        private_cache = common + shipped + min(expected, _OWN_INPUTS_KEPT) + _CACHE_SLACK
        self.has_inputs = bool(plan.inputs or own or shipped) or grows
        self.are_worth_relaying = common + shipped + in_blobs >= _WORTH_RELAYING or (grows and expected > 0)
        self.cache_size = step.cache_size or (_DEFAULT_CACHE if step.cache_dir else private_cache)
        unpacked = 0 if step.scratch_dir else plan.software.unpacked_size
        self.disk = InputDisk(
            each_task=0
            if step.scratch_dir
            else common + max(own, default=0) + max(held, default=0) + 2 * bytes_in(plan.held_inputs),
            cache=self.cache_size + unpacked if self.has_inputs and not step.cache_dir else 0,
        )


def _is_intermediate(entry: Entry) -> bool:
    return is_held(entry) and not is_early(entry)


def policy_of(run: Run, step: Step, inputs: InputSizes) -> Policy:
    profile = profile_of(run, step)
    return Policy(
        profile,
        inputs.disk,
        retries=step.retries,
        max_runners=step.max_runners,
        host_wait=0 if profile.is_local else step.host_wait,
        has_rounds=bool(step.rounds),
        relays=inputs.are_worth_relaying and not profile.is_local,
        needs_chirp=needs_chirp(step),
        chosen=frozenset(step.chosen).intersection(Resources._fields),
    )


def holds_outputs(run: Run, step: Step) -> bool:
    """Whether its runners keep copies of its large outputs, for the steps that read them."""
    if not step.outputs or step.best or profile_of(run, step).is_local:
        return False
    return step.name in _steps_read(run)


@lru_cache(16)  # every step asks
def _steps_read(run: Run) -> set[str]:
    return {name for step in run.steps for name in step.sources}


def outputs_to_read_in_place(run: Run, plan: Plan) -> list[Entry]:
    """Those of earlier steps that all its tasks share, and that are to go with each as held files.

    Many tasks are better served by a chain of runners, which takes one copy from the submit side and fills every link
    at once. `setup` needs its inputs before any task has come.
    """
    step = plan.step
    may_grow = step.rounds or (plan.rows and not plan.rows.is_finished)
    if may_grow or len(plan.points) > _FEW_READERS or step.setup or profile_of(run, step).is_local:
        return []
    makers = {name for name in step.reads if holds_outputs(run, run.spec.steps[name])}
    return [entry for entry in plan.inputs if is_worth_holding(entry) and entry.path.partition("/")[0] in makers]


def needs_chirp(step: Step) -> bool:
    return any(stage.turnstile or re.search(r"\broost-cp\b", stage.shell or "") for stage in step.stages)


class PlanPlaces:
    """The scheduler's `TaskPlaces`."""

    def __init__(self, plan: Plan, step: str) -> None:
        self._plan = plan
        self._step = step
        self._large_input = cache(lambda number: _largest_blob(plan.input_sets[number]))

    @property
    def uniform(self) -> bool:
        return not (self._plan.homes or self._plan.input_set_of or self._plan.held_inputs)

    def homes(self, task: int) -> frozenset[str] | None:
        return self._plan.homes[task] if self._plan.homes else None

    def need(self, task: int) -> Resources:
        return _need(self._plan.step, self._plan.needs[task])

    def large_input(self, task: int) -> str:
        return self._large_input(self._plan.input_set_of[task]) if self._plan.input_set_of else ""

    def held_files(self, task: int) -> list[str]:
        entries = entries_of_task(self._plan, task)
        names = names_in(entries)
        if copies := [copy_name(self._plan, self._step, entry) for entry in entries if entry.size > SMALL_FILE]:
            names += dict.fromkeys(filter(None, copies))
        return names

    def is_early(self, task: int) -> bool:
        return any(map(is_early, entries_of_task(self._plan, task)))

    def has_urls(self, task: int) -> bool:
        return bool(self._plan.files) and all(file.url for file in self._plan.files[task])

    def file_names(self, task: int) -> list[str]:
        return [file.name for file in self._plan.files[task]] if self._plan.files else []


def _largest_blob(entries: list[Entry]) -> str:
    """The start of the name of the largest file's first blob, as runners list what they have cached."""
    largest = max(entries, key=lambda entry: entry.size, default=None)
    return largest.pieces[0].blob[:12] if largest and largest.pieces and largest.size > _WORTH_FOLLOWING else ""


def hosts_of_run(pool: Pool, run: Run, step: Step, ledger: Ledger) -> list[str]:
    """The pool is asked once for each run, so that a steward that is started again plans the same tasks."""
    if ledger.notes.get("hosts", [""])[0] != run.id:
        ledger.notes["hosts"] = [run.id, _host_names(pool, run, step)]
    return list(ledger.notes["hosts"][1])


def _host_names(pool: Pool, run: Run, step: Step) -> list[str]:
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
