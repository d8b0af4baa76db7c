"""The files that stand for a whole step: its tables, its merged file, and their published copies."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from itertools import chain

from roost.common.values import value_of, values_in
from roost.errors import StepFailed
from roost.humanize import task_name
from roost.plan.plan import Plan
from roost.plan.rows.news import Loss
from roost.plan.run import Run
from roost.spec.model import RESULT_FILES
from roost.steward.phases.provenance import record_provenance
from roost.store import states
from roost.store.journal import Journal
from roost.store.outputs import is_intact
from roost.store.provenance import withdraw_provenance
from roost.store.records import Result
from roost.store.signatures import digest_of
from roost.store.step_files import StepFiles, state_of
from roost.store.tables import Table, column_names, ranks, table_of, winners, write_csv, write_partial


class Conclusion:
    def __init__(self, run: Run, plan: Plan, journal: Journal, stop: threading.Event) -> None:
        self.run = run
        self.plan = plan
        self.step = plan.step
        self.journal = journal
        self.ledger = journal.ledger
        self.stop = stop
        self.layout = run.layout.step(plan.step.name)
        self.folder = self.layout.results
        self.files = StepFiles(self.layout, journal.ledger)

    def withdraw(self) -> None:
        """Remove what would pass for the whole step's results while it isn't whole."""
        self.files.remove_tables()
        withdraw_provenance(self.layout)
        self._remove_merged()

    def write_partial(self) -> None:
        self.withdraw()
        write_partial(self.folder, self.ledger)

    def conclude(self, at_best: str) -> str:
        """Returns the step's state."""
        failed = len(self.ledger.failed) > self.step.allow_failures.of(len(self.ledger.points))
        if at_best == states.DONE and not all(loss.is_allowed for loss in self._lacking):
            at_best = states.BLOCKED  # a skipped parent isn't whole
        if at_best != states.DONE:
            self.write_partial()
            if self._lacking or at_best == states.BLOCKED:
                self._write_missing()
            return states.FAILED if failed else at_best
        self._write_tables(failed)
        if failed or not self.step.merge:
            self._remove_merged()
        else:
            self._merge()
        self.files.discard_duplicates()
        record_provenance(self.plan, self.journal, self.layout, self.run.censor)
        if failed:
            return states.FAILED
        if self.step.publish and self.run.options.limit is None:
            self._publish(self.step.publish)
        return states.DONE

    def note(self) -> str | None:
        """What a user might overlook in a step that is done."""
        best = self.step.best
        if lacking := self._lacking:
            first = f"{task_name(lacking[0].values, self.ledger.labels) or 'it'} lacks {lacking[0].what}"
            return first + (f", and missing.csv has {len(lacking) - 1:,} more" if len(lacking) > 1 else "")
        if best and (self.folder / "best.csv").exists() and not any(ranks(self.ledger, best)):
            return f"best.csv is empty, as no task gave a number for {best.column}"
        return None

    @property
    def _lacking(self) -> list[Loss]:
        return self.plan.rows.lacking if self.plan.rows else []

    def _write_missing(self) -> None:
        """The tasks that failed, and then the pairs and groups that lack something."""
        ledger = self.ledger
        failures = table_of(ledger, ledger.failures(), details=True).rows
        lacking = [{**values_in(loss.values), "_error": value_of(f"it lacks {loss.what}")} for loss in self._lacking]
        if ledger.failed or lacking:
            names = [*ledger.names, "_host", "_error"]
            write_csv(self.files.claim("missing.csv"), Table(names, chain(failures, lacking)))

    def _states(self, names: Sequence[str]) -> list[list[int] | None]:
        return [state_of(self.folder / name) for name in names]

    def _write_tables(self, failed: bool) -> None:
        ledger, best = self.ledger, self.step.best
        has_rounds = bool(ledger.notes.get("rounds"))
        source = digest_of(ledger.revision, best, failed, ledger.notes["columns"], has_rounds, *self._lacking)
        if ledger.notes.get("tables") == [source, self._states(RESULT_FILES)]:
            return
        self.files.remove_tables(but="results.csv")
        withdraw_provenance(self.layout)
        table = table_of(ledger, ledger.successes())
        write_csv(self.files.claim("results.csv"), table)
        self._write_missing()
        if best and not failed:
            successes = [result for _, result in ledger.successes()]
            if successes and best.column not in column_names(successes):
                raise StepFailed(
                    f"best: no task gave a column {best.column!r}. The table has {', '.join(table.names)}."
                )
            chosen = table_of(ledger, winners(ledger, best))._replace(names=table.names)
            write_csv(self.files.claim("best.csv"), chosen)
        self.journal.note({"tables": [source, self._states(RESULT_FILES)]})

    def _remove_merged(self) -> None:
        self.files.remove_merged()
        self.journal.note({"merged": None})

    def _merge(self) -> None:
        from roost.steward.phases.merge import merge_files

        merge = self.step.merge
        assert merge
        if self.ledger.points == [""]:  # whose output has the merged file's place
            raise StepFailed("merge: the step has one task, so nothing to merge. Add a sweep, or use outputs.")
        results: list[Result] = [result for _, result in self.ledger.successes()]
        source = self.plan.merge_source(self.ledger)
        if self.ledger.notes.get("merged") == [merge.file, source, self._states([merge.file])]:
            return
        self._remove_merged()
        if results:
            self.journal.note({"merged": [merge.file, "", None]})
            files = [f"{self.folder}/{result.get('folder')}/{merge.file}" for result in results]
            merge_files(self.run, self.plan, merge, files, self.files.claim(merge.file), self.stop)
            if not all(is_intact(self.folder / result.get("folder"), result) for result in results):
                self._remove_merged()
                raise StepFailed(
                    'merge: its command altered the files in "$@", so their tasks must run again. Copy them instead.'
                )
            self.journal.note({"merged": [merge.file, source, self._states([merge.file])]})

    def _publish(self, destination: str) -> None:
        from roost.steward.publish.copying import publish_step

        files = sorted(os.path.join(folder, name) for folder, _, names in os.walk(self.folder) for name in names)
        source = digest_of(destination, files, self._states(files))
        is_there = self.ledger.notes.get("published") == source and "://" in destination
        publish_step(self.run.top, self.folder, destination, self.run.spec.folder, is_there, self.plan.secrets)
        self.journal.note({"published": source})
