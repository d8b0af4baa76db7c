"""What users stored with each format version still opens. The numbered folders never change."""

import json
from pathlib import Path

import pytest

import roost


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


def open_sample(lab, name):
    lab.copy_in(Path(__file__).parent / name)
    (lab.folder / "results").rename(lab.results)


def ran(lab, *flags, **options):
    """The steps in which a task runs, with how many do."""
    lab.go(*flags, **options)
    counts = {step["name"]: step["done"] - step["reused"] for step in lab.status()["steps"] if step.get("total")}
    return {name: count for name, count in counts.items() if count}


@pytest.mark.parametrize("sample", ["1-features", "2"])
def test_finished_tasks_stay_finished(here, sample):
    open_sample(here, sample)
    before = here.tree()
    forecasts = roost.load(here.folder / "exp.toml").check()
    assert {each.step: each.to_run for each in forecasts if each.to_run != 0 or each.note} == {}
    for _ in range(2):
        assert ran(here) == {}
        assert before.items() <= here.tree().items()
    assert not (here.folder / "asked").exists()

    here.edit("sweep.i = [1, 2]\nrun = 'mkdir", "sweep.i = [1, 2, 3]\nrun = 'mkdir")
    assert ran(here) == {}, "retired outputs come back"
    assert (here.results / "merged/f").read_text() == "1\n2\n3\n"
    assert (here.results / "copied/i=3/copy").read_text() == "3\n"


@pytest.mark.parametrize("is_first_run", [True, False])
def test_what_format_1_did_not_record_counts_from_the_upgrade_on(here, is_first_run):
    open_sample(here, "1-features")
    if not is_first_run:
        here.go()
        here.write("exp.results/copied/i=1/copy", "9\n")
        here.write("lib/stride.py", "STRIDE = 2")
        assert ran(here) == {"copied": 1, "tuned": 1}
        assert here.column("tuned", "i") == ["1", "3", "5"]
    here.edit('best = { max = "n" }', "")
    assert ran(here, "--rerun", "placed") == {"ranked": 2, "placed": 1, "follower": 1}
    here.edit("echo 5", "echo 6", "inner.toml")
    assert ran(here) == {"inner/a": 1, "follower": 1}


def test_a_typo_in_the_first_run_after_an_upgrade_loses_nothing(here):
    open_sample(here, "1-features")
    before, text = here.tree(), (here.folder / "exp.toml").read_text()
    here.write("exp.toml", text.replace("echo", "ecko"))
    here.go(expect=1)
    here.write("exp.toml", text)
    assert ran(here) == {}
    assert before.items() <= here.tree().items() and not (here.folder / "asked").exists()


def test_superseded_results_of_format_2(here):
    open_sample(here, "2")
    here.write("f.sh", 'echo "$i"\n')
    assert ran(here) == {}
    assert (here.results / "edited/i=2/out").read_text() == "2\n"
