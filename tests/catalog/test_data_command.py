import argparse
import io
import json
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from roost.cli.data import register
from roost.errors import RoostError


@pytest.fixture
def data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROOST_CATALOG", str(tmp_path / "default.sqlite"))
    parser = argparse.ArgumentParser()
    register(parser.add_subparsers())

    def run(*words, stdin=""):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(stdin.encode())))
        arguments = parser.parse_args(["data", *words])
        assert arguments.handler(arguments) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "table",
    [
        "host,path,size\nep1,/a,1500\nep2,/a,1500\nep2,/b,7\n",
        "\ufeffHOST;Path;size;owner\r\nep1;/a;1500.0;ann\r\n\r\nep2;/a;1500;ann\r\nep2;/b;7;bob\r\n",
    ],
)
def test_add_list_and_remove(data, table):
    assert data("add", "muons", "-", stdin=table) == "muons: 2 files (+2) on 2 hosts\n"
    assert data("ls") == "dataset  files  bytes  hosts\nmuons        2  1,507      2\n"
    assert data("ls", "muons").splitlines() == [
        "file  bytes  hosts",
        "/a    1,500  ep1 ep2",
        "/b        7  ep2",
        "",
        "host  files  bytes",
        "ep1       1  1,500",
        "ep2       2  1,507",
    ]
    assert json.loads(data("ls", "--json")) == [{"name": "muons", "files": 2, "bytes": 1507, "hosts": 2}]
    listing = json.loads(data("ls", "muons", "--json"))
    assert listing["hosts"][0] == {"host": "ep1", "files": 1, "bytes": 1500}
    assert listing["files"][1] == {"name": "/b", "size": 7, "digest": None, "url": None, "replicas": {"ep2": "/b"}}
    data("rm", "muons")
    assert json.loads(data("ls", "--json")) == []


def test_the_catalogue_may_be_named_before_or_after_the_verb(data, tmp_path):
    (tmp_path / "files.csv").write_text("host,path\n" + "".join(f"ep1,/{number}\n" for number in range(1200)))
    data("--catalog", "own.db", "add", "muons", "files.csv")
    assert len(json.loads(data("ls", "muons", "--json", "--catalog", "own.db"))["files"]) == 1200
    assert "no datasets" in data("ls")
    assert not (tmp_path / "default.sqlite").exists()


@pytest.mark.parametrize(
    ("words", "stdin", "message"),
    [
        ("add x absent.csv", "", "Can't read absent.csv"),
        ("add x -", "node,path\nep1,/a\n", "no column is called 'host'"),
        ("add x -", "host,path\nep1,/a\n\nep1,b\n", "standard input:4: 'b' isn't an absolute path"),
        ("scan x *.absent", "", "No file matches"),
        ("scan x *.root --pool", "", "as an absolute path"),
    ],
)
def test_mistakes_are_named(data, words, stdin, message):
    with pytest.raises(RoostError, match=message):
        data(*words.split(), stdin=stdin)
    assert json.loads(data("ls", "--json")) == []


def test_scanning_here(data, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.dat").write_text(name)
    assert "2 files (+2)" in data("scan", "muons", "*.dat")
    (tmp_path / "a.dat").unlink()
    assert "1 file (-1)" in data("scan", "muons", "./*.dat")
    (file,) = json.loads(data("ls", "muons", "--json"))["files"]
    assert file["replicas"] == {socket.gethostname(): str(tmp_path / "b.dat")}


def test_scanning_a_pool(data, tmp_path, monkeypatch):
    def on_every_host(script, arguments):
        output = subprocess.check_output([sys.executable, script, *arguments], text=True)
        return {"ep1": output, "ep2": output, "ep3": ""}

    monkeypatch.setitem(sys.modules, "roost.control.host_jobs", SimpleNamespace(on_every_host=on_every_host))
    (tmp_path / "a.dat").write_text("a")
    assert data("scan", "muons", f"{tmp_path}/*.dat", "--pool") == "muons: 1 file (+1) on 2 hosts\n"
