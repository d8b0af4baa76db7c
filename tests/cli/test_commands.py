"""The command line and the Python interface, beyond running tasks."""

import contextlib
import gc
import io
import json
import os
import pty
import re
import subprocess
import sys

import pytest

import roost

SQUARES = "[steps.a]\nsweep.i = [1, 2, 3]\nrun = '[ $i != 2 ]; echo $((i * i))'\ncolumns = ['n']\nallow_failures = 1\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[steps.a]\nrun = '@TALLY@'\nmemroy = '1GB'", ["exp.toml:3", "memroy", "Did you mean 'memory'"]),
        (
            "[steps.a]\nrun = '@TALLY@'\n[steps.b]\nrun = 'true'\ninputs = ['gone']",
            ["exp.toml:5", "'gone' matches nothing"],
        ),
        (
            "[steps.a]\nrun = '@TALLY@'\n[steps.b]\nafter = ['a']\nrun = { call = 'gone.py:f' }",
            ["exp.toml:", "gone.py"],
        ),
        ("[steps.a]\nrun = '@TALLY@'\nrounds = { call = 'gone.py:f', max = 2 }", ["exp.toml:3", "gone.py"]),
        ("[steps.a]\nrun = '@TALLY@'\npass_env = ['UNSET_HERE']", ["exp.toml:3", "$UNSET_HERE is not set"]),
        ("[steps.a]\nrun = '@TALLY@'\ninputs = ['/etc/passwd', 'passwd']", ["would both be 'passwd'"]),
        ("[steps.a]\nrun = '@TALLY@'\n[steps.b]\nexperiment = 'exp.toml'", ["exp.toml:4", "exp.toml -> exp.toml"]),
        ("[steps.a]\nrun = '@TALLY@'\ndataset = 'muons'", ["exp.toml:3", "muons"]),
        ("[steps.a]\nrun = '@TALLY@'\nsweep.i = { from = 1, to = 1_000_000_000_000 }", ["limit"]),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(here, text, words):
    here.write("passwd", "mine")
    here.experiment(text)
    for verb in ("check", "run", "compile"):
        message = here.roost(verb, "exp.toml", expect=2).stderr
        assert all(word in message for word in words), message
    assert not here.tally() and not here.results.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "exp.toml", "--only", "aa"], "Did you mean 'a'"),
        (["run", "exp.toml", "--set", "x=1"], "x"),
        (["run", "exp.toml", "--limit", "0"], "at least 1"),
        (["results", "exp.toml", "aa"], "Did you mean 'a'"),
        (["logs", "exp.toml", "a", "j=1"], "no parameter 'j'"),
        (["logs", "exp.toml", "a", "i=9"], "No task has i=9"),
        (["status", "other.toml"], "no such file"),
        (["stauts", "exp.toml"], "Did you mean 'status'"),
        (["submit", "exp.toml"], "not on PATH"),
        (["drain", "exp.toml", "../x"], "no host"),
        (["results", "exp.toml", "a", "-o", "exp.toml"], "would overwrite"),
        (["init"], "there already"),
    ],
)
def test_bad_usage_is_explained_and_harms_nothing(here, words, message):
    here.experiment(SQUARES)
    here.go()
    before = here.tree(), here.status()
    assert message in here.roost(*words, expect=2).stderr
    assert (here.tree(), here.status()) == before


def test_init_writes_a_file_that_runs(here):
    here.roost("init")
    assert here.roost("check", "exp.toml").stderr == ""
    here.go()
    assert (here.results / "farthest/farthest.csv").read_text().startswith("30,45,91.7")


def test_results_come_in_every_format(here):
    import openpyxl
    import pandas

    here.experiment(SQUARES)
    here.go()
    assert here.roost("results", "exp.toml", "a").stdout == "i,n\n1,1\n3,9\n"
    assert [row["_status"] for row in here.rows("a", "--all")] == ["done", "failed", "done"]
    for name in ("t.parquet", "t.xlsx"):
        here.roost("results", "exp.toml", "a", "-o", name)
    assert pandas.read_parquet(here.folder / "t.parquet").to_dict("list") == {"i": [1, 3], "n": [1, 9]}
    assert list(openpyxl.load_workbook(here.folder / "t.xlsx").active.values) == [("i", "n"), (1, 1), (3, 9)]


