"""Commands that run on the submit side, beside frozen copies of the files that they need."""

import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from roost.common.failure import Failure
from roost.common.folders import remove
from roost.common.manifest import Entry
from roost.common.redaction import Redactor
from roost.common.values import expand, names_used
from roost.errors import Interrupted, StepFailed
from roost.plan.plan import Plan
from roost.plan.run import Run
from roost.runner.host import processes
from roost.runner.work.scratch import Scratch

# The command ends when its lifeline does, so that it can't outlive a steward that is killed outright.
_TETHER = '(read -r _ <&"$1"; kill -KILL 0) >/dev/null 2>&1 & shift; exec "$@"'


def _heed_interrupts() -> None:
    """Else, under a steward that was started with `&`, every process of a command would seem to have been too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Workspace:
    """A private folder with a step's common inputs and some files more, and the step's environment."""

    def __init__(self, run: Run, plan: Plan, name: str, files: Sequence[Entry], stop: threading.Event) -> None:
        self.name = name
        self.stop = stop
        self.root = run.layout.step(plan.step.name).state / name
        self.folder = self.root / "inputs"
        known = {
            **run.context.environment,
            **plan.secrets,
            **{name: value[1:] for name, value in run.spec.vars_of(plan.step).items()},
        }
        settings = {name: text for name, text in plan.step.env.items() if known.keys() >= set(names_used(text))}
        self.environment = {**known, **{name: expand(text, known) for name, text in settings.items()}}
        self.redactor = Redactor(plan.secrets.values())
        self.python = sys.executable
        self._tether = _TETHER
        if software := plan.software.environment:
            from roost.runner.software.preparing import activation

            self.python = f"{software['here']}/bin/python"
            self._tether = activation(software["here"]) + _TETHER
        remove(str(self.root))
        self.root.mkdir()
        self._scratch = Scratch(str(self.folder), str(run.layout.blobs), [*plan.inputs, *files])
        self._scratch.prepare()

    def reset(self) -> None:
        self._scratch.prepare()

    def close(self) -> None:
        remove(str(self.root))

    @contextmanager
    def process(
        self, words: Sequence[str], log: IO[bytes], cwd: Path, variables: Mapping[str, str], **streams: object
    ) -> Iterator[subprocess.Popen[bytes]]:
        theirs, lifeline = os.pipe()
        try:
            process = subprocess.Popen(  # type: ignore[call-overload]
                ["bash", "-c", self._tether, "bash", str(theirs), *words],
                **{"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **streams},
                cwd=cwd,
                env={**self.environment, **variables},
                pass_fds=[theirs],
                start_new_session=True,
                preexec_fn=_heed_interrupts if signal.getsignal(signal.SIGINT) == signal.SIG_IGN else None,
            )
            with process:
                try:
                    yield process
                finally:
                    processes.kill([-process.pid])
        finally:
            os.close(theirs)
            os.close(lifeline)

    def shell(
        self,
        command: str,
        arguments: Sequence[str] = (),
        variables: Mapping[str, str] = {},
        meanwhile: Callable[[], None] = lambda: None,
        **streams: object,
    ) -> None:
        """Raises StepFailed unless it succeeds."""
        words = ["bash", "-euo", "pipefail", "-c", "--", command, "bash", *arguments]
        log_path = self.root / f"{threading.get_ident()}.log"
        try:
            with log_path.open("wb") as log, self.process(words, log, self.folder, variables, **streams) as process:
                exited = threading.Thread(target=process.wait)
                exited.start()
                exited.join(0.1)
                while exited.is_alive():
                    self.check_stop()
                    meanwhile()
                    exited.join(0.1)
                unfinished = self._settle_leftovers(process.pid, meanwhile)
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            mend = "Set associative = true if the command can merge its own outputs."
            raise StepFailed(
                f"{self.name}: {len(arguments):,} files are too many for one command line. {mend}"
            ) from None
        if process.returncode:
            raise self.failure(f"its command ended with exit code {process.returncode}", log_path)
        if unfinished:
            raise self.failure(unfinished.message, log_path)

    def _settle_leftovers(self, session: int, meanwhile: Callable[[], None]) -> Failure | None:
        """By the rule for a task's stage."""
        from roost.runner.work import leftovers

        def find() -> list[int]:
            return leftovers.in_session(session)[1:]  # the oldest is the tether

        def pause(seconds: float) -> None:
            self.stop.wait(seconds)
            self.check_stop()
            meanwhile()

        root = os.path.realpath(self.root)
        inputs = os.path.realpath(self.folder)
        stopped = leftovers.settle(find, lambda path: path.startswith(root) and not path.startswith(inputs), pause)
        return leftovers.failure_for(stopped, root)

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Interrupted

    def failure(self, what: str, log: Path) -> StepFailed:
        with log.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - 3000))
            printed = self.redactor.text(file.read(), cut_before=start > 0)
        return StepFailed(f"{self.name}: {what}\n{printed}".strip())
