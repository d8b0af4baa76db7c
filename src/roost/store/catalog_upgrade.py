"""From format 1 of the catalogue, whose scans took files with equal contents for replicas whatever their names."""

import posixpath
import re
import sqlite3
from collections import defaultdict

_SUSPECTS = """
    SELECT dataset, name, host, path FROM replicas WHERE digest IS NOT NULL AND (dataset, name) IN
    (SELECT dataset, name FROM replicas GROUP BY dataset, name HAVING min(path) != max(path)) ORDER BY path"""


def upgraded(db: sqlite3.Connection, write: bool) -> sqlite3.Connection:
    """The catalogue in format 2, within a transaction. A reader, who may be unable to write, gets a private copy."""
    twins = _twins(db)
    if twins and not write:
        copy = sqlite3.connect(":memory:", isolation_level=None)
        db.backup(copy)
        db = copy
    for (dataset, old_name, _), copies in twins.items():
        name = copies[0][1]
        while db.execute("SELECT 1 FROM replicas WHERE dataset = ? AND name = ?", (dataset, name)).fetchone():
            name += "@twin"
        db.executemany(
            "UPDATE replicas SET name = ? WHERE dataset = ? AND name = ? AND host = ?",
            [(name, dataset, old_name, host) for host, _ in copies],
        )
    if write:
        db.execute("PRAGMA user_version = 2")
    return db


def _twins(db: sqlite3.Connection) -> dict[tuple[int, str, str], list[tuple[str, str]]]:
    """The hosts and paths of copies that are files of their own, by dataset, present name and file name."""
    files: dict[tuple[int, str], list[tuple[str, str]]] = defaultdict(list)
    for dataset, name, host, path in db.execute(_SUSPECTS):
        files[dataset, name].append((host, path))
    twins = defaultdict(list)
    for (dataset, name), copies in files.items():
        first_path = re.sub(r"(@[0-9a-f]{8})+$", "", name)
        if first_path in (path for _, path in copies):  # or else a table gave the name, and meant it
            for host, path in copies:
                if posixpath.basename(path) != posixpath.basename(first_path):
                    twins[dataset, name, posixpath.basename(path)].append((host, path))
    return twins