def test_clean_asks_and_spares_the_users_own_files(here):
    here.experiment(SQUARES)
    here.go("--keep-scratch", "--dir", ".")
    here.roost("clean", "exp.toml", "--dir", ".")
    assert not (here.folder / ".kept").exists() and (here.folder / "a/results.csv").exists()
    here.roost("clean", "exp.toml", "--dir", ".", "--results", input="n\n", expect=2)
    assert (here.folder / "a/results.csv").exists()
    here.roost("clean", "exp.toml", "--dir", ".", "--results", input="y\n")
    assert os.listdir(here.folder) == ["exp.toml"]


def test_a_step_never_takes_over_a_folder_of_the_users(here):
    here.write("a/i=1/notes", "mine")
    here.experiment(SQUARES + "outputs = ['*']")
    assert "isn't roost's" in here.go("--dir", ".", expect=2).stderr
    assert (here.folder / "a/i=1/notes").read_text() == "mine"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_progress_and_a_pipe_does_not(here, no_color):
    here.experiment("[steps.a]\nsweep.i = [1, 2, 3]\nrun = 'sleep 0.5'")
    ours, theirs = pty.openpty()
    process = here.popen(
        "roost", "run", "exp.toml", "-j1", stdout=theirs, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": no_color}
    )
    os.close(theirs)
    shown = ""
    with contextlib.suppress(OSError), open(ours) as terminal:  # it reads as an error once the other end has closed
        for line in terminal:
            shown += line
    process.wait()
    assert "running" in shown and "3 of 3 done" in shown and ("\x1b[32m" in shown) == (not no_color)
    piped = here.go("--rerun", "a").text
    assert "running" not in piped and "\x1b" not in piped


def test_helpers_for_editors_and_shells(here):
    assert "steps" in json.loads(here.roost("schema").stdout)["properties"]
    script = here.roost("completion", "bash").stdout
    ask = 'COMP_WORDS=(roost su); COMP_CWORD=1; _shtab_roost; echo "${COMPREPLY[@]}"'
    assert here.command("bash", "-c", f"{script}\n{ask}").stdout == "submit\n"
    assert "examples:" in here.roost("logs", "--help").stdout


def test_the_dag_holds_none_of_the_users_text(here):
    here.experiment("[vars]\nv = 'marker'\n[steps.a]\nsweep.x = ['marker']\nenv.E = 'marker'\nrun = 'echo marker'")
    dag = here.roost("compile", "exp.toml").stdout.splitlines()[-1]
    files = list(here.results.glob(".roost/dag/*/*"))
    assert files and not [path for path in files if "marker" in path.read_text()]
    assert dag.endswith(".dag") and here.status()["state"] == "not started"


def test_python_runs_a_dict_and_reads_it_back(tmp_path):
    step = {"sweep": {"x": range(3), "y": [0.5]}, "run": 'echo "$k"', "columns": ["z"]}
    experiment = roost.Experiment({"vars": {"k": 1}, "steps": {"a": step}}, folder=tmp_path)
    assert experiment.check()[0].to_run == 3
    status = experiment.run(set={"k": 2.5})
    assert status.ok and "3 of 3 done" in repr(status) and experiment.status().step("a").done == 3
    assert experiment.results("a").to_pandas().to_dict("list") == {"x": [0, 1, 2], "y": [0.5] * 3, "z": [2.5] * 3}
    assert [log.stdout for log in experiment.logs("a", {"x": 1})] == [b"2.5\n"]
    experiment.export("a", out := io.BytesIO(), "json")
    assert json.loads(out.getvalue()) == experiment.results("a")
    with pytest.raises(roost.RoostError, match=r"missing\.toml"):
        roost.load(tmp_path / "missing.toml")


def test_a_local_run_loads_no_heavy_library(here):
    here.experiment(SQUARES)
    code = "import sys, roost; roost.load('exp.toml').run(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=here.folder, text=True).split()
    assert not {"pandas", "pyarrow", "fsspec", "cryptography", "jinja2", "sqlite3", "ssl"}.intersection(loaded)


