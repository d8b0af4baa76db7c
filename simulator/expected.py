"""Which tasks each step of a schedule should have had, worked out apart from roost's own planning."""

from roost.store.records import Result
from simulator.schedule import GROUP_SIZE, SimulatedStep


class Expected:
    """It is told each step's results in turn. Tasks go by their numbers."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[int, Result]] = {}  # of each step that ran
        self._lost: dict[str, set[int]] = {}  # the tasks that it lacks through a failure that wasn't allowed

    def tasks(self, step: SimulatedStep) -> list[int]:
        """In sweep order."""
        if step.is_group:
            short = self._lost_upstream(step)
            return [number for number in range(step.tasks) if self.members(step, number) and number not in short]
        return [number for number in range(step.tasks) if all(number in self.rows[name] for name in step.for_each)]

    def members(self, step: SimulatedStep, group: int) -> list[int]:
        return [number for number in self.rows[step.for_each[0]] if number // GROUP_SIZE == group]

    def add(self, step: SimulatedStep, successes: dict[int, Result]) -> None:
        failed = set() if step.allows_failures else set(self.tasks(step)) - successes.keys()
        self.rows[step.name], self._lost[step.name] = successes, self._lost_upstream(step) | failed

    def _lost_upstream(self, step: SimulatedStep) -> set[int]:
        lost = {number for name in step.for_each for number in self._lost[name]}
        return {number // GROUP_SIZE for number in lost} if step.is_group else lost
