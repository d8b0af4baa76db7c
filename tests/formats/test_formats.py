"""What users stored with each format version still opens. The numbered folders never change."""

import json
from pathlib import Path


def test_results_and_catalogue_of_format_1(here):
    here.copy_in(Path(__file__).parent / "1")
    (here.folder / "results").rename(here.results)
    assert here.rows("a") == [{"i": 1, "x": 1.5}, {"i": 3, "x": 3.5}]
    assert "note 3" in here.roost("logs", "exp.toml", "a", "i=3").stdout
    assert here.status("a")["failed"] == 1
    assert "1 would run (failed last time)" in here.roost("check", "exp.toml").stdout
    here.go()
    assert here.status("a")["reused"] == 2 and (here.results / "a/i=1/out").read_text() == "hello\n"

    [dataset] = json.loads(here.roost("data", "ls", "--json", "--catalog", "catalog.db").stdout)
    assert (dataset["name"], dataset["files"], dataset["bytes"], dataset["hosts"]) == ("muons", 2, 30, 2)


def test_a_compacted_journal_of_format_1(here):
    here.copy_in(Path(__file__).parent / "1")
    (here.folder / "results").rename(here.results)
    (here.folder / "compacted-journal").replace(here.results / ".roost/steps/a/journal")
    assert here.rows("a") == [{"i": 1, "x": 1.5}, {"i": 3, "x": 3.5}]
    assert "note 3" in here.roost("logs", "exp.toml", "a", "i=3").stdout
    here.go()
    assert here.status("a")["reused"] == 2