def test_datasets_run_here_when_their_files_are_here(here):
    for number in range(5):
        here.write(f"data/{number}.dat", str(number))
    here.roost("data", "scan", "d", f"{here.folder}/data/*.dat")
    here.write("sum.py", "def f(files): return sum(int(open(path).read()) for path in files)")
    here.experiment("[steps.a]\ndataset = 'd'\nfiles_per_task = 2\nrun = { call = 'sum.py:f' }")
    here.go()
    assert here.column("a", "value") == ["1", "5", "4"]


def test_many_tasks_that_each_need_many_earlier_results(here):
    here.experiment("""
        [defaults]
        sweep.i = { from = 1, to = 300 }
        [steps.a]
        run = 'echo "$i" > n'
        outputs = ["n"]
        [steps.b]
        inputs = ["@a/*/n"]
        run = 'set -- a/*/n; echo "$#" "$(< "a/i=$i/n")"'
        columns = ["files", "own"]
    """)
    here.go()
    assert here.rows("b") == [{"i": i, "files": 300, "own": i} for i in range(1, 301)]


@pytest.mark.parametrize("choice", ["env.PATH = '$bin:$PATH'", "interpreter = '$bin/python3'"])
def test_calls_use_the_python_that_the_file_chooses(here, choice):
    here.write("bin/python3", f'#!/bin/sh\nCHOSEN=yes exec {sys.executable} "$@"', 0o755)
    here.write("f.py", "import os\ndef f(): return os.environ.get('CHOSEN')")
    here.experiment(f"[vars]\nbin = ''\nplace = 'submit'\n[steps.a]\non = '$place'\nrun.call = 'f.py:f'\n{choice}")
    here.go("--set", f"bin={here.folder}/bin")
    assert here.rows("a") == [{"value": "yes"}]


def test_each_task_has_a_temporary_folder_of_its_own(here):
    here.experiment("[steps.a]\nsweep.i = { from = 1, to = 20 }\nrun = 'mkdir $TMPDIR/mine'")
    here.go()
    assert len(here.csv("a")) == 20


def test_a_best_that_nothing_wins_says_so(here):
    here.experiment("[steps.a]\nsweep.i = [1, 2]\nrun = 'echo nan'\ncolumns = ['score']\nbest.min = 'score'")
    assert "no task gave a number for score" in here.go().text
    assert here.csv("a", "best.csv") == []
    here.edit("echo nan", "echo 1")
    assert "no task" not in here.go().text


def test_the_callers_garbage_collector_is_left_as_it_was(here):
    before = gc.get_threshold()
    experiment = roost.load(here.experiment(SQUARES))
    assert experiment.run().ok
    with pytest.raises(roost.RoostError):
        experiment.results("absent")
    assert gc.get_threshold() == before


def test_history_says_why_a_task_ran_again(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        retries = 1
        run = '[ "$i$ROOST_ATTEMPT" != 21 ]'
        [steps.b]
        run = "true"
    """)
    here.go()
    here.edit("retries = 1", "retries = 1\nenv.X = 1")
    here.go("--only", "a")
    told = [line.split(maxsplit=2)[2] for line in here.roost("history", "exp.toml", "a", "i=2").stdout.splitlines()]
    assert [re.sub(r" \[.*\]", "", line) for line in told if not line.startswith("run ")] == [
        "a: 1 task to run (i=2): new",
        "a: 1 task retried (i=2): exit code 1; retry 1 of 1",
        "a: 1 task to run (i=2): env changed",
        "a: 1 task retried (i=2): exit code 1; retry 1 of 1",
    ]
    assert f"run started: on {here.hosts[0]} --only a" in told and told.count("run ended: done") == 2
    everything = roost.load(here.folder / "exp.toml").history()
    assert {(each.what, each.step) for each in everything} >= {("runner started", ""), ("step ended", "b")}
    assert "Did you mean 'a'" in here.roost("history", "exp.toml", "aa", expect=2).text


def test_many_steps_run_within_a_limit_on_address_space(here):
    here.experiment("".join(f"[steps.s{n}]\nrun = 'sleep 0.3; echo {n}'\ncolumns = ['n']\n" for n in range(16)))
    here.command("bash", "-c", "ulimit -v 1000000; exec roost run -j 8 exp.toml")
    assert [here.column(f"s{n}", "n") for n in range(16)] == [[str(n)] for n in range(16)]
