"""Where everything is in a results folder."""

from __future__ import annotations

import os
import zlib
from functools import lru_cache
from pathlib import Path

STATE, KEPT, RETIRED = ".roost", ".kept", ".retired"
RUN_FORMAT = 2  # of run.json and the steps' status files
# How every report has begun, which tells one from a user's own page of the same name.
_REPORT_OPENING = (
    b'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
    b"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; base-uri"
)


class Layout:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.state = results / STATE
        self.report = results / "report.html"
        self.replay = results / KEPT / ".replay"
        self.replay_inputs = results / KEPT / ".replay-inputs"  # intermediates that were made for it
        self.lock = self.state / "lock"
        self.owner = self.state / "owner.json"
        self.published = self.state / "published"
        self.run = self.state / "run.json"
        self.snapshot = self.state / "snapshot.json"
        self.secrets = self.state / "secrets.json"  # only while a run on a pool lasts
        self.blobs = self.state / "blobs"
        self.intermediates = self.state / "intermediates"  # those that have had to come here, while they are wanted
        self.maps = self.state / "maps"  # the pickles of `roost.map`, in a folder for each version of its function
        self.dag = self.state / "dag"
        self.steps = self.state / "steps"
        self.drains = self.state / "drains"
        self.turnstiles = self.state / "turnstiles.json"
        self.history = self.state / "history"
        self.steward_lock = self.state / "steward.lock"  # held by the steward and its local runners
        self.ended = self.state / "ended"  # names the last session whose results are final
        self.mail = self.state / "mail"
        self.jobs = self.mail / "jobs"

    def step(self, name: str) -> StepLayout:
        return _step_layout(self, name)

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
    def __init__(self, experiment: Layout, name: str) -> None:
        self.name = name
        self.results = experiment.results / name
        self.kept = experiment.results / KEPT / name
        self.retired = experiment.results / RETIRED / name
        self.state = experiment.steps / name
        self.journal = self.state / "journal"
        self.archive = self.state / "archive.db"
        self.displaced_mark = self.state / "has_displaced"
        self.retired_bytes = self.state / "retired_bytes.json"
        self.logs = self.state / "logs"
        self.status = self.state / "status.json"
        self.input_index = self.state / "inputs.json"
        self.host_folders = self.state / "host_folders.json"
        self.own_files = self.state / "files.json"  # the tables and merged file that roost wrote
        self.provenance = self.state / "provenance.json"  # `spec.provenance_files` looks for it too
        self.retired_mark = self.state / "is_retired"  # the experiment no longer has this step, with tasks
        self.nested_mark = self.state / "is_nested"  # it is, or has been, a nested experiment
        self.retired_experiment = self.state / "experiment"
        self.staging = self.state / "staging"  # outputs that are still arriving
        self.checkpoints = self.state / "checkpoints"
        self.remakes = self.state / "remakes.json"
        self.follow = self.state / "follow"  # requests for running tasks' logs, and the answers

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


_step_layout = lru_cache(64)(StepLayout)  # making its paths costs more than planning a batch of a stream's tasks
