import sqlite3
from contextlib import closing

from roost.store.catalog import Catalog, Replica

SCANNED = [
    Replica("/d/monday", "a", "/d/monday", 2, "x", None),
    Replica("/d/monday", "b", "/e/monday", 2, "x", None),
    Replica("/d/monday", "c", "/d/tuesday", 2, "x", None),
    Replica("/d/monday", "d", "/e/tuesday", 2, "x", None),
    Replica("named in a table", "a", "/d/one", 2, "y", None),
    Replica("named in a table", "b", "/d/uno", 2, "y", None),
]


def test_twins_that_a_scan_of_format_1_joined_are_separated(tmp_path):
    path = tmp_path / "catalog.sqlite"
    with Catalog(path) as catalog:
        catalog.add("set", SCANNED)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 1")
    stored = path.read_bytes()
    expected = {"/d/monday": ["a", "b"], "/d/tuesday": ["c", "d"], "named in a table": ["a", "b"]}
    with Catalog(path) as catalog:
        assert {file.name: list(file.replicas) for file in catalog.files("set")} == expected
        assert path.read_bytes() == stored
        catalog.add("other", SCANNED)
        assert {file.name: list(file.replicas) for file in catalog.files("set")} == expected
        assert len(catalog.files("other")) == 2, "the upgrade happens once"


def test_files_are_in_the_order_of_their_numbers(tmp_path):
    names = ["/run1", "/run2", "/run10"]
    with Catalog(tmp_path / "catalog.sqlite") as catalog:
        catalog.add("set", [Replica(name, "a", name, None, None, None) for name in names])
        assert [file.name for file in catalog.files("set")] == names
