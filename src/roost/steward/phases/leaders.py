"""Keeping only the outputs of a `best` step's leading tasks."""

from collections.abc import Iterable

from roost.common.ranking import Rank, TopK, rank_of
from roost.spec.model import Best
from roost.store.journal import Journal
from roost.store.outputs import Outputs
from roost.store.records import Extra
from roost.store.superseded import supersede
from roost.store.tables import winners


class Leaders:
    def __init__(self, best: Best, journal: Journal, outputs: Outputs) -> None:
        self.best = best
        self.journal = journal
        self.outputs = outputs
        self.recalled: set[int] = set()  # winners that run again for their outputs, which are kept to the end
        self._top = TopK(best.keep)
        self._having: set[int] = set()
        self.enter_all(range(len(journal.ledger.points)))

    def enter_all(self, tasks: Iterable[int]) -> None:
        """Take account of those that have results from before."""
        for task in tasks:
            if (result := self.journal.ledger.result(task)) and not result.error:
                self._top.enter(self._rank(task, result.columns))
                if result.get("outputs"):
                    self._having.add(task)

    def bar(self) -> Rank | None:
        return self._top.bar()

    def wants_outputs(self, task: int, columns: str) -> bool:
        wanted = self._top.enter(self._rank(task, columns)) or task in self.recalled
        if wanted:
            self._having.add(task)
        return wanted

    def drop_losers(self) -> None:
        if len(self._having) > self.best.keep:
            leading = {position for _, position in self._top.leaders}
            position_of = self.journal.ledger.position
            self._drop([task for task in self._having - self.recalled if position_of(task) not in leading])

    def recall_winners(self) -> list[int]:
        """Supersede the results of winners whose outputs were dropped. If there are none, drop every loser's."""
        ledger = self.journal.ledger
        won = winners(ledger, self.best)
        lacking = [task for task, result in won if result.get("dropped")]
        if lacking:
            self.recalled.update(lacking)
            supersede(self.outputs.layout, self.journal, [ledger.points[task] for task in lacking])
        else:
            self._drop(self._having - {task for task, _ in won})
        return lacking

    def _drop(self, tasks: Iterable[int]) -> None:
        ledger = self.journal.ledger
        changes: dict[str, Extra] = {}
        for task in tasks:
            self._having.remove(task)
            if (result := ledger.result(task)) and result.get("outputs"):
                self.outputs.discard(ledger.points[task], result)
                changes[ledger.points[task]] = {"outputs": None, "dropped": True}
        if changes:
            self.journal.commit({"is": "amend", "changes": changes})

    def _rank(self, task: int, columns: str) -> Rank | None:
        return rank_of(columns, self.journal.ledger.position(task), self.best.column, self.best.highest)
