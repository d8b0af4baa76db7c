"""Which of a proposer's earlier answers still hold."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from roost.common.frozen_code import loaded_digest, path_for_record
from roost.common.values import objects_in, values_in
from roost.errors import RoostError
from roost.plan.inputs.freezer import entries_digest
from roost.plan.plan import Plan
from roost.store.archive import Archive, Proposal, first_key, next_key, recorded_proposals
from roost.store.ledger import Ledger
from roost.store.records import Result
from roost.store.signatures import digest_of


def rounds_key(plan: Plan) -> list[str]:
    """Digests of the points of round 0, and of the proposer. The plan must have no other rounds yet."""
    rounds = plan.step.rounds
    assert rounds
    software = [plan.software.definition["software"]] if plan.step.software else []
    return [
        digest_of(plan.points),
        digest_of(rounds.call, rounds.shell, plan.step.only_if, entries_digest(plan.proposer_files), *software),
    ]


def filter_keeps(plan: Plan, names: Sequence[str], points: Sequence[str]) -> list[bool]:
    """What only_if says of each proposed point."""
    if not (plan.step.only_if and points):
        return [True] * len(points)
    from roost.spec.points.condition import verdicts

    rows = list(map(objects_in, points))
    return verdicts(plan.spec, plan.step, names, lambda name: [row.get(name) for row in rows], len(rows))


class Recollection:
    """Finds the proposal that was made after the same rows, by the same code, and that only_if cuts the same way."""

    def __init__(self, plan: Plan, proposer: list[str]) -> None:
        self.plan = plan
        self._proposer = proposer
        self._key = first_key(proposer, plan.digest)
        self._rounds_in_key = 0
        self.used = {self._key} if plan.round_starts else set()  # keys of the ledger's rounds that are in the plan
        self._recorded: dict[str, Proposal] = {}
        self._is_kept: dict[str, bool] = {}
        self._digest = cache(lambda path: loaded_digest(str(plan.spec.folder), path, plan.proposer_code))

    def read(self, ledger: Ledger, is_upgrade: bool) -> dict[str, Proposal]:
        """Take account of the ledger's proposals, which are returned."""
        self._recorded = recorded_proposals(ledger)
        if is_upgrade:  # format 1 didn't record what was loaded, so today's code is taken as seen
            paths = [path_for_record(str(self.plan.spec.folder), path) for path in self.plan.proposer_code]
            loaded = {path: self._digest(path) for path in paths}
            self._recorded = {key: each._replace(loaded=loaded) for key, each in self._recorded.items()}
        self._filter(list(self._recorded.values()))  # all at once, which is quicker
        return self._recorded

    def accepted(self, ledger: Ledger) -> list[Proposal]:
        """For --accept: the ledger's proposals by round, as if today's code had made them."""
        if not self._recorded or (ledger.notes["rounds"] or [])[:1] != self._proposer[:1]:
            return []
        proposals = list(self._recorded.values())
        loaded = {path: self._digest(path) for path in proposals[0].loaded}
        return [each._replace(loaded=loaded) for each in proposals]

    def recall(self, archive: Archive, result_of: Callable[[int], Result | None]) -> Proposal | None:
        """The proposal for the plan's next round. No task may be pending."""
        starts, points = self.plan.round_starts, self.plan.points
        for number in range(self._rounds_in_key, len(starts)):
            end = starts[number + 1] if number + 1 < len(starts) else len(points)
            self._key = next_key(self._key, [(points[task], result_of(task)) for task in range(starts[number], end)])
        self._rounds_in_key = len(starts)
        if (recorded := self._recorded.get(self._key)) and self._holds(recorded):
            self.used.add(self._key)
            return recorded
        return next(filter(self._holds, archive.proposals(self._key)), None)

    def _holds(self, proposal: Proposal) -> bool:
        if any(self._digest(path) != digest for path, digest in proposal.loaded.items()):
            return False
        self._filter([proposal])
        wanted = {**dict.fromkeys(proposal.points, True), **dict.fromkeys(proposal.excluded, False)}
        return all(self._is_kept.get(point) is is_kept for point, is_kept in wanted.items())

    def _filter(self, proposals: list[Proposal]) -> None:
        points = [point for each in proposals for point in (*each.points, *each.excluded) if point not in self._is_kept]
        names = list({name: None for point in points for name in values_in(point)}) if self.plan.step.only_if else []
        with suppress(RoostError):  # if it fails on today's proposals too, it is reported then
            self._is_kept.update(zip(points, filter_keeps(self.plan, names, points), strict=True))
