"""One run of an experiment: the file and its inputs as they were when it started."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from roost.common.environment import plain_environment
from roost.common.folders import remove
from roost.common.hosts import this_host
from roost.errors import RoostError, suggestion
from roost.files import read_json, write_json
from roost.plan.censor import Censor
from roost.plan.definition import SECRETS_READ
from roost.plan.identity import git_state, take_folder
from roost.plan.plan import Plan, points_come_later
from roost.plan.warnings import warnings_about
from roost.spec.document import storable
from roost.spec.limits import MAX_NESTING
from roost.spec.load import load_dict, load_file
from roost.spec.model import Spec, Step
from roost.spec.points.sweep import Points
from roost.spec.snapshot import Snapshot
from roost.store.blobs import collect_garbage
from roost.store.layout import RUN_FORMAT, Layout
from roost.store.retirement import open_nested, refuse_foreign_folder, retire_absent, with_nested
from roost.store.states import LastRun, Outline, read_run


class Options(NamedTuple):
    overrides: Mapping[str, str] = {}  # values for vars
    only: tuple[str, ...] = ()
    rerun: tuple[str, ...] = ()
    accept: tuple[str, ...] = ()
    limit: int | None = None
    keep_scratch: bool = False


class Origin(NamedTuple):
    """An experiment's file, or else its contents."""

    file: str | None
    folder: str
    document: dict[str, Any] | None = None
    digest: str = ""  # tells the document from others

    @property
    def path(self) -> Path | None:
        """The file, by an absolute path."""
        return Path(self.folder, os.path.basename(self.file)) if self.file else None

    def load(self, overrides: Mapping[str, str], snapshot: Snapshot, turnstiles: Mapping[str, int] = {}) -> Spec:
        if self.file:
            return load_file(Path(self.file), overrides, snapshot, turnstiles)
        return load_dict(self.document or {}, Path(self.folder), overrides, snapshot)

    def check(self) -> None:
        """Raises RoostError unless it loads."""
        self.load({}, Snapshot())


class RunContext(NamedTuple):
    """What a run shares with the experiments nested in it."""

    id: str
    on_pool: bool
    top: str  # the outermost results folder
    files: list[str]  # of the experiments around this one
    turnstiles: dict[str, int]
    environment: dict[str, str]  # for commands on the submit side
    after: Sequence[str] = ()  # steps that the enclosing steps are written after, as paths from this results folder
    is_awaited: bool = False  # whether an enclosing step is written in an `after`


def new_context(results: Path, on_pool: bool) -> RunContext:
    return RunContext(os.urandom(8).hex(), on_pool, str(results), [], {}, plain_environment())


def forget_secrets(layout: Layout) -> None:
    """Delete the stored values of `pass_env` and `secrets`, nested experiments' included."""
    for each in with_nested(layout):
        each.secrets.unlink(missing_ok=True)


