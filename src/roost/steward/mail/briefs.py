"""What runners are told: the step's config once, and then bunches."""

from __future__ import annotations

import os
from functools import cache

from roost.common.hosts import aliases
from roost.common.manifest import FILE, Entry, bytes_in
from roost.plan.calls import call_in_scratch
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.protocol.messages import Message, Timing
from roost.spec.model import Step
from roost.steward.core.model import Assign
from roost.store.ledger import Ledger

_WORTH_FOLLOWING = 256 << 10  # tasks go to the hosts that hold an input of this size
_WORTH_RELAYING = 1 << 20
_OWN_INPUTS_KEPT = 4 << 30
_DEFAULT_CACHE = 20 << 30


def timing() -> Timing:
    """ROOST_PATIENCE scales how long silence is borne, for a site with a very slow submit side, or a test."""
    scale = float(os.environ.get("ROOST_PATIENCE", 1))
    usual = Timing()
    return Timing(*(seconds * scale for seconds in usual))._replace(lifetime=usual.lifetime)


def host_folders(run: Run, step: Step) -> dict[str, str | None]:
    settings = {"scratch_dir": step.scratch_dir, "cache_dir": step.cache_dir}
    return {key: text and (text if text[0] in "/~$" else str(run.spec.folder / text)) for key, text in settings.items()}


def config_of(run: Run, plan: Plan, session: str, relayed: bool) -> Message:
    step = plan.step
    own = [bytes_in(entries) for entries in plan.input_sets]
    common = bytes_in(plan.inputs)
    may_have_own = bool(plan.input_sets) or bool(step.rounds and any("$" in template for template in step.inputs))
    pem = None
    if relayed and (common + sum(own) >= _WORTH_RELAYING or (may_have_own and step.rounds)):
        from roost.steward.mail.keys import make_pem

        pem = make_pem()
    stages = [stage._replace(call=call_in_scratch(stage))._asdict() for stage in step.stages]
    private_cache = common + (_OWN_INPUTS_KEPT if step.rounds and may_have_own else min(sum(own), _OWN_INPUTS_KEPT))
    return {
        "run": session,
        "experiment": run.top.fingerprint(),
        "timing": timing(),
        "stages": stages,
        "has_calls": any(stage.call for stage in step.stages),
        "parameters": plan.names,
        "reserved": [*plan.names, *run.spec.vars, *(["round"] if step.rounds else [])],
        "vars": "\0".join(f"{name}={value}" for name, value in run.spec.vars.items()),
        "env": dict(step.env),
        "secrets": plan.secrets,
        "inputs": plan.inputs,
        "has_inputs": bool(plan.inputs) or may_have_own,
        "largest_task_inputs": max(own, default=0),
        "blobs": str(run.layout.blobs),
        "pem": pem,
        "keep_scratch": "always" if run.options.keep_scratch else step.keep_scratch,
        "cache_size": step.cache_size or (_DEFAULT_CACHE if step.cache_dir else private_cache + (2 << 20)),
        "best": step.best,
        **{key: getattr(step, key) for key in ("outputs", "setup", "interpreter")},
        **host_folders(run, step),
        **{key: getattr(step, key) for key in ("cpus", "gpus", "memory", "timeout")},
    }


class Briefs:
    """Also the core's `Needs`."""

    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        self.plan = plan
        self.ledger = ledger
        self.winners: set[int] = set()  # tasks that run again for their outputs
        self._large_input = cache(lambda number: _largest_blob(plan.input_sets[number]))

    @property
    def uniform(self) -> bool:
        return not (self.plan.homes or self.plan.input_set_of)

    def homes(self, task: int) -> frozenset[str] | None:
        return self.plan.homes[task] if self.plan.homes else None

    def large_input(self, task: int) -> str:
        return self._large_input(self.plan.input_set_of[task]) if self.plan.input_set_of else ""

    def has_urls(self, task: int) -> bool:
        return bool(self.plan.files) and all(file.url for file in self.plan.files[task])

    def subject(self, task: int) -> str:
        names = [file.name for file in self.plan.files[task]] if self.plan.files else []
        return f"{', '.join(names[:20])}{', ...' * (len(names) > 20)} can't be reached: " if names else ""

    def bunch(self, assign: Assign, bar: object) -> Message:
        plan = self.plan
        message: Message = {"first": assign.first, "points": [plan.points[task] for task in assign.tasks], "bar": bar}
        if plan.input_set_of or plan.files or self.ledger.retries or (plan.step.best and plan.step.outputs):
            sets: dict[int, int] = {}
            message["details"] = [self._details(task, assign.host, sets) for task in assign.tasks]
            message["input_sets"] = [plan.input_sets[number] for number in sets]
        return message

    def _details(self, task: int, host: str, sets: dict[int, int]) -> Message | None:
        plan = self.plan
        details: Message = {}
        setbacks = self.ledger.retries.get(task)
        if setbacks:
            details.update({"try": setbacks.failures + 1, "memory": setbacks.memory})
        if plan.input_set_of:
            details["inputs"] = sets.setdefault(plan.input_set_of[task], len(sets))
        if plan.step.best:
            details.update(task=task, winner=task in self.winners)
        if plan.files:
            names = () if setbacks and host in setbacks.lacking else aliases(host)
            details["grouped"] = bool(plan.step.files_per_task)
            details["files"] = []
            for file in plan.files[task]:
                path = next((path for holder, path in file.replicas.items() if plan.host_named(holder) in names), None)
                details["files"].append([path, file.size, file.url])
        return details or None


def _largest_blob(entries: list[Entry]) -> str:
    """The start of the name of the largest file's first blob, as runners list what they have cached."""
    largest = max((entry for entry in entries if entry.kind == FILE), key=lambda entry: entry.size, default=None)
    return largest.pieces[0].blob[:12] if largest and largest.size > _WORTH_FOLLOWING else ""
