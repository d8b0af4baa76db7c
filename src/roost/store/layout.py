"""Where everything is in a results folder."""

from __future__ import annotations

import zlib
from pathlib import Path

STATE, KEPT, RETIRED = ".roost", ".kept", ".retired"
RUN_FORMAT = 1  # of run.json and the steps' status files


class Layout:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.state = results / STATE
        self.report = results / "report.html"
        self.lock = self.state / "lock"
        self.run = self.state / "run.json"
        self.snapshot = self.state / "snapshot.json"
        self.blobs = self.state / "blobs"
        self.dag = self.state / "dag"
        self.steps = self.state / "steps"
        self.drains = self.state / "drains"
        self.turnstiles = self.state / "turnstiles"

    def step(self, name: str) -> StepLayout:
        return StepLayout(self, name)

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
        self.lock = self.state / "lock"
        self.claim = self.state / "claim"  # held by a steward even while it waits for the lock
        self.journal = self.state / "journal"
        self.logs = self.state / "logs"
        self.status = self.state / "status.json"
        self.input_index = self.state / "inputs.json"
        self.host_folders = self.state / "host_folders.json"
        self.mail = self.state / "mail"
        self.chain = self.mail / "chain"
        self.staging = self.mail / "staging"
        self.jobs = self.mail / "jobs"
        self.follow = self.mail / "follow"
