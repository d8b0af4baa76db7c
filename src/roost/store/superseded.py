"""Results that a step no longer shows. Their rows are in its archive and their outputs in `.retired`."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from roost.store.archive import Archive, Past, recorded_proposals
from roost.store.journal import Journal
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.outputs import Outputs
from roost.store.records import plan_record


def archive_results(archive: Archive, ledger: Ledger, points: Collection[str]) -> None:
    """Copy these points' successes to the archive, before the ledger loses them.

    Attempts that didn't succeed go too, as they may have undone the effects of a success.
    """

    def past() -> Iterator[Past]:
        for point in points:
            result = ledger.results[point]
            yield Past(point, result.signature, result.attempt, result)
        for point, tried in ledger.unsuccessful().items():
            yield Past(point, tried.signature, tried.attempt, None)

    if points or (archive.exists and ledger.unsuccessful()):
        archive.keep(past(), ledger.definitions)


def supersede(layout: StepLayout, journal: Journal, points: list[str]) -> None:
    """Take these points' successes from the ledger, so that their tasks are pending."""
    ledger, outputs = journal.ledger, Outputs(layout)
    with Archive(layout) as archive:
        archive_results(archive, ledger, points)
        archive.keep_proposals(recorded_proposals(ledger))
    outputs.retire_all({point: ledger.results[point] for point in points})
    journal.commit({"is": "forget", "points": points})


def supersede_all(layout: StepLayout, journal: Journal) -> None:
    """For a step that has left the experiment. Its results come back if it does."""
    journal.start(f"retirement {journal.ledger.epoch}")
    supersede(layout, journal, list(journal.ledger.results))
    journal.commit(plan_record(journal.ledger.epoch, {"names": [], "labels": [], "points": [], "signatures": []}, []))
    journal.shed_past()


def superseded_bytes(layout: StepLayout) -> int:
    """Quick enough for every `status`."""
    size = Outputs(layout).retired_bytes()
    with suppress(FileNotFoundError):
        size += layout.archive.stat().st_size
    return size
