import pytest

LISTING = """
[steps.a]
inputs = {}
run = '@TALLY@; found=$(find . -type f | LC_ALL=C sort); echo "$found" > listing'
outputs = ["listing"]
"""
FILES = {"data/a.txt", "data/a.bak", "data/raw/b.txt", "data/raw/b.bak", "data/.kept/c"}


def given(lab, results="exp.results"):
    return {line.removeprefix("./") for line in (lab.folder / results / "a/listing").read_text().split()}


@pytest.mark.parametrize(
    ("inputs", "left_out"),
    [
        (["data"], set()),
        (["!*.bak", "data"], {"data/a.bak", "data/raw/b.bak"}),
        (["data", "!data/*.bak"], {"data/a.bak"}),
        (["data", "!**/raw/"], {"data/raw/b.txt", "data/raw/b.bak"}),
        (["data/**/*.*", "!data/raw"], {"data/raw/b.txt", "data/raw/b.bak", "data/.kept/c"}),
        (["data", "data/a.bak", "!*.bak"], {"data/raw/b.bak"}),
        (["../lab/data", "!../lab/data/raw", "!data/a.bak"], {"data/raw/b.txt", "data/raw/b.bak", "data/a.bak"}),
    ],
)
def test_patterns_leave_files_out(here, inputs, left_out):
    for name in FILES:
        here.write(name, "")
    here.experiment(LISTING.format(inputs))
    here.go()
    assert given(here) == FILES - left_out


def test_only_the_files_decide_whether_a_task_runs_again(here):
    here.write("data/a.txt", "")
    here.experiment(LISTING.format(["data"]))
    here.go()
    here.write("data/a.bak", "")
    here.experiment(LISTING.format(["data", "!*.bak"]))
    here.go()
    assert len(here.tally()) == 1


def test_a_pattern_cant_use_a_parameter(here):
    here.write("data/1", "")
    here.experiment(LISTING.format(["data", "!data/$i"]) + "sweep.i = [1]\n")
    assert "can't use $i" in here.go(expect=2).stderr


def test_an_earlier_steps_files_can_be_left_out(here):
    here.experiment(LISTING.format(["@b", "!@b/big"]) + "[steps.b]\nrun = 'touch big small'\noutputs = ['*']\n")
    here.go()
    assert given(here) == {"b/small", "b/results.csv"}


@pytest.mark.parametrize("inputs", [["."], ["**/*.*"]])
@pytest.mark.parametrize("results", ["exp.results", "."])
def test_other_experiments_results_arrive_but_never_its_own(here, inputs, results):
    here.experiment("[steps.b]\nrun = 'true'\n", "runs/one.toml")
    here.go(file="runs/one.toml")
    here.experiment(LISTING.format(inputs))
    here.go("--dir", results)
    here.roost("report", "exp.toml", "--dir", results)
    here.go("--dir", results)
    assert given(here, results) == {"exp.toml", "runs/one.toml", "runs/one.results/b/results.csv"}
    assert len(here.tally()) == 1


def test_the_same_files_other_results_and_an_outer_experiments_stay_out(here):
    here.experiment(LISTING.format(["."]), "inner.toml")
    here.experiment(LISTING.format(["."]) + "[steps.n]\nexperiment = 'inner.toml'\n")
    here.go()
    assert given(here, "exp.results/n") == {"exp.toml", "inner.toml"}
    here.go("--dir", "second", "--only", "a")
    assert given(here, "second") == {"exp.toml", "inner.toml"}
