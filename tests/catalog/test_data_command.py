import io
import json
import socket
import subprocess
import sys
from types import SimpleNamespace

import pandas
import pytest

from roost.cli.parser import build_parser
from roost.cli.verbs.data import main
from roost.errors import RoostError


@pytest.fixture
def data(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROOST_CATALOG", str(tmp_path / "default.sqlite"))
    parser = build_parser()

    def run(*words, stdin=""):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(stdin.encode())))
        arguments = parser.parse_args(["data", *words])
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "table",
    [
        "host,path,size\nep1,/a,1500\nep2,/a,1500\nep2,/b,7\n",
        "\ufeffHOST;Path;size;owner\r\nep1;/a;1500.0;ann\r\n\r\nep2;/a;1500;ann\r\nep2;/b;7;bob\r\n",
        "Files on the farm\n\n,host,path,size\n0,ep1,/a,1.500E+03\n1,ep2,/a,NA\n2,ep2,/a,1500\n3,ep2,/b,7\n",
        "# host path size\nep1 /a 1.5e3\nep2 /a 1500\nep2 /b 7.000000000000000000e+00\n",
        '{"host": "ep1", "path": "/a", "size": 1500}\n{"host": "ep2", "path": "/a", "size": 1.5e3, "url": null}\n'
        '{"host": "ep2", "path": "/b", "size": 7}',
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


def test_a_tables_keys_are_flags(data, tmp_path):
    assert "2 files" in data("add", "a", "-", "--names", "host,path", "--skip", "2", stdin="ep1 /a\nnote\nep1 /my b\n")
    pandas.DataFrame({"Node": ["ep1"], "Path": ["/a"], "Size": [1.2e3]}).to_excel(tmp_path / "t.xlsx", sheet_name="F")
    data("add", "b", "t.xlsx", "--rename", "Node=host", "--sheet", "F")
    assert json.loads(data("ls", "--json"))[1] == {"name": "b", "files": 1, "bytes": 1200, "hosts": 1}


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
        ("add x -", "host,path\n#ep1,/a\n", "standard input:2: .* --comment '#'"),
        ("add x -", "ep1,/a\nep2,/b\n", "--names name1,name2"),
        ("add x -", "host,path,size\nep1,/a,1.2345E+03\n", "isn't a number of bytes"),
        ("add x - --skip two", "", '--skip: "two" is not a whole number'),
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
