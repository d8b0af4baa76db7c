"""A run as one DAG, with one steward and one fleet."""

import json
import shutil
import subprocess

import pytest

from tests.lab import eventually

WHICH_JOB = """awk '/^(ClusterId|ProcId) =/ { n = n $3 } END { print n }' "$_CONDOR_JOB_AD\""""


@pytest.mark.newest
def test_steps_in_a_row_share_their_jobs_and_dagman_ends_as_a_success(there):
    steps = "".join(f'[steps.s{n}]\nafter = ["s{n - 1}"]\n' for n in range(1, 8))
    there.experiment(
        f"[defaults]\nsweep.i = [1, 2, 3, 4, 5, 6]\ncolumns = ['job']\nrun = '''{WHICH_JOB}'''\n[steps.s0]\n{steps}"
    )
    there.go()
    assert len({job for n in range(8) for job in there.column(f"s{n}", "job")}) <= 6, "one for each core"
    run = json.loads((there.results / ".roost/run.json").read_text())["id"]
    ended = [
        "condor_history",
        "-constraint",
        f'RoostRun == "{run}" && JobUniverse == 7',
        "-af",
        "JobStatus",
        "ExitCode",
    ]
    assert eventually(lambda: (lines := there.command(*ended).stdout.splitlines())[1:] and lines) == ["4 0", "4 0"]


def test_history_says_why_a_task_ran_twice(there):
    there.experiment("[steps.a]\nsweep.i = [7]\nrun = '@TALLY@; until [ -e @SHARED@/open ]; do sleep 0.1; done'")
    process = there.start()
    eventually(there.tally)
    there.command("condor_hold", "-reason", "wanted back", "-constraint", "RoostRunner =!= undefined")
    eventually(lambda: there.tally() == ["7", "7"])
    (there.shared / "open").touch()
    there.finish(process)
    [evicted] = [
        line for line in there.roost("history", "exp.toml", "a", "i=7").stdout.splitlines() if "evicted" in line
    ]
    assert "1 task evicted (i=7)" in evicted and "wanted back" in evicted
    assert there.roost("history", "exp.toml").stdout.count("runner started") == 2


def test_a_dag_step_resumes_only_its_own_failure_and_follows_the_steps_before_it(there):
    there.write(
        "old/node", '#!/bin/sh\n[ "$1" != b ] || [ -e @SHARED@/open ] || exit 3\necho "$1$2" >> @SHARED@/ran\n', 0o755
    )
    there.write("old/node.sub", "universe = scheduler\nexecutable = node\narguments = $(name) $(value)\nqueue\n")

    def run(value, *flags, expect=0):
        nodes = [f'JOB {name} node.sub\nVARS {name} name="{name}" value="{value}"\n' for name in "ab"]
        there.write("old/two.dag", "CONFIG quick\n" + "".join(nodes))
        (there.shared / "ran").unlink(missing_ok=True)
        there.go(*flags, expect=expect)
        return sorted((there.shared / "ran").read_text().split()) if (there.shared / "ran").exists() else []

    there.write("old/quick", "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\n")
    there.experiment("""
        [vars]
        k = 1
        [steps.make]
        on = "submit"
        run = 'echo "$k"'
        columns = ["made"]
        [steps.old]
        after = ["make"]
        dag = "old/two.dag"
    """)
    assert run(1, expect=1) == ["a1"]
    assert "Node Name: b" in there.roost("logs", "exp.toml", "old").stdout
    assert run(2, expect=1) == ["a2"], "another DAG doesn't get the last one's rescue file"
    (there.shared / "open").touch()
    assert run(2) == ["b2"]
    assert run(2) == []
    assert run(2, "--set", "k=2") == ["a2", "b2"]


def test_a_steward_that_cannot_start_says_why(there):
    there.experiment("[steps.a]\nrun = 'true'")
    venv = there.folder / "venv"
    subprocess.run(["ln", "-s", there.pool.python.removesuffix("/bin/python"), venv], check=True)
    dag = there.command(f"{venv}/bin/python", "-m", "roost", "compile", "exp.toml").stdout.splitlines()[-1]
    venv.unlink()
    there.command("condor_submit_dag", dag)
    text = there.roost("status", "exp.toml", "--watch").stdout
    assert f"{venv}/bin/python, the Python that submitted the run, is no longer there" in text
    there.assert_tidy()


def test_a_folder_that_is_deleted_and_submitted_again_stops_the_old_run_with_a_word(there):
    there.experiment(
        "[steps.a]\nrun = '@TALLY@; until [ -e @SHARED@/open ]; do sleep 0.1; done; echo 1'\ncolumns = ['n']"
    )
    old = there.start()
    eventually(there.tally)
    shutil.rmtree(there.results, ignore_errors=True)
    new = there.start()
    assert "was deleted" in there.finish(old, expect=1).text
    eventually(lambda: len(there.tally()) == 2)
    (there.shared / "open").touch()
    there.finish(new)
    assert there.rows("a") == [{"n": 1}]
    there.assert_tidy()


@pytest.mark.site(hosts=2, config="START_SCHEDULER_UNIVERSE = false")
def test_the_first_steps_jobs_are_queued_without_a_steward(there):
    there.experiment("[steps.a]\neach_host = true\nrun = 'true'")
    there.roost("submit", "exp.toml")
    wanted = [json.loads(job["RoostRunner"])[2] for job in there.runners()]
    assert sorted(wanted) == there.hosts
    there.roost("cancel", "exp.toml")
