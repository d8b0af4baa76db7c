"""Ranking tasks for `best`."""

from __future__ import annotations

from bisect import insort
from typing import Union

from roost.common.values import python_of, values_in

Rank = tuple[Union[int, float], int]  # lower is better: the score, then the place in the sweep


def rank_of(columns: str, task: int, column: str, highest: bool) -> Rank | None:
    """None for a task that can't win: its score is missing, NaN or no number."""
    value = values_in(columns).get(column, "s")
    if value[0] not in "if":
        return None
    score = python_of(value)
    return (-score if highest else score, task) if score == score else None


class TopK:
    """The best `keep` ranks so far."""

    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.leaders: list[Rank] = []

    def bar(self) -> Rank | None:
        """The rank to beat, once there are enough leaders."""
        return self.leaders[-1] if len(self.leaders) == self.keep else None

    def enter(self, rank: Rank | None) -> bool:
        """Whether it is among the leaders."""
        bar = self.bar()
        if rank is None or (bar is not None and rank > bar):
            return False
        if rank not in self.leaders:
            insort(self.leaders, rank)
            del self.leaders[self.keep :]
        return True
