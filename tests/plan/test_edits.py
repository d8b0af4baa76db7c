"""A task stays done until something that can change its result does."""

import os
import shutil

import pytest

FILE = """
    [vars]
    scale = 2
    [steps.a]
    sweep.i = [1, 2, 3]
    sweep.mode = ["x"]
    inputs = ["common", "own/$i"]
    env.NOTE = "n"
    pass_env = ["TOKEN"]
    run = '@TALLY@; echo 1 | tee out'
    columns = ["n"]
    outputs = ["out"]
"""
ALL = ["1", "2", "3"]


def reorder(lab):
    lab.edit('sweep.mode = ["x"]\n', "")
    lab.edit("sweep.i", 'sweep.mode = ["x"]\nsweep.i')


EDITS = {
    "nothing": (lambda lab: None, [], "all done"),
    "touch": (lambda lab: os.utime(lab.folder / "common", (0, 0)), [], "all done"),
    "resources": (lambda lab: lab.edit("run =", "memory = '1GB'\nretries = 2\ntimeout = '1h'\nrun ="), [], "all done"),
    "order": (reorder, [], "all done"),
    "longer": (lambda lab: lab.edit("[1, 2, 3]", "[4, 1, 2, 3]"), ["4"], "new"),
    "own input": (lambda lab: lab.write("own/2", "other"), ["2"], "their own inputs changed"),
    "lost output": (lambda lab: (lab.results / "a/i=3,mode=x/out").unlink(), ["3"], "outputs missing"),
    "common input": (lambda lab: lab.write("common", "same"[::-1]), ALL, "input common changed"),
    "command": (lambda lab: lab.edit("echo 1", "echo  1"), ALL, "run changed"),
    "var": (lambda lab: lab.edit("scale = 2", "scale = 2.0"), ALL, "vars changed"),
    "env": (lambda lab: lab.edit('"n"\n', '"m"\n'), ALL, "env changed"),
    "secret": (lambda lab: lab.env.update(TOKEN="other"), ALL, "pass_env changed"),
    "setup": (lambda lab: lab.edit("run =", "setup = 'true'\nrun ="), ALL, "setup changed"),
    "image": (lambda lab: lab.edit("run =", "condor.container_image = 'a.sif'\nrun ="), ALL, "image changed"),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_reruns_just_what_it_affects(here, name):
    edit, expected, reason = EDITS[name]
    for path in ("common", "own/1", "own/2", "own/3", "own/4"):
        here.write(path, "same")
    here.env["TOKEN"] = "token"
    here.experiment(FILE)
    here.go()
    here.tally(clear=True)
    edit(here)
    forecast = here.roost("check", "exp.toml").stdout
    assert f"{len(expected)} would run" in forecast and reason in forecast
    here.go()
    assert here.tally() == expected
    assert len(list(here.results.glob("a/*/out"))) == len(here.csv("a"))


def test_points_that_leave_and_return_are_not_run_again(here):
    here.experiment("[steps.a]\nsweep.i = [1, 2]\nrun = '@TALLY@; echo $i > out'\noutputs = ['out']")
    here.go()
    whole = here.tree()
    here.edit("[1, 2]", "[2]")
    here.go()
    assert not (here.results / "a/i=1").exists()
    here.edit("[2]", "[1, 2]")
    here.go()
    assert here.tree() == whole and here.tally() == ["1", "2"]


def test_a_results_folder_can_be_moved(here):
    here.write("data", "x")
    here.experiment("[steps.a]\nsweep.i = [1, 2]\ninputs = ['data']\nrun = '@TALLY@; cp data out'\noutputs = ['out']")
    here.go()
    shutil.move(here.results, here.folder / "elsewhere")
    here.go("--dir", "elsewhere")
    assert here.tally() == ["1", "2"]


def test_a_changed_merge_script_merges_again_without_rerunning(here):
    here.write("join", 'cat "$@"')
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        run = '@TALLY@; echo "$i" > f'
        merge = { file = "f", shell = 'sh join "$@" > "$out"' }
    """)
    here.go()
    here.write("join", 'cat "$@" | tac')
    assert "would be merged" in here.roost("check", "exp.toml").stdout
    here.go()
    assert (here.results / "a/f").read_text() == "2\n1\n" and here.tally() == ["1", "2"]


def test_an_image_rebuilt_under_its_old_name_reruns_the_tasks(here):
    here.experiment("[steps.a]\nrun = '@TALLY@'\ncondor.container_image = 'a.sif'")
    for content in ("one", "one", "two"):
        here.write("a.sif", content)
        here.go()
    assert len(here.tally()) == 2


def test_a_users_own_file_in_a_tasks_folder_survives(here):
    here.experiment(
        "[steps.a]\nsweep.i = [1, 2, 3]\nrun = '@TALLY@; echo $i | tee out'\ncolumns = ['n']\noutputs = ['out']\n"
    )
    here.go()
    here.write("exp.results/a/i=1/plot.png", "mine")
    here.go("--rerun", "a", "--limit", "1")
    assert here.tally() == ["1", "1", "2", "3"] and len(here.csv("a")) == 3
    here.edit("outputs", "best.max = 'n'\noutputs")
    here.go()
    assert [path for path, content in sorted(here.tree().items()) if content and "=" in path] == [
        "a/i=1/plot.png",
        "a/i=3/out",
    ]


def test_a_merge_that_consumes_its_files_is_no_success(here):
    merge = """{ file = 'f', shell = 'cat "$@" > "$out"; rm "$1"' }"""
    here.experiment(f"[steps.a]\nsweep.i = [1, 2]\nrun = 'echo $i > f'\nmerge = {merge}")
    assert "altered the files" in here.go(expect=1).text


def test_editing_a_module_that_the_proposer_imports_proposes_afresh(here):
    here.write("tune.py", "from helper import NEXT\ndef propose(rows): return [{'i': NEXT}]")
    here.experiment("[steps.a]\nsweep.i = [1]\nrun = 'true'\nrounds = { call = 'tune.py:propose', max = 2 }")
    for following in ("2", "30"):
        here.write("helper.py", f"NEXT = {following}")
        here.go()
        assert here.column("a", "i") == ["1", following]


def test_flags_reach_into_nested_experiments(here):
    here.experiment("[steps.inner]\nexperiment = 'inner.toml'")
    here.experiment("[defaults]\nrun = '@TALLY@'\n[steps.a]\nsweep.i = [1]\n[steps.b]\nsweep.i = [2]", "inner.toml")
    here.go("--only", "inner/a")
    assert here.tally() == ["1"]
    here.go("--rerun", "inner/a")
    assert here.tally() == ["1", "1", "2"]


def test_after_reruns_a_step_when_other_successes_come_before_it(here):
    here.experiment("""
        [steps.first]
        sweep.i = [1]
        run = "true"
        [steps.second]
        after = ["first"]
        sweep.i = [2]
        run = '@TALLY@'
        [steps.rows]
        for_each = "first"
        run = '@TALLY@'
    """)
    here.go()
    here.edit('"true"', '"true # a comment"')
    here.go("--accept", "first")
    assert here.tally(clear=True) == ["1", "2"]
    here.go("--rerun", "first", "--only", "first")
    assert "1 would run (the results of first changed)" in here.roost("check", "exp.toml").stdout
    here.go()
    assert here.tally(clear=True) == ["2"]
    here.edit('after = ["first"]', "")
    here.go("--rerun", "first")
    assert here.tally() == []
