"""Asking the user's code for the next round's points."""

from __future__ import annotations

import json
import os
import select
import subprocess
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from roost.common.values import python_of
from roost.errors import StepFailed
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.runner.entry import python_arguments
from roost.runner.programs.proposing import Setup
from roost.spec.points.proposals import proposed_csv, proposed_points
from roost.spec.points.sweep import Points
from roost.steward.phases.workspace import Workspace
from roost.store.ledger import Ledger
from roost.store.tables import table_of, write_csv


class Proposer:
    """A Python proposer keeps its process from round to round. `meanwhile` is called while it thinks."""

    def __init__(self, run: Run, plan: Plan, stop: threading.Event, meanwhile: Callable[[], None]) -> None:
        assert plan.step.rounds
        self.spec = run.spec
        self.plan = plan
        self.rounds = plan.step.rounds
        self.meanwhile = meanwhile
        self.workspace = Workspace(run, plan, "rounds", plan.proposer_files, stop)
        self._log = run.layout.step(plan.step.name).state / "proposer.log"
        self._cleanup = ExitStack()
        self._cleanup.callback(self.workspace.close)
        self._process: subprocess.Popen[bytes] | None = None
        self._told = 0
        self._ignored = [str(run.layout.step(plan.step.name).results), str(run.layout.state)]
        self.loaded: dict[str, str] = {}  # a digest of each file that it has loaded so far, by path

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._cleanup.close()

    def propose(self, ledger: Ledger) -> Points:
        """Its points have yet to pass only_if."""
        if self.rounds.shell:
            printed = self._ask_shell(self.rounds.shell, ledger)
            self._refuse_secrets(os.fsdecode(printed))
            return proposed_csv(self.spec, self.plan.step, printed)
        process = self._process = self._process or self._start()
        assert process.stdout
        new = [(task, result) for task in range(self._told, len(ledger.points)) if (result := ledger.result(task))]
        table = table_of(ledger, [(task, result) for task, result in new if not result.error])
        rows = [{name: python_of(value) for name, value in row.items()} for row in table.rows]
        self._told = len(ledger.points)
        _tell(process, rows)
        while not select.select([process.stdout], [], [], 0.1)[0] and process.poll() is None:
            self.workspace.check_stop()
            self.meanwhile()
        if process.poll() is not None or not (answer := process.stdout.readline()):
            raise self.workspace.failure(f"{self.rounds.call} failed", self._log)
        points, self.loaded = json.loads(answer)
        self._refuse_secrets(json.dumps(points, ensure_ascii=False))
        proposed = proposed_points(self.spec, self.plan.step, points)
        self._refuse_secrets("\0".join(proposed.points))  # JSON's escapes may have hidden one
        return proposed

    def _refuse_secrets(self, answer: str) -> None:
        if self.workspace.redactor.is_in(answer):
            problem = "its points hold a value from pass_env or secrets, which no table may show"
            raise StepFailed(f"rounds: {problem}. Pass what isn't secret as a var.")

    def _start(self) -> subprocess.Popen[bytes]:
        file, _, function = (self.rounds.call or "").rpartition(":")
        folder, rest = self.spec.locate(file, self.plan.freezer.results)
        frozen = self.workspace.folder / self.plan.proposer_files[0].path
        words = [self.workspace.python, *python_arguments("programs.proposing")]
        log = self._cleanup.enter_context(self._log.open("wb"))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self._cleanup.enter_context(self.workspace.process(words, log, self.spec.folder, {}, **pipes))
        path = os.path.normpath(folder / rest)
        _tell(process, Setup(path, str(frozen), function, self.plan.proposer_code, self._ignored))
        return process

    def _ask_shell(self, command: str, ledger: Ledger) -> bytes:
        self.workspace.reset()
        results, answer = self.workspace.folder / "results.csv", self.workspace.root / "answer"
        write_csv(results, table_of(ledger, ledger.successes()))
        with results.open("rb") as stdin, answer.open("wb") as stdout:
            self.workspace.shell(command, meanwhile=self.meanwhile, stdin=stdin, stdout=stdout)
        return answer.read_bytes()


def _tell(process: subprocess.Popen[bytes], message: object) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()
