"""The catalogue of datasets, in its SQLite file: which files there are, and which hosts hold them."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, Self

from roost.common.ordering import natural_key
from roost.errors import RoostError, suggestion
from roost.store.catalog_upgrade import upgraded

FORMAT = 2
_APPLICATION = int.from_bytes(b"rost")
_LOCK_WAIT = 60.0
_SCHEMA = (
    "CREATE TABLE datasets (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    """CREATE TABLE replicas (
        dataset INTEGER NOT NULL, name TEXT NOT NULL, host TEXT NOT NULL, path TEXT NOT NULL,
        size INTEGER, digest TEXT, url TEXT,
        PRIMARY KEY (dataset, name, host), UNIQUE (dataset, host, path)
    ) WITHOUT ROWID""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)
_REPLICAS = "SELECT name, host, path, size, digest, url FROM replicas WHERE dataset = ? ORDER BY name, host"
_SIZES = "SELECT name, max(size) AS size FROM replicas WHERE dataset = :id GROUP BY name"
_TOTAL = "CASE WHEN count(size) = count(*) THEN coalesce(sum(size), 0) END"


class Replica(NamedTuple):
    """One host's copy of a file, and one row of the database. Copies of one file share a name."""

    name: str
    host: str
    path: str
    size: int | None
    digest: str | None  # known only from a scan
    url: str | None


class DataFile(NamedTuple):
    name: str
    size: int | None
    digest: str | None
    url: str | None
    replicas: dict[str, str]  # host to path


class Dataset(NamedTuple):
    name: str
    files: int
    bytes: int | None  # each file counted once; None if any size is unknown
    hosts: int


class Holding(NamedTuple):
    """One host's share of a dataset."""

    host: str
    files: int
    bytes: int | None  # None if any size is unknown


def default_path() -> Path:
    if named := os.environ.get("ROOST_CATALOG"):
        return Path(named).expanduser().absolute()
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    return (data if data.is_absolute() else Path.home() / ".local/share") / "roost/catalog.sqlite"


