"""What a step has done that its plan no longer has: successes under other signatures, and earlier proposals.

It is a database beside the journal, and is only opened when a task lacks a result, so a long history slows no
rerun that has nothing to do. A proposal is kept under a key for all that its proposer could see, so that none is asked
for twice.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

from roost.common.values import values_in
from roost.errors import StepFailed
from roost.store.layout import StepLayout
from roost.store.ledger import Ledger
from roost.store.records import Result
from roost.store.signatures import digest_of, parsed

if TYPE_CHECKING:
    import sqlite3

_FORMAT = 2
_SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS past (
    texts BLOB, point BLOB, signature TEXT, limits TEXT, last_attempt INTEGER, result TEXT,
    PRIMARY KEY (texts, point, signature, limits)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS definitions (digest TEXT PRIMARY KEY, parts TEXT);
CREATE TABLE IF NOT EXISTS proposals (key TEXT, variant TEXT, proposal TEXT, UNIQUE (key, variant));
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_KEEP = """
INSERT INTO past VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (texts, point, signature, limits) DO UPDATE
SET last_attempt = max(last_attempt, excluded.last_attempt), result = coalesce(excluded.result, result)
"""
# With max(), SQLite takes the other columns from the row that has it.
_PAST = """
SELECT point, signature, max(last_attempt), result FROM past WHERE texts = ?
GROUP BY point, CASE WHEN instr(signature, ?) = 1 THEN signature || ' ' || limits ELSE result IS NULL END
"""
_PATIENCE = 600.0  # seconds to wait for another process's transaction
_TAG = re.compile(r"=.([^\0]*)", re.DOTALL)
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def untyped(point: str) -> str:
    """The same for all points that a shell can't tell apart."""
    return "=".join(_TAG.split(point))


class Past(NamedTuple):
    """A point has run under a signature."""

    point: str
    signature: str
    last_attempt: int  # whether or not it succeeded
    result: Result | None  # the last success


class Proposal(NamedTuple):
    """What a proposer answered."""

    names: list[str]
    points: list[str]  # those that were new
    excluded: list[str]  # by only_if
    is_last: bool  # it proposed nothing that only_if keeps, so it makes no round
    loaded: dict[str, str]  # a digest of each file that the proposer had read, by path


class Archive:
    """Use it in a `with` block. Only the holder of the step's lock changes it."""

    def __init__(self, layout: StepLayout, is_ignored: bool = False) -> None:
        self._path = layout.archive
        self._database: sqlite3.Connection | None = None
        self.exists = not is_ignored and self._path.exists()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._database:
            import sqlite3

            self._database.close()
            if isinstance(error, sqlite3.Error):
                mend = "If it is damaged, `roost clean` deletes it, and with it only the superseded results."
                raise StepFailed(f"{self._path} can't be used: {error}. {mend}") from None

    def past_of(self, point: str, signature: str) -> list[Past]:
        """Of all points with the same texts: all that has the signature's digests, and the latest of the rest."""
        if not self.exists:
            return []
        digests = signature.partition("|")[0].rstrip(":")
        return [
            Past(_text(found), signature, attempt, result and Result._make(json.loads(result)))
            for found, signature, attempt, result in self._open().execute(_PAST, [_bytes(untyped(point)), digests])
        ]

    def definition(self, digest: str) -> dict[str, str]:
        found = self._texts("SELECT parts FROM definitions WHERE digest = ?", digest)
        return json.loads(found[0]) if found else {}

    def proposals(self, key: str) -> list[Proposal]:
        """The latest first."""
        found = self._texts("SELECT proposal FROM proposals WHERE key = ? ORDER BY rowid DESC", key)
        return [Proposal._make(json.loads(text)) for text in found]

    def keep(self, past: Iterable[Past], definitions: Mapping[str, Mapping[str, str]]) -> None:
        rows = (
            (_bytes(untyped(point)), _bytes(point), signature, _limits(result), attempt, result and _encode(result))
            for point, signature, attempt, result in past
        )
        with self._transaction() as database:
            database.executemany(_KEEP, rows)
            parts = [(digest, _encode(each)) for digest, each in definitions.items()]
            database.executemany("INSERT OR IGNORE INTO definitions VALUES (?, ?)", parts)

    def keep_proposals(self, by_key: Mapping[str, Proposal]) -> None:
        rows = [(key, _encode([each.excluded, each.loaded]), _encode(each)) for key, each in by_key.items()]
        if rows:
            with self._transaction() as database:
                database.executemany("INSERT OR REPLACE INTO proposals VALUES (?, ?, ?)", rows)

    def forget_all(self) -> None:
        self._path.unlink(missing_ok=True)
        self._path.with_name(f"{self._path.name}-journal").unlink(missing_ok=True)
        if self._database:
            self._database.close()
        self._database, self.exists = None, False

    def _texts(self, query: str, key: str) -> list[str]:
        return [text for (text,) in self._open().execute(query, [key])] if self.exists else []

    @contextmanager
    def _transaction(self) -> "Iterator[sqlite3.Connection]":
        if not self.exists:
            self._path.touch(0o600)
            self.exists = True
        with self._open() as database:
            yield database

    def _open(self) -> "sqlite3.Connection":
        if self._database is None:
            import sqlite3

            self._database = sqlite3.connect(self._path, _PATIENCE)
            version = self._database.execute("PRAGMA user_version").fetchone()[0]
            if version > _FORMAT:
                raise StepFailed(f"{self._path} was written by a newer roost. Upgrade roost to read it.")
            if not version:
                self._database.executescript(_SCHEMA)
            self._database.execute("BEGIN")  # or each query would lock the file anew
        return self._database


def _limits(result: Result | None) -> str:
    """A recovered result is one of several that a signature can have."""
    if result is None:
        return ""
    return result.get("limits") or ""


def _bytes(point: str) -> bytes:
    return point.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def next_key(key: str, rows: Iterable[tuple[str, Result | None]]) -> str:
    """The key of the proposal that follows a round, whose points and results these are."""
    seen = [(point, result.columns if result and not result.error else None) for point, result in rows]
    return digest_of(key, seen)


def first_key(proposer: Iterable[str], definition: str) -> str:
    return ":".join([*proposer, definition])


def recorded_proposals(ledger: Ledger) -> dict[str, Proposal]:
    """By key, in order. The ledger only ever has rounds that were proposed from the results that it has."""
    proposer = ledger.notes.get("rounds")
    if not (proposer and ledger.points):
        return {}
    key = first_key(proposer, parsed(ledger.signatures[0]).definition)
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
