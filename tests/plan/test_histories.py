"""After any history of edits, flags and failures, a run gives what a fresh one would, and an undo runs nothing.

The first few seeds turn every knob between them. For a longer search: ROOST_HISTORIES=500 pytest -k histories
"""

import os
import random
import shutil
from collections import Counter

import pytest

import roost
from tests.plan.knobs import KNOBS, NOT_FREE_TO_UNDO, write_experiment

TOUR = 6  # seeds
SCORING = ["ranked", "merged", "tuned"]


class History:
    def __init__(self, lab, monkeypatch, seed):
        self.lab = lab
        self.monkeypatch = monkeypatch
        self.random = random.Random(seed)
        self.state = {knob: settings[0] for knob, settings in KNOBS.items()}
        self.finished = []  # the states whose results must all have been kept
        self.fresh = {}

    def turn(self, *knobs):
        for knob in knobs:
            others = [each for each in KNOBS[knob] if each != self.state[knob]]
            self.state = {**self.state, knob: self.random.choice(others)}
            print(f"{knob} = {self.state[knob]!r}")

    def run(self, name="kept", **flags):
        """Returns the status, and the successes in each step."""
        world = self.lab.shared / name
        world.mkdir(exist_ok=True)
        (world / "ran").write_text("")
        write_experiment(self.lab.folder, self.state)
        self.monkeypatch.setenv("TOKEN", self.state["pass_env"] or "")
        flags["set"] = {"world": str(world), **({"factor": self.state["--set"]} if self.state["--set"] else {})}
        experiment = roost.Experiment(self.lab.folder / "exp.toml", dir=self.lab.folder / name)
        forecasts = experiment.check(**flags) if name == "kept" else []
        status = experiment.run(jobs=2, **flags)
        ran = Counter((world / "ran").read_text().split())
        print(name, {flag: value for flag, value in flags.items() if flag != "set"}, dict(ran))
        for each in forecasts:
            if each.step in ("merged", "called", "summed", "follower", "grouped", "paired") and each.to_run is not None:
                step = status.step(each.step)
                if step.state in ("done", "trial") and not step.failed and not self.state["ok_exit"]:
                    assert ran[each.step] == each.to_run, f"check was wrong about {each}"
        return status, ran

    def outcome(self, name, status):
        """The steps' states, and the rows, outputs and merged files of those that ran."""
        ended = [step.name for step in status.steps if step.state in ("done", "failed") or step.seconds is not None]
        names = {step.name.partition("/")[0] for step in status.steps}
        tree = self.lab.tree(self.lab.folder / name)
        files = {path: data for path, data in tree.items() if any(f"{path}/".startswith(f"{each}/") for each in ended)}
        strays = [path for path in tree if path.partition("/")[0] not in names]
        return {step.name: step.state for step in status.steps}, files, strays

    def settle(self):
        """Run to the end, and compare."""
        status, ran = self.run()
        if repr(self.state) not in self.fresh:
            for folder in (self.lab.folder, self.lab.shared):
                shutil.rmtree(folder / "fresh", ignore_errors=True)
            self.fresh[repr(self.state)] = self.outcome("fresh", self.run("fresh")[0])
        for kept, fresh in zip(self.outcome("kept", status), self.fresh[repr(self.state)], strict=True):
            assert kept == fresh
        if self.state in self.finished:
            best = self.state["best"]
            assert ran.pop("ranked", 0) <= (best.get("keep", 1) if best else 10), "only dropped outputs are made again"
            assert set(ran) <= NOT_FREE_TO_UNDO, "an undo ran something"
        self.finished.append(self.state)

    def trial(self):
        self.run(limit=self.random.randint(1, 2))

    def only(self):
        self.run(only=self.random.choice([*SCORING, "effect"]))

    def keep_scratch(self):
        self.run(keep_scratch=True)

    def rerun(self):
        self.run(rerun=self.random.choice([*SCORING, "effect"]), limit=self.random.choice([None, 1]))
        self.finished = []

    def accept(self):
        """A harmless edit, after a trial that has left other results stale."""
        self.trial()
        self.state = {**self.state, "comment": f"# {self.random.random()}"}
        self.run(accept=SCORING)

    def tamper(self):
        paths = sorted((self.lab.folder / "kept").glob("[!.]*/*=*/out"))
        for path in self.random.sample(paths, min(2, len(paths))):
            if self.random.random() < 0.3:
                path.unlink()
            else:
                path.write_bytes(b"#" * path.stat().st_size)
        self.finished = []

    def clean(self):
        roost.Experiment(self.lab.folder / "exp.toml", dir=self.lab.folder / "kept").clean()
        self.finished = []


EVENTS = [
    History.trial,
    History.only,
    History.keep_scratch,
    History.rerun,
    History.accept,
    History.tamper,
    History.clean,
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROOST_HISTORIES", TOUR))))
def test_any_history_gives_what_a_fresh_run_would(here, monkeypatch, seed):
    history = History(here, monkeypatch, seed)
    knobs = list(KNOBS)[seed % TOUR :: TOUR]
    if seed >= TOUR:
        history.turn(*history.random.sample(list(KNOBS), 8))
        knobs = history.random.sample(list(KNOBS), len(knobs))
    history.settle()
    for number, start in enumerate(range(0, len(knobs), 2)):
        before = history.state
        history.turn(*knobs[start : start + 2])
        if number % 2 == seed % 2:
            EVENTS[(2 * seed + number // 2) % len(EVENTS)](history)
        history.settle()
        if seed < TOUR or history.random.random() < 0.5:
            print("undo")
            history.state = before
            history.settle()
