"""Where everything is in a results folder."""

from __future__ import annotations

import os
import zlib
from functools import cached_property
from pathlib import Path

STATE, KEPT, RETIRED = ".roost", ".kept", ".retired"
RUN_FORMAT = 2  # of run.json and the steps' status files
# How every report has begun, which tells one from a user's own page of the same name.
_REPORT_OPENING = (
    b'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    b"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; base-uri"
)


class _Below:
    """A path below another of the same object's. It is made when it is first used, as few are for any one purpose."""

    def __init__(self, folder: str, *names: str) -> None:
        self._folder = folder
        self._names = names

    def __set_name__(self, owner: type, attribute: str) -> None:
        self._attribute = attribute

    def __get__(self, layout: object, owner: type) -> Path:
        path: Path = getattr(layout, self._folder).joinpath(*self._names)
        setattr(layout, self._attribute, path)
        return path


class Layout:
    report = _Below("results", "report.html")
    replay = _Below("results", KEPT, ".replay")
    replay_inputs = _Below("results", KEPT, ".replay-inputs")  # intermediates that were made for it
    lock = _Below("state", "lock")
    owner = _Below("state", "owner.json")
    published = _Below("state", "published")
    run = _Below("state", "run.json")
    snapshot = _Below("state", "snapshot.json")
    secrets = _Below("state", "secrets.json")  # only while a run on a pool lasts
    blobs = _Below("state", "blobs")
    intermediates = _Below("state", "intermediates")  # those that have had to come here, while they are wanted
    maps = _Below("state", "maps")  # the pickles of `roost.map`, in a folder for each version of its function
    dag = _Below("state", "dag")
    steps = _Below("state", "steps")
    drains = _Below("state", "drains")
    turnstiles = _Below("state", "turnstiles.json")
    history = _Below("state", "history")
    steward_lock = _Below("state", "steward.lock")  # held by the steward and its local runners
    ended = _Below("state", "ended")  # names the last session whose results are final
    mail = _Below("state", "mail")
    jobs = _Below("mail", "jobs")

    def __init__(self, results: Path) -> None:
        self.results = results
        self.state = results / STATE

    def step(self, name: str) -> StepLayout:
        return StepLayout(self, name)

    def dag_folder(self, run: str) -> Path:
        """Each run has its own, as the last one's DAGMan may still be writing."""
        return self.dag / run

    def step_names(self) -> list[str]:
        """Of the steps that have any state, whether or not the experiment still has them."""
        return sorted(os.listdir(self.steps)) if self.steps.is_dir() else []

    def step_paths(self) -> list[str]:
        """The same as STEP and OUTER/INNER, with those of nested experiments."""
        paths = []
        for name in self.step_names():
            paths += [name, *(f"{name}/{path}" for path in self.nested(name).step_paths())]
        return paths

    def draining(self) -> frozenset[str]:
        """The hosts that are being drained."""
        return frozenset(os.listdir(self.drains) if self.drains.exists() else ())

    def is_outermost(self) -> bool:
        """Whether an experiment has been run here directly, not as another's step."""
        return self.owner.exists() or self.lock.exists()

    def has_report(self) -> bool:
        if not self.report.is_file():
            return False
        with self.report.open("rb") as file:
            return file.read(1000).lstrip().startswith(_REPORT_OPENING)

    def nested(self, name: str) -> Layout:
        return Layout(self.results / name)

    def find(self, path: str) -> tuple[Layout, StepLayout]:
        """For STEP, or OUTER/INNER: the experiment that has the step, and the step."""
        *outers, name = path.split("/")
        experiment = Layout(self.results.joinpath(*outers))
        return experiment, experiment.step(name)

    def fingerprint(self) -> str:
        """Tells this experiment's kept folders from others' on a host."""
        return f"{zlib.crc32(bytes(self.results)):08x}"

    def create(self) -> None:
        self.results.mkdir(parents=True, exist_ok=True)
        self.state.mkdir(0o700, exist_ok=True)  # it holds pass_env values and the run's keys


class StepLayout:
    journal = _Below("state", "journal")
    archive = _Below("state", "archive.db")
    displaced_mark = _Below("state", "has_displaced")
    retired_bytes = _Below("state", "retired_bytes.json")
    logs = _Below("state", "logs")
    status = _Below("state", "status.json")
    input_index = _Below("state", "inputs.json")
    host_folders = _Below("state", "host_folders.json")
    own_files = _Below("state", "files.json")  # the tables and merged file that roost wrote
    provenance = _Below("state", "provenance.json")  # `spec.provenance_files` looks for it too
    retired_mark = _Below("state", "is_retired")  # the experiment no longer has this step, with tasks
    nested_mark = _Below("state", "is_nested")  # it is, or has been, a nested experiment
    retired_experiment = _Below("state", "experiment")
    staging = _Below("state", "staging")  # outputs that are still arriving
    checkpoints = _Below("state", "checkpoints")
    remakes = _Below("state", "remakes.json")
    follow = _Below("state", "follow")  # requests for running tasks' logs, and the answers

    def __init__(self, experiment: Layout, name: str) -> None:
        self.name = name
        self._experiment = experiment
        self.results = experiment.results / name
        self.state = experiment.steps / name

    @cached_property
    def kept(self) -> Path:
        return self._experiment.results / KEPT / self.name

    @cached_property
    def retired(self) -> Path:
        return self._experiment.results / RETIRED / self.name

    def create(self) -> None:
        """This doesn't bring back a results folder that has been deleted."""
        self.state.parent.mkdir(exist_ok=True)
        self.state.mkdir(exist_ok=True)

    def has_history(self) -> bool:
        """Whether roost has used the step's folder."""
        return self.nested_mark.exists() or (self.journal.exists() and self.journal.stat().st_size > 0)

    def is_current(self) -> bool:
        """Whether this step has had tasks, and was still in the experiment at its last run."""
        return self.journal.exists() and not self.retired_mark.exists()