class Run:
    """A `dry` run writes nothing."""

    def __init__(
        self, origin: Origin, results: Path, options: Options, context: RunContext, reads: Any = None, dry: bool = False
    ) -> None:
        self.origin = origin
        self.layout = Layout(results)
        self.options = options
        self.context = context
        self.dry = dry
        self.id = context.id
        self.top = Layout(Path(context.top))
        self.spec = origin.load(options.overrides, Snapshot(reads), context.turnstiles)
        self.turnstiles = {**self.spec.turnstiles, **context.turnstiles}  # the outermost size wins
        self.nested: dict[str, Run] = {}
        self.ready_plans: dict[str, Plan] = {}
        self.picked: Points | None = None  # in place of the sweep, to replay a task
        self.stand_ins: dict[str, str] = {}  # and the paths of private copies of its held files, by name
        for flag in ("only", "rerun", "accept"):
            for name in getattr(options, flag):
                outer = self.spec.steps.get(name.partition("/")[0])
                if name != "*" and not (outer and (outer.experiment or "/" not in name)):
                    raise RoostError(f"--{flag} {name}: there is no such step. {suggestion(name, self.spec.steps)}")
        self.steps = [step for step in self.spec.steps.values() if self._is_selected(step)]

    @classmethod
    def stored(cls, results: Path, id: str) -> "Run":
        """As `begin` left it for a steward on a pool, with the nested experiments that were known by then."""
        stored = read_json(Layout(results).snapshot)
        if stored is None or RunContext(*stored["context"]).id != id:
            raise RoostError(f"{results} has been used for another run since this DAG was written. Submit it again.")
        origin, options = Origin(*stored["origin"]), Options(*stored["options"])
        reads = {**stored["reads"], **(read_json(Layout(results).secrets) or {})}
        run = cls(origin, results, options, RunContext(*stored["context"]), reads)
        run.nested = {name: cls.stored(results / name, id) for name in stored["nested"]}
        return run

    def with_nested(self) -> Iterator["Run"]:
        """This run, and those of the nested experiments that are known so far."""
        yield self
        for inner in list(self.nested.values()):  # other steps may be adding to it
            yield from inner.with_nested()

    def all_steps(self) -> Iterator[tuple["Run", Step]]:
        """In order, each with its run. A nested experiment that is known gives its own steps in its place."""
        for step in self.steps:
            if step.name in self.nested:
                yield from self.nested[step.name].all_steps()
            else:
                yield self, step

    def runs_here(self, step: Step) -> bool:
        return step.on == "submit" or not self.context.on_pool

    def is_flagged(self, step: Step, names: tuple[str, ...]) -> bool:
        return step.name in names or "*" in names

    def is_awaited(self, step: Step) -> bool:
        """Whether this step, or one that encloses it, is written in an `after`."""
        return self.context.is_awaited or step.name in self.spec.uses.awaited

    def _is_selected(self, step: Step) -> bool:
        only = self.options.only
        return not only or self.is_flagged(step, tuple(name.partition("/")[0] for name in only))

    def freeze(self, warn: Callable[[str], None] | None = None) -> None:
        """Check and freeze all that doesn't come from a step."""
        for step in self.steps:
            if step.skip:
                continue
            if not step.dag:
                refuse_foreign_folder(self.layout, step.name)
            if step.experiment and not step.experiment.startswith("@"):
                self.nest(step).freeze(warn)
            elif step.dag and not (self.context.on_pool or self.dry):
                raise self.spec.error(step, "dag", "a DAGMan file only runs on a pool. Use `roost submit`.")
            elif step.stages:
                plan = Plan(self, step, lambda: () if self.context.on_pool else [this_host()], early=True)
                plan.freezer.store.save()
                if warn:
                    for warning in warnings_about(plan):
                        warn(warning)
                if not (step.reads or points_come_later(step)):
                    self.ready_plans[step.name] = plan

    def nest(self, step: Step) -> "Run":
        assert step.experiment
        file = os.path.realpath(Path(*self.spec.locate(step.experiment, self.layout.results)))
        files = [*self.context.files, *([os.path.realpath(self.origin.file)] if self.origin.file else [])]
        if file in files:
            cycle = " -> ".join(map(os.path.basename, [*files[files.index(file) :], file]))
            raise self.spec.error(step, "experiment", f"these experiments hold each other: {cycle}. Break the cycle.")
        if len(files) > MAX_NESTING:
            raise self.spec.error(step, "experiment", f"experiments may be nested {MAX_NESTING} deep. Flatten some.")
        if not os.path.isfile(file):
            raise self.spec.error(step, "experiment", f"there is no file {file}. Correct the path.")

        def within(names: tuple[str, ...]) -> tuple[str, ...]:
            inner = tuple(name.partition("/")[2] for name in names if name.startswith(f"{step.name}/"))
            return ("*",) if self.is_flagged(step, names) else inner

        only, rerun, accept = map(within, (self.options.only, self.options.rerun, self.options.accept))
        options = self.options._replace(overrides=dict(step.vars), only=only, rerun=rerun, accept=accept)
        context = self.context._replace(
            files=files,
            turnstiles=self.turnstiles,
            after=[f"../{name}" for name in (*self.context.after, *step.written_after)],
            is_awaited=self.is_awaited(step),
        )
        own = self.layout.step(step.name)
        results = own.retired_experiment if self.dry and own.retired_experiment.exists() else own.results
        inner = Run(Origin(file, os.path.dirname(file)), results, options, context, dry=self.dry)
        if not self.dry:
            open_nested(self.layout, step.name)
        self.nested[step.name] = inner
        return inner

    def open_generated(self, step: Step) -> "Run":
        """Freeze and begin an experiment that an earlier step wrote, unless an earlier steward has."""
        layout = self.layout.nested(step.name)
        if self.context.on_pool and read_run(layout).get("id") == self.id:
            return Run.stored(layout.results, self.id)
        inner = self.nest(step)
        inner.freeze()
        inner.begin()
        return inner

    def begin(self) -> None:
        """Make this the folder's run, in place of the last one."""
        remove(str(self.layout.dag))
        for file in (self.layout.snapshot, self.layout.secrets, self.layout.ended):
            file.unlink(missing_ok=True)
        if self.layout.results == self.top.results:
            take_folder(self.layout, self.spec, self.origin.digest)
        with_tasks = {step.name for step in self.spec.steps.values() if step.stages}
        retire_absent(self.layout, with_tasks, {step.name for step in self.spec.steps.values() if step.experiment})
        collect_garbage(self.layout, self.spec.steps.keys())
        if self.context.on_pool:
            origin = self.origin._replace(file=self.origin.file and os.path.abspath(self.origin.file))
            if not origin.file:
                origin = origin._replace(document=storable(self.spec.source.data))
            git_state(self.spec)  # as it is now, and not when the steward starts
            stored = {"origin": origin, "options": self.options, "context": self.context}
            reads = dict(self.spec.snapshot.reads)
            secrets = {key: reads.pop(key) for key in list(reads) if key.startswith(SECRETS_READ)}
            if any(secrets.values()):
                write_json(self.layout.secrets, secrets)
            write_json(self.layout.snapshot, {**stored, "nested": list(self.nested), "reads": reads})
        started = time.time()
        for inner in self.nested.values():
            inner.begin()
        record = LastRun(
            format=RUN_FORMAT,
            id=self.id,
            on_pool=self.context.on_pool,
            host=this_host(),
            started=started,
            overrides=dict(self.options.overrides),
            set={name: self.censor.clean(value[1:]) for name, value in self.options.overrides.items()},
            limit=self.options.limit,
            steps=list(map(self._outline, self.spec.steps.values())),
        )
        write_json(self.layout.run, record)

    @cached_property
    def censor(self) -> Censor:
        """It knows the secrets of the steps that have been frozen, so use it only after `freeze`."""
        return Censor(self.spec)

    def _outline(self, step: Step) -> Outline:
        plan = self.ready_plans.get(step.name)
        return Outline(
            name=step.name,
            kind="skip" if step.skip else "experiment" if step.experiment else "dag" if step.dag else "tasks",
            after=step.after,
            selected=self._is_selected(step),
            hosts=self._hosts_needed(step, plan),
            file=self.nested[step.name].origin.file if step.name in self.nested else None,
            total=len(plan.points) if plan else None,
        )

    def _hosts_needed(self, step: Step, plan: Plan | None) -> list[str] | None:
        if step.skip or step.dag or step.name in self.nested or step.on == "submit":
            return []
        if plan and not step.rounds:
            return sorted({host for homes in set(plan.homes) if len(homes) == 1 for host in homes})
        if step.on and "$" not in step.on:
            return [step.on.lower()]
        return None if step.on or step.each_host or step.dataset or step.experiment else []
