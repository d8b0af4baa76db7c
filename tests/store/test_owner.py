import shutil

import pytest

import roost

STEP = "[steps.a]\nrun = '@TALLY@; echo 1'\ncolumns = ['n']\n"


@pytest.mark.parametrize("verb", ["run", "check", "status", "results a", "clean --results -y", "report"])
def test_another_file_is_refused(here, verb):
    here.experiment(STEP)
    here.experiment(STEP, "other.toml")
    here.go()
    before = here.tree()
    verb, *rest = verb.split()
    refusal = here.roost(verb, "other.toml", *rest, "--dir", "exp.results", expect=2).stderr
    assert "exp.toml" in refusal and "`roost adopt other.toml --dir exp.results`" in refusal
    assert here.tree() == before


def test_a_renamed_file_adopts_its_results(here):
    here.experiment(STEP)
    here.go()
    (here.folder / "exp.toml").rename(here.folder / "new.toml")
    here.go("--dir", "exp.results", file="new.toml", expect=2)
    here.roost("adopt", "new.toml", "--dir", "exp.results")
    here.go("--dir", "exp.results", file="new.toml")
    assert len(here.tally()) == 1
    here.experiment(STEP)
    here.go(expect=2)
    assert "no results folder" in here.roost("adopt", "exp.toml", "--dir", "absent", expect=2).stderr


def test_a_file_and_its_results_may_move(here):
    here.experiment(STEP, "one/exp.toml")
    here.go(file="one/exp.toml")
    shutil.copytree(here.folder / "one", here.folder / "two")
    here.go(file="two/exp.toml")
    for ending in ("toml", "results"):
        (here.folder / f"two/exp.{ending}").rename(here.folder / f"new.{ending}")
    here.go(file="new.toml")
    (here.folder / "new.results").rename(here.folder / "two/archive")
    here.go("--dir", "two/archive", file="new.toml")
    assert len(here.tally()) == 1


def test_a_folder_without_an_owner_goes_to_its_next_run(here):
    here.experiment(STEP)
    here.experiment(STEP, "other.toml")
    here.go()
    (here.results / ".roost/owner.json").unlink()
    here.go("--dir", "exp.results", file="other.toml")
    here.go(expect=2)
    assert len(here.tally()) == 1


def test_nested_and_outermost_folders_are_not_confused(here):
    here.experiment(STEP, "inner.toml")
    here.experiment("[steps.inner]\nexperiment = 'inner.toml'\n")
    here.go()
    assert "a step's folder" in here.go("--dir", "exp.results/inner", file="inner.toml", expect=2).stderr
    here.go("--dir", "shared/inner", file="inner.toml")
    assert "another experiment's results" in here.go("--dir", "shared", expect=2).stderr
    assert (here.folder / "shared/inner/a/results.csv").exists()


def times(factor):
    return {"sweep": {"x": [1, 2]}, "run": f"echo $((x * {factor}))", "columns": ["y"]}


def test_a_dict_never_reads_another_dicts_rows(tmp_path):
    step = times(10)
    first = roost.Experiment({"steps": {"s": step}}, folder=tmp_path)
    first.run()
    step.update(times(1000))
    second = roost.Experiment({"steps": {"s": step}}, folder=tmp_path)
    second.run()
    for read in (lambda: first.results("s"), first.status, lambda: first.clean(results=True)):
        with pytest.raises(roost.RoostError, match="different dict"):
            read()
    later = roost.Experiment({"steps": {"s": times(1000)}}, folder=tmp_path)
    assert [row["y"] for row in later.results("s")] == [1000, 2000]


def test_editing_a_dict_stays_incremental(tmp_path):
    steps = {"s": times(10), "t": times(2)}
    experiment = roost.Experiment({"steps": steps}, folder=tmp_path)
    experiment.run()
    steps["s"]["sweep"]["x"].append(3)
    assert len(experiment.results("s")) == 2
    edited = roost.Experiment({"steps": steps}, folder=tmp_path)
    assert edited.run(only="s").step("s").reused == 2
    assert (len(edited.results("s")), len(edited.results("t"))) == (3, 2)


def test_a_step_that_a_dict_left_out_has_no_rows_yet(tmp_path):
    roost.Experiment({"steps": {"s": times(10), "t": times(2)}}, folder=tmp_path).run()
    other = roost.Experiment({"steps": {"s": times(7), "t": times(2)}}, folder=tmp_path)
    for _ in range(2):
        other.run(only="t")
        with pytest.raises(roost.RoostError, match="s hasn't run since"):
            other.results("s")
    other.run()
    assert [row["y"] for row in other.results("s")] == [7, 14]
