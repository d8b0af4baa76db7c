"""A run's jobs in the queue of its own schedd, whichever schedd the user's tools would ask today."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.backends.condor import tools
from roost.backends.condor.tools import Ad, CondorError, literal
from roost.files import read_json, write_json
from roost.steward.mail.mailboxes import Mailboxes
from roost.store.layout import Layout
from roost.store.retirement import every_step

_TIME_TO_SAVE = 120.0


class QueueRecord(NamedTuple):
    schedd: str = ""  # empty until a job of the run has been seen, and once they have all been removed
    is_attached: bool = False  # the steward is no job


class RunQueue:
    def __init__(self, layout: Layout, run: str) -> None:
        self._layout = layout
        self.file = layout.dag_folder(run) / "queue.json"
        self.record = QueueRecord(**read_json(self.file) or {})
        self._own = f"RoostRun == {literal(run)}"

    def mark_attached(self) -> None:
        self.file.parent.mkdir(parents=True)
        self._write(self.record._replace(is_attached=True))

    def remember_schedd(self) -> None:
        """Call it once the run has a job. If the queue doesn't answer, a later call may do better."""
        if not self.record.schedd:
            with suppress(CondorError, OSError):
                if jobs := self.jobs("GlobalJobId"):
                    self._write(self.record._replace(schedd=jobs[0]["GlobalJobId"].partition("#")[0]))

    def call(self, *words: str, cwd: Path | None = None, text: str = "", prompts: bool = True) -> str:
        return tools.call(*words, cwd=cwd, text=text, prompts=prompts, schedd=self.record.schedd)

    def jobs(self, *attributes: str, where: str = "true", timeout: float = 25) -> list[Ad]:
        return tools.queued(f"{self._own} && {where}", *attributes, timeout=timeout, schedd=self.record.schedd)

    def clear(self, where: str = "true", patience: float = 20) -> None:
        """Only tasks that may be saving checkpoints are waited for."""
        Mailboxes(self._layout).announce_cancel()
        if any(step.checkpoints.exists() and step.staging.exists() for step in every_step(self._layout)):
            patience = _TIME_TO_SAVE
        tools.clear_queue(f"{self._own} && {where}", patience, self.record.schedd)

    def remove_run(self) -> None:
        """Afterwards the folder no longer depends on that schedd's being there."""
        self.clear()
        with suppress(FileNotFoundError):
            self._write(self.record._replace(schedd=""))

    def remove_orphans(self) -> None:
        """Those of an attached steward that was killed. Any that stay leave once they find it gone."""
        if self.record.is_attached and self.record.schedd:
            with suppress(CondorError):
                self.remove_run()

    def _write(self, record: QueueRecord) -> None:
        self.record = record
        write_json(self.file, record._asdict())