class Catalog:
    """Each call is one transaction. The file is made by the first addition, never by reading."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        self._db: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def add(self, name: str, replicas: Iterable[Replica]) -> int:
        """Returns the change in the file count.

        A replica replaces any earlier one for the same host and path, or for the same host and name.
        """
        replicas = sorted(replicas, key=itemgetter(0))  # SQLite inserts far faster in order
        with self._transaction(write=True, create=True) as db:
            dataset = _ensure(db, name)
            before = _count(db, dataset)
            _insert(db, dataset, replicas)
            clash = db.execute(
                "SELECT name, min(size), max(size) FROM replicas WHERE dataset = ?"
                " GROUP BY name HAVING min(size) != max(size)",
                (dataset,),
            ).fetchone()
            if clash:
                raise RoostError(
                    f"The replicas of {clash[0]!r} would differ in size: {clash[1]} and {clash[2]} bytes. "
                    "If they are different files, give them different names in a `name` column."
                )
            return _count(db, dataset) - before

    def revise(self, name: str, revised: Callable[[set[Replica]], set[Replica]]) -> int:
        """Replace a dataset's replicas by a function of them. Returns the change in the file count."""
        with self._transaction(write=True, create=True) as db:
            dataset = _ensure(db, name)
            before = _count(db, dataset)
            old = set(map(Replica._make, db.execute(_REPLICAS, (dataset,))))
            new = revised(old)
            db.executemany(
                "DELETE FROM replicas WHERE dataset = ? AND name = ? AND host = ?",
                ((dataset, gone.name, gone.host) for gone in old - new),
            )
            _insert(db, dataset, sorted(new - old))
            return _count(db, dataset) - before

    def remove(self, name: str) -> None:
        """Forget a dataset. Its files are left alone."""
        with self._transaction(write=True) as db:
            dataset = self._find(db, name)
            db.execute("DELETE FROM replicas WHERE dataset = ?", (dataset,))
            db.execute("DELETE FROM datasets WHERE id = ?", (dataset,))

    def datasets(self) -> list[Dataset]:
        query = f"""SELECT count(*), {_TOTAL}, (SELECT count(DISTINCT host) FROM replicas WHERE dataset = :id)
                    FROM ({_SIZES})"""
        with self._transaction() as db:
            return [
                Dataset(name, *db.execute(query, {"id": dataset}).fetchone())
                for dataset, name in db.execute("SELECT id, name FROM datasets ORDER BY name").fetchall()
            ]

    def counts(self, name: str) -> tuple[int, int]:
        """How many files a dataset has, and on how many hosts."""
        with self._transaction() as db:
            dataset = self._find(db, name)
            (hosts,) = db.execute("SELECT count(DISTINCT host) FROM replicas WHERE dataset = ?", (dataset,)).fetchone()
            return _count(db, dataset), hosts

    def hosts(self, name: str) -> list[Holding]:
        # The plus keeps SQLite off the index by host, through which each size would cost a search.
        query = f"SELECT host, count(*), {_TOTAL} FROM replicas WHERE dataset = ? GROUP BY +host ORDER BY +host"
        with self._transaction() as db:
            return list(map(Holding._make, db.execute(query, (self._find(db, name),))))

    def files(self, name: str) -> list[DataFile]:
        """In order of name."""
        files: list[DataFile] = []
        hosts: dict[str, str] = {}  # one string per host, not per row
        last = None
        with self._transaction() as db:
            for file, host, path, size, digest, url in db.execute(_REPLICAS, (self._find(db, name),)):
                if last is None or last.name != file:
                    last = DataFile(file, size, digest, url, {})
                    files.append(last)
                elif (size, digest, url) != last[1:4]:  # what any replica knows goes for all
                    size = last.size if size is None else size
                    last = files[-1] = DataFile(file, size, last.digest or digest, last.url or url, last.replicas)
                last.replicas[hosts.setdefault(host, host)] = last.name if path == file else path
        return sorted(files, key=lambda file: natural_key(file.name))

    def _find(self, db: sqlite3.Connection, name: str) -> int:
        known: dict[str, int] = dict(db.execute("SELECT name, id FROM datasets"))
        if name not in known:
            mend = suggestion(name, known) if known else "Make it with `roost data add` or `roost data scan`."
            raise RoostError(f"There is no dataset {name!r} in {self.path}. {mend}")
        return known[name]

    @contextmanager
    def _transaction(self, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            if create:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            if self._db is None and (create or self.path.exists()):
                # The default rollback journal, since home folders are often on NFS, where WAL is unsafe.
                uri = f"{self.path.as_uri()}?mode={'rwc' if create else 'rw'}"
                self._db = sqlite3.connect(uri, uri=True, timeout=_LOCK_WAIT, isolation_level=None)
                self._db.execute("PRAGMA cache_size = -131072")
            if self._db is not None:
                with self._db:  # commits or rolls back
                    self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    if self._is_catalog(self._db):
                        (version,) = self._db.execute("PRAGMA user_version").fetchone()
                        yield self._db if version == FORMAT else upgraded(self._db, write)
                        return
                    if create:
                        yield _initialised(self._db)
                        return
            blank = _initialised(sqlite3.connect(":memory:"))
            try:
                yield blank
            finally:
                blank.close()
        except (sqlite3.Error, OSError) as error:
            raise RoostError(f"Can't use the catalogue {self.path}: {error}.") from error
        except UnicodeEncodeError as error:
            raise RoostError(f"The catalogue can't hold {error.object!r}, which isn't UTF-8. Rename it.") from error

    def _is_catalog(self, db: sqlite3.Connection) -> bool:
        """False for an empty file. Refuses one that this version must not touch."""
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION:
            if db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise RoostError(f"{self.path} is a database, but not a roost catalogue. Name another file.")
            return False
        if version > FORMAT:
            raise RoostError(
                f"{self.path} was written by a newer roost (format {version}; this one reads {FORMAT}). Upgrade roost."
            )
        return True


def _initialised(db: sqlite3.Connection) -> sqlite3.Connection:
    for statement in _SCHEMA:
        db.execute(statement)
    return db


def _ensure(db: sqlite3.Connection, name: str) -> int:
    if not name.strip():
        raise RoostError("A dataset needs a name.")
    db.execute("INSERT OR IGNORE INTO datasets (name) VALUES (?)", (name,))
    return int(db.execute("SELECT id FROM datasets WHERE name = ?", (name,)).fetchone()[0])


def _count(db: sqlite3.Connection, dataset: int) -> int:
    return int(db.execute("SELECT count(DISTINCT name) FROM replicas WHERE dataset = ?", (dataset,)).fetchone()[0])


def _insert(db: sqlite3.Connection, dataset: int, replicas: Iterable[Replica]) -> None:
    db.executemany(f"INSERT OR REPLACE INTO replicas VALUES ({dataset:d}, ?, ?, ?, ?, ?, ?)", replicas)
