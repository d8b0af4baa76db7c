"""Paths, settings and edits that are a little off the usual way."""

import fcntl
import os
import stat

import pytest

import roost

BEST = """
[steps.a]
sweep.x = [1, 2]
run = 'echo $x'
columns = ["y"]
best = { min = "y" }

[steps.b]
table = "@a/best.csv"
run = 'echo $x'
"""


@pytest.mark.parametrize("words", [("results", "exp.toml", "a"), ("graph", "exp.toml"), ("report", "exp.toml")])
def test_output_goes_through_links_and_pipes_and_a_bad_path_is_named(here, words):
    here.experiment(BEST)
    here.go()
    target = here.write("target", "old")
    (here.folder / "link").symlink_to("target")
    here.roost(*words, "-o", "link")
    assert (here.folder / "link").is_symlink() and len(target.read_bytes()) > len("old")

    os.mkfifo(here.folder / "pipe")
    reader = here.popen("cat", "pipe")
    here.roost(*words, "-o", "pipe")
    assert stat.S_ISFIFO((here.folder / "pipe").stat().st_mode)
    assert here.finish(reader).stdout[:10] == target.read_text()[:10]

    for path in ("absent/file", "exp.results"):
        assert f"Can't write {path}: " in here.roost(*words, "-o", path, expect=2).stderr


def test_an_edited_table_of_winners_is_refused_by_name(here):
    here.experiment(BEST)
    here.go()
    here.edit("1,1", "1.5,1", "exp.results/a/best.csv")
    assert "best.csv has been edited" in here.go("--only", "b", expect=2).stderr
    here.go()
    assert here.column("b", "x") == ["1"]


def test_paths_may_start_at_the_home_folder(here):
    here.env["HOME"] = str(here.shared)
    (here.shared / "data").mkdir()
    (here.shared / "data/n.txt").write_text("3")
    (here.shared / "data/rows.csv").write_text("k\n2\n")
    (here.shared / "data/m.py").write_text("def f(k):\n    return {'n': k * int(open('n.txt').read())}\n")
    here.experiment("""
        [steps.a]
        table = "~/data/rows.csv"
        sweep.path = { glob = "~/data/*.txt" }
        inputs = ["~/data/n.txt"]
        run = { call = "~/data/m.py:f" }
    """)
    here.go()
    assert here.rows("a") == [{"k": 2, "path": f"{here.shared}/data/n.txt", "n": 6}]
    (here.shared / "data/n.txt").write_text("50")
    here.go()
    assert here.column("a", "n") == ["100"]


@pytest.mark.parametrize("keys", ["vars.TOKEN = 'x'", "sweep.TOKEN = ['x']"])
def test_a_secret_may_not_share_its_name(here, keys):
    here.experiment(f"[steps.a]\nrun = 'true'\nsecrets = ['TOKEN']\n{keys}")
    assert "TOKEN is also" in here.go(env={"TOKEN": "opensesame"}, expect=2).stderr


def test_history_hides_a_secret_that_was_set(here):
    here.experiment("[vars]\napi_key = ''\nn = 1\n[steps.a]\nrun = 'true'")
    here.go("--set", "api_key=opensesame", "--set", "n=2")
    history = here.roost("history", "exp.toml").stdout
    assert "--set api_key=" in history and "--set n=2" in history and "opensesame" not in history


def test_merging_the_one_task_that_a_parent_gives(here):
    here.experiment("""
        [steps.a]
        run = 'true'
        [steps.b]
        for_each = "a"
        run = 'echo 1 > f'
        merge = { file = "f", shell = 'cat "$@" > "$out"' }
    """)
    assert "nothing to merge" in here.go(expect=1).stderr


@pytest.mark.parametrize("text", ["twice", "0", "nan"])
def test_a_bad_patience(here, text):
    here.experiment(BEST)
    assert f"ROOST_PATIENCE is {text!r}" in here.go(env={"ROOST_PATIENCE": text}, expect=2).stderr


def test_tasks_are_not_promised_their_round(here):
    here.experiment("""
        [steps.a]
        sweep.x = [1]
        rounds = { shell = "true", max = 2 }
        run = 'echo $round > out'
        outputs = "out"
    """)
    assert "$round is not set" in here.roost("check", "exp.toml").stderr
    here.edit('"out"', '"out$round"')
    assert "$round is not a parameter" in here.roost("check", "exp.toml", expect=2).stderr


def test_publishing_to_the_results_themselves(here):
    here.experiment("[steps.a]\nrun = 'echo 1 > f'\noutputs = 'f'\npublish = 'exp.results'")
    here.go()
    before = here.tree()
    assert "moved" not in here.go().text
    here.edit("'exp.results'", "'exp.results/a/copy'")
    assert "inside the step's own folder" in here.go(expect=1).stderr
    assert here.tree() == before


def test_cancel_signals_nobody_until_the_lock_is_signed(here, monkeypatch):
    here.experiment(BEST)
    here.go()
    with (here.results / ".roost/lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setattr("time.sleep", lambda seconds: fcntl.flock(lock, fcntl.LOCK_UN))
        monkeypatch.setattr("os.kill", lambda *_: pytest.fail("it signalled the last run's process"))
        assert not roost.load(here.folder / "exp.toml").cancel()


@pytest.mark.parametrize("text", ["[steps.b]\nrun = 'true'", "[steps.a]\nexperiment = 'inner.toml'"])
def test_replaying_a_step_that_the_file_has_lost(here, text):
    here.experiment("[steps.a]\nrun = 'false'")
    here.go(expect=1)
    here.experiment(text)
    assert "exp.toml no longer has a step a" in here.roost("replay", "exp.toml", "a", expect=2).stderr
