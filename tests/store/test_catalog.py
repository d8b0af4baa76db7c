import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from roost.catalog.rows import add_rows
from roost.errors import RoostError
from roost.store.catalog import Catalog, DataFile, Dataset, Holding, default_path

ROWS = [
    {"host": "ep2", "path": "/disk/b", "name": "b", "url": "root://store//b"},
    {"host": "ep1", "path": "/data/b", "name": "b", "size": "20"},
    {"host": "ep1", "path": "/data/a", "size": 10},
]


@pytest.fixture
def catalog(tmp_path):
    with Catalog(tmp_path / "odd ?#% folder" / "catalog.sqlite") as catalog:
        yield catalog


def test_rows_with_one_name_are_replicas(catalog):
    assert add_rows(catalog, "muons", ROWS) == 2
    assert add_rows(catalog, "muons", ROWS) == 0
    assert catalog.files("muons") == [
        DataFile("/data/a", 10, None, None, {"ep1": "/data/a"}),
        DataFile("b", 20, None, "root://store//b", {"ep1": "/data/b", "ep2": "/disk/b"}),
    ]
    assert catalog.datasets() == [Dataset("muons", 2, 30, 2)]
    assert catalog.hosts("muons") == [Holding("ep1", 2, 30), Holding("ep2", 1, None)]
    assert [path.name for path in catalog.path.parent.iterdir()] == ["catalog.sqlite"]


def test_a_moved_or_renamed_file_is_not_counted_twice(catalog):
    add_rows(catalog, "muons", ROWS)
    changes = [{"host": "ep1", "path": "/data/a", "name": "a"}, {"host": "ep1", "path": "/moved/b", "name": "b"}]
    assert add_rows(catalog, "muons", changes) == 0
    assert [(file.name, file.replicas["ep1"]) for file in catalog.files("muons")] == [
        ("a", "/data/a"),
        ("b", "/moved/b"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"host": "", "path": "/x"}, "Row 2: the host is empty"),
        ({"host": "ep1", "path": "x"}, "isn't an absolute path"),
        ({"host": "ep1", "path": "/x", "size": "1,024"}, "'1,024' isn't a number of bytes"),
        ({"host": "ep1", "path": "/x", "size": -1}, "isn't a number of bytes"),
        ({"host": "ep3", "path": "/data/a", "size": 11}, "differ in size: 10 and 11"),
        ({"host": "ep1", "path": "/\udcff"}, "isn't UTF-8"),
    ],
)
def test_a_bad_row_adds_nothing(catalog, row, message):
    add_rows(catalog, "muons", ROWS)
    before = catalog.files("muons")
    with pytest.raises(RoostError, match=message):
        add_rows(catalog, "muons", [{"host": "ep1", "path": "/fine"}, row])
    assert catalog.files("muons") == before


def test_removing_and_misspelling(catalog):
    add_rows(catalog, "muons", ROWS)
    add_rows(catalog, "jets", ROWS[:1])
    with pytest.raises(RoostError, match="Did you mean 'muons'"):
        catalog.files("muon")
    catalog.remove("jets")
    add_rows(catalog, "taus", [])
    assert catalog.datasets() == [Dataset("muons", 2, 30, 2), Dataset("taus", 0, 0, 0)]


def test_reading_creates_nothing(catalog):
    assert catalog.datasets() == []
    for read in catalog.files, catalog.hosts, catalog.remove:
        with pytest.raises(RoostError, match=r"no dataset 'muons'.*roost data add"):
            read("muons")
    assert not catalog.path.parent.exists()


@pytest.mark.parametrize(
    ("change", "message"), [("user_version = 3", "newer roost"), ("application_id = 0", "not a roost catalogue")]
)
def test_other_databases_are_refused(catalog, change, message):
    add_rows(catalog, "muons", ROWS)
    with closing(sqlite3.connect(catalog.path)) as db:
        db.execute(f"PRAGMA {change}")
    with pytest.raises(RoostError, match=message):
        add_rows(catalog, "jets", ROWS)


def test_a_file_that_is_no_database(tmp_path):
    (tmp_path / "files.csv").write_text("host,path\n" * 100)
    with Catalog(tmp_path / "files.csv") as catalog, pytest.raises(RoostError, match="not a database"):
        add_rows(catalog, "muons", ROWS)


def test_writers_take_turns(catalog):
    def add(host):
        with Catalog(catalog.path) as own:
            return add_rows(own, "muons", [{"host": host, "path": f"/{number}"} for number in range(200)])

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(add, "abcd")) == 200
    assert catalog.counts("muons") == (200, 4)


def test_the_default_path(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    for name, value, expected in [
        ("ROOST_CATALOG", "", None),
        ("XDG_DATA_HOME", "", "/home/ann/.local/share/roost/catalog.sqlite"),
        ("XDG_DATA_HOME", "/xdg", "/xdg/roost/catalog.sqlite"),
        ("ROOST_CATALOG", "/site.db", "/site.db"),
    ]:
        monkeypatch.setenv(name, value)
        assert expected is None or str(default_path()) == expected
