"""What users stored with each format version still opens. The numbered folders never change."""

import json
import platform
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


@pytest.fixture
def pipeline(here):
    """Its last run was interrupted in `train`, which has a checkpoint and still wants the intermediate of `draw`."""
    open_sample(here, "2-pipeline")
    here.env.update(SITE="north", TOKEN="another-token")
    return here


def test_a_pipeline_of_format_2_opens_whole(pipeline):
    assert pipeline.rows("map") == [
        {"sample": "a", "lane": 1, "dose": 0.5, "depth": 2},
        {"sample": "a", "lane": 2, "dose": None, "depth": 4},
        {"sample": "b", "lane": 1, "dose": 2, "depth": 2},
    ]
    assert [(row["weight"], row["score"]) for row in pipeline.rows("compare")] == [(145.5, 4), (147.0, 2)]
    assert "note 2" in pipeline.roost("logs", "exp.toml", "map", "lane=2").stdout
    states = {step["name"]: step["state"] for step in pipeline.status()["steps"]}
    assert states.pop("train") == "interrupted" and set(states.values()) == {"done"}

    history = json.loads(pipeline.roost("history", "exp.toml", "map", "lane=2", "--json").stdout)
    assert [entry["reason"] for entry in history if entry["what"] == "to run"] == ["new", "vars changed"]
    pipeline.roost("report", "exp.toml")
    assert "genome/g" in (pipeline.results / "report.html").read_text(), "it shows the provenance"

    [dataset] = json.loads(pipeline.roost("data", "ls", "--json", "--catalog", "catalog.db").stdout)
    assert (dataset["name"], dataset["files"], dataset["bytes"], dataset["hosts"]) == ("muons", 2, 10, 1)


def provenance_in(path):
    """Less what describes the file itself, which is written again since git keeps no dates."""
    return {key: value for key, value in json.loads(path.read_text()).items() if key not in ("written", "roost")}


def test_an_interrupted_run_of_format_2_goes_on_from_its_checkpoint_and_intermediate(pipeline):
    [drawn] = [path.read_text() for path in (pipeline.results / ".roost/intermediates").iterdir()]
    provenance = {path: provenance_in(path) for path in pipeline.results.glob("*/provenance.json")}
    before = pipeline.tree()
    del before["train/results.partial.csv"]
    assert ran(pipeline) == {"train": 1}
    assert (pipeline.results / "train/model").read_text() == f"halfway\n{drawn}"
    assert before.items() <= pipeline.tree().items()
    assert {path: provenance_in(path) for path in provenance} == provenance
    assert ran(pipeline) == {}


def test_a_pipelines_archives_of_format_2(pipeline):
    steps = ["map", "combine", "weigh", "compare", "count"]
    assert ran(pipeline, "--set", "scale=3", *(f"--only={step}" for step in steps)).keys().isdisjoint(steps)
    assert pipeline.column("map", "depth") == ["3", "6", "3"]
    assert (pipeline.results / "combine/sample=b/all").read_text() == "genome\nTTGA\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the lock is for x86_64")
def test_a_lock_of_format_1(pipeline):
    (pipeline.folder / "software-results").rename(pipeline.folder / "software.results")
    assert pipeline.rows("locked", file="software.toml") == [{"bits": 63}]
    experiment = roost.load(pipeline.folder / "software.toml")
    assert [each.to_run for each in experiment.check()] == [0]
    (pipeline.folder / "software.lock").unlink()
    assert [each.to_run for each in experiment.check()] == [1]
