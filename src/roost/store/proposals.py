"""Proposals, each under a key for all that its proposer could see, so that none is asked for twice."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from itertools import pairwise

from roost.common.values import values_in
from roost.store.archive import Proposal
from roost.store.ledger import Ledger, Result
from roost.store.signatures import parsed


def next_key(key: str, rows: Iterable[tuple[str, Result | None]]) -> str:
    """The key of the proposal that follows a round, whose points and results these are."""
    seen = [(point, result.columns if result and not result.error else None) for point, result in rows]
    return hashlib.sha256(json.dumps([key, seen]).encode()).hexdigest()[:24]


def first_key(proposer: Iterable[str], definition: str) -> str:
    return ":".join([*proposer, definition])


def recorded_proposals(ledger: Ledger) -> dict[str, Proposal]:
    """By key, in order. The ledger only ever has rounds that were proposed from the results that it has."""
    if not (ledger.notes.get("rounds") and ledger.points):
        return {}
    key = first_key(ledger.notes["rounds"], parsed(ledger.signatures[0]).definition)
    loaded, proposals = ledger.notes.get("loaded", {}), {}
    for number, (start, end) in enumerate(pairwise([*ledger.round_starts, len(ledger.points)])):
        points = ledger.points[start:end]
        present = {name for point in points for name in values_in(point)}
        names = [name for name in ledger.names if name in present]
        proposals[key] = Proposal(names, points, ledger.excluded.get(number, []), False, loaded)
        key = next_key(key, zip(points, map(ledger.result, range(start, end)), strict=True))
    if ledger.notes.get("converged") == ledger.plan_mark():
        proposals[key] = Proposal([], [], ledger.excluded.get(len(ledger.round_starts), []), True, loaded)
    return proposals
