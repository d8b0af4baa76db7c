"""A step's `on` and `after`, as conditions that a result must have been made under."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from roost.plan.run import Run
from roost.spec.model import Step
from roost.store.journal import replay
from roost.store.layout import Layout
from roost.store.ledger import Ledger
from roost.store.signatures import digest_of
from roost.store.status_file import read_facts

ON, AFTER = "on=", "after "


def conditions_of(run: Run, step: Step) -> list[str]:
    """The steps that this one is written after must have ended."""
    conditions = [f"{AFTER}{name}={digest}" for name, digest in _awaited(run, step).items()]
    return [f"{ON}{step.on.lower()}", *conditions] if step.on else conditions


def after_digest(run: Run, step: Step) -> str:
    """Of the successes of the steps that this one, or a step that encloses it, is written after.

    It is empty if they have none, or just those that they had in format 1.
    """
    digests = {name: digest for name, digest in _awaited(run, step).items() if digest}
    return digest_of(digests) if digests else ""


def successes_digest(ledger: Ledger) -> str:
    """It changes whenever a task runs to success, even with the same result, as its effects may differ."""
    return digest_of(sorted(result.origin for _, result in ledger.successes()))


def _awaited(run: Run, step: Step) -> dict[str, str]:
    digests = {}
    for name in sorted({*run.context.after, *step.written_after}):
        folder = Path(os.path.normpath(run.layout.results / name))
        marks = [mark for mark in _marks(Layout(folder.parent), folder.name) if mark]
        digests[name] = digest_of(marks) if marks else ""
    return digests


def _marks(layout: Layout, name: str) -> Iterator[str]:
    """Of a step's successes, whether it has tasks, a DAG or an experiment."""
    step, inner = layout.step(name), layout.nested(name)
    if step.journal.exists():
        found = step.journal.stat()
        yield _journal_mark(step.journal, (found.st_ino, found.st_size, found.st_mtime_ns))
    yield read_facts(step).get("success", "")
    if inner.steps.is_dir():
        for inner_name in sorted(os.listdir(inner.steps)):
            yield from _marks(inner, inner_name)


@lru_cache(256)  # many steps may follow one
def _journal_mark(path: Path, version: tuple[int, int, int]) -> str:
    ledger = replay(path)
    if not ledger.old_epoch:
        return successes_digest(ledger) if any(ledger.successes()) else ""
    digest = successes_digest(ledger)
    return "" if ledger.notes.get("upgraded", digest) == digest else digest
