import pytest

TASKS = """
[steps.a]
sweep.i = [1, 2]
run = '@TALLY@; echo $i | tee out'
columns = ["n"]
merge = { file = "out", shell = 'cat "$@" > "$out"' }
"""
NESTED = "[steps.a]\nexperiment = 'inner.toml'\n"
OTHER = "[steps.b]\nrun = 'true'\n"


@pytest.mark.parametrize(("first", "second"), [(TASKS, ""), (NESTED, ""), (TASKS, NESTED), (NESTED, TASKS)])
def test_a_step_that_goes_or_changes_kind_is_retired_and_returns(here, first, second):
    here.experiment(TASKS, "inner.toml")
    here.experiment(OTHER + first)
    here.go()
    before = here.tree()
    here.experiment(OTHER + second)
    here.go()
    here.go("--dir", "fresh")
    assert here.tree() == here.tree(here.folder / "fresh")
    here.roost("results", "exp.toml", "a" if first == TASKS else "a/a", expect=2)
    here.tally(clear=True)
    here.experiment(OTHER + first)
    assert "2 tasks, 0 would run" in here.roost("check", "exp.toml").stdout
    here.go()
    assert (here.tree(), here.tally()) == (before, [])


@pytest.mark.parametrize("step", [TASKS, NESTED])
def test_clean_frees_what_status_calls_superseded(here, step):
    here.experiment(TASKS, "inner.toml")
    here.experiment(OTHER + step)
    here.go()
    assert here.status()["superseded"] == 0
    here.experiment(OTHER)
    here.go()
    assert "Superseded results take" in here.roost("status", "exp.toml").stdout
    here.roost("clean", "exp.toml")
    assert here.status()["superseded"] == 0 and not list(here.results.rglob("out"))
    here.experiment(OTHER + step)
    here.go()
    assert here.tally() == ["1", "1", "2", "2"]


def test_the_users_own_files_outlast_every_run_and_clean(here):
    here.experiment(TASKS, "inner.toml")
    folder_step = "[steps.f]\nrun = 'mkdir d; echo 1 > d/made'\noutputs = ['d']\n"
    here.experiment(TASKS + folder_step + NESTED.replace("steps.a", "steps.n"))
    here.go("--dir", ".")
    mine = ["report.html", ".kept/x", ".retired/x", "a/best.csv", "a/i=1/notes", "n/notes", "n/a/notes", "f/d/notes"]
    for name in mine:
        here.write(name, "mine")
    assert "isn't roost's" in here.roost("report", "exp.toml", "--dir", ".", expect=2).stderr
    here.go("--dir", ".", "--rerun", "*")
    here.experiment(TASKS)
    here.go("--dir", ".")
    here.roost("clean", "exp.toml", "--dir", ".")
    here.roost("clean", "exp.toml", "--dir", ".", "--results", "-y")
    left = {str(path.relative_to(here.folder)) for path in here.folder.rglob("*") if path.is_file()}
    assert left == {*mine, "exp.toml", "inner.toml"}


def test_clean_removes_roosts_own_report_and_folder(here):
    here.experiment(TASKS)
    here.go()
    here.roost("report", "exp.toml")
    here.roost("report", "exp.toml")
    here.roost("clean", "exp.toml", "--results", "-y")
    assert not here.results.exists()


@pytest.mark.parametrize("name", ["out", "missing.csv"])
def test_a_users_file_in_the_way_of_roosts_fails_the_step(here, name):
    here.experiment("[steps.a]\nsweep.i = [1]\nrun = 'true'\n")
    here.go()
    mine = here.write(f"exp.results/a/{name}", "mine")
    here.experiment(TASKS.replace("@TALLY@", "test $i = 1") + "allow_failures = 1\n")
    assert "isn't roost's" in here.go(expect=1).stderr
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("keys", ["experiment = 'inner.toml'", "run = 'true'"])
def test_a_folder_of_sources_never_becomes_a_steps(here, keys):
    here.experiment(OTHER, "inner.toml")
    thesis = here.write("analysis/thesis.tex", "precious")
    here.experiment(f"{NESTED}[steps.analysis]\n{keys}\n")
    assert "isn't roost's" in here.go("--dir", ".", expect=2).stderr
    assert {path.name for path in here.folder.iterdir()} == {"analysis", "exp.toml", "inner.toml"}
    here.go("--dir", ".", "--only", "a")
    here.edit(keys, f"{keys}\nskip = true")
    here.go("--dir", ".")
    here.edit("skip = true", "")
    here.go("--dir", ".", expect=2)
    here.roost("clean", "exp.toml", "--dir", ".", "--results", "-y")
    assert thesis.read_text() == "precious"


def test_a_table_or_merged_file_that_was_edited_is_retired(here):
    here.experiment(TASKS)
    here.go()
    before = here.tree()
    for name in ("results.csv", "out"):
        here.write(f"exp.results/a/{name}", "edited")
    here.go()
    assert here.tree() == before
    retired = {path.name: path.read_text() for path in (here.results / ".retired").rglob("*") if path.is_file()}
    assert retired == {"results.csv": "edited", "out": "edited"}


def test_a_file_that_was_set_aside_outlasts_its_nested_experiment(here):
    here.experiment(TASKS, "inner.toml")
    here.experiment(OTHER + NESTED)
    here.go("--limit", "1")
    here.write("exp.results/a/a/i=2/out", "mine")
    here.go()
    here.experiment(OTHER)
    here.go()
    here.roost("clean", "exp.toml")
    assert [path.read_text() for path in here.results.rglob("out")] == ["mine"]
    here.experiment(OTHER + NESTED)
    here.go()
