import glob
import hashlib
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.catalog.rows import add_rows
from roost.catalog.scans import add_scan, rescanned
from roost.errors import RoostError
from roost.runner.programs import scan as script
from roost.store.catalog import Catalog


def listings(hosts):
    return {
        host: [{"path": path, "size": len(text), "digest": text} for path, text in files.items()]
        for host, files in hosts.items()
    }


@pytest.fixture
def catalog(tmp_path):
    with Catalog(tmp_path / "catalog.sqlite") as catalog:
        yield catalog


@pytest.fixture
def scan(catalog):
    def scan(pattern="/**", **hosts):
        add_scan(catalog, "set", listings(hosts), pattern)
        return {file.name: file.replicas for file in catalog.files("set")}

    return scan


def test_only_equal_contents_and_file_names_make_replicas(scan):
    assert scan(a={"/1": "x", "/2": "y", "/3": "z"}, b={"/1": "x", "/2": "other", "/moved/3": "z", "/twin": "x"}) == {
        "/1": {"a": "/1", "b": "/1"},
        "/2": {"b": "/2"},
        "/2@y": {"a": "/2"},
        "/3": {"a": "/3", "b": "/moved/3"},
        "/twin": {"b": "/twin"},
    }


def test_equal_files_on_one_host_stay_apart_and_pair_by_name(scan):
    assert scan(a={"/a/1": "x", "/a/2": "x", "/a/3": "x"}) == {f"/a/{n}": {"a": f"/a/{n}"} for n in "123"}
    assert scan(b={"/a/3": "x", "/b/2": "x"}) == {
        "/a/1": {"a": "/a/1"},
        "/a/2": {"a": "/a/2", "b": "/b/2"},
        "/a/3": {"a": "/a/3", "b": "/a/3"},
    }


def test_a_rescan_speaks_only_for_its_hosts_and_glob(scan, catalog):
    scan(a={"/d/1.root": "p", "/d/2.root": "q", "/d/3.root": "r", "/d/4.txt": "s"}, b={"/d/1.root": "p"})
    assert scan("/d/*.root", a={"/d/1.root": "new", "/d/3.root": "changed"}) == {
        "/d/1.root": {"b": "/d/1.root"},
        "/d/1.root@new": {"a": "/d/1.root"},
        "/d/3.root": {"a": "/d/3.root"},
        "/d/4.txt": {"a": "/d/4.txt"},
    }
    assert [file.digest for file in catalog.files("set")] == ["p", "new", "changed", "s"]
    assert list(scan("/d/*.root", a={}, b={})) == ["/d/4.txt"]
    with pytest.raises(RoostError, match=r"No file matches /d/\*.root on a"):
        scan("/d/*.root", a={})


def test_scanning_a_tables_files_keeps_their_names_and_urls(scan, catalog):
    add_rows(catalog, "set", [{"host": host, "path": "/1", "name": "one", "url": "s3://b/1"} for host in "abc"])
    assert scan(a={"/1": "x"}, b={"/1": "y"}) == {"one": {"a": "/1", "c": "/1"}, "/1": {"b": "/1"}}
    assert [(file.digest, file.url) for file in catalog.files("set")] == [("y", None), ("x", "s3://b/1")]


DISK = st.dictionaries(st.sampled_from(["/a/1", "/a/2", "/b/1", "/b/2"]), st.sampled_from("xyz"))


@settings(database=None)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), DISK), max_size=4))
def test_any_series_of_scans_describes_the_disks(series):
    replicas, disks = set(), {}
    for hosts in series:
        disks |= hosts
        replicas = rescanned(replicas, listings(hosts), None)
        truth = [(host, path, text) for host, files in disks.items() for path, text in files.items()]
        assert sorted((r.host, r.path, r.digest) for r in replicas) == sorted(truth)
        assert len({(r.name, r.host) for r in replicas}) == len(replicas)
        assert len({(r.name, r.digest) for r in replicas}) == len({r.name for r in replicas})
        assert rescanned(replicas, listings(disks), None) == replicas


@pytest.mark.parametrize("pattern", ["*", "**", "**/*.x", "*/*", "d/**", "**/e/?.x", ".*", "[ab].x", ".h/*"])
def test_what_can_vanish_is_what_the_glob_finds(tmp_path, scan, pattern):
    root = tmp_path / "[data]"
    paths = [root / name for name in ("a.x", "c.y", ".b.x", "d/a.x", "d/e/f.x", ".h/a.x")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    pattern = f"{glob.escape(str(root))}/{pattern}"
    before = scan(a=dict.fromkeys(map(str, paths), "x"))
    assert before.keys() - scan(pattern, a={}).keys() == {file["path"] for file in script.scan(pattern)}


def test_the_script_stands_alone(tmp_path):
    (tmp_path / "d/folder.dat").mkdir(parents=True)
    (tmp_path / "d/é\n.dat").write_bytes(b"data")
    (tmp_path / "d/dangling.dat").symlink_to("absent")
    output = subprocess.check_output([sys.executable, "-IS", script.__file__, "**/*.dat"], cwd=tmp_path)
    assert list(map(json.loads, output.splitlines())) == [
        {"path": str(tmp_path / "d/é\n.dat"), "size": 4, "digest": hashlib.sha256(b"data").hexdigest()}
    ]
