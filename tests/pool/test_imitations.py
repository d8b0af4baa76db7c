"""One experiment on each imitation of a real site, and the rules that those sites have."""

import os
import re
import signal
from functools import partial

import pytest

from testpool.imitations import IMITATIONS, requirement
from testpool.layout import FILES
from testpool.site import SECOND_SCHEDD
from tests.lab import eventually

EXPERIMENT = """
    [turnstiles]
    disk = 2

    [steps.simulate]
    sweep.i = { from = 1, to = 6 }
    inputs = ["data"]
    run = { shell = 'echo $(( $(wc -c < data) + i )) > out', turnstile = "disk" }
    outputs = ["out"]

    [steps.measure]
    for_each = "simulate"
    run = 'echo $(( $(cat simulate/out) % 1024 * 2 ))'
    columns = ["twice"]

    [steps.total]
    on = "submit"
    inputs = ["@measure/results.csv"]
    run = '''awk -F, 'NR > 1 { sum += $NF } END { print sum }' measure/results.csv'''
    columns = ["sum"]
"""
LARGE_GPU = """
    [steps.gpu]
    sweep.i = [1, 2, 3]
    gpus = 1
    condor.require_gpus = "GlobalMemoryMb >= 16000"
    run = 'echo "GPU $CUDA_VISIBLE_DEVICES"'
    columns = { gpu = 'GPU (.*)' }
"""
ENDLESS = "[steps.a]\nsweep.i = [1, 2]\nrun = '@TALLY@; until [ -e @SHARED@/open ]; do sleep 0.1; done'"


def like(name):
    return pytest.mark.site(**IMITATIONS[name].site)


def each_site(in_ci=()):
    return pytest.mark.parametrize(
        "name",
        [
            pytest.param(name, marks=[like(name)] if name in in_ci else [like(name), pytest.mark.on_demand])
            for name in IMITATIONS
        ],
    )


def log_in(there, name):
    """As a user of that site, who has followed the manual."""
    imitation = IMITATIONS[name]
    path = there.command("printenv", "PATH").stdout.strip()
    there.env["PATH"] = f"{FILES}:{path}"
    if imitation.login != "ap":
        there.folder = there.shared / "home"
        there.popen = partial(there.popen, host=imitation.login)
        there.env |= {"HOME": str(there.folder), "TMPDIR": "/scratch/only-here"}
        there.pool.run(["mkdir", "/scratch/only-here"], host=imitation.login, check=True)
    there.env["XDG_CONFIG_HOME"] = str(there.folder / "settings")
    there.write("settings/roost/config.toml", imitation.user_config)


@each_site(in_ci=IMITATIONS.keys() - {"igwn"})
def test_the_same_experiment_runs_at_each_site(there, name):
    log_in(there, name)
    there.write("data", os.urandom(2 << 20))
    there.experiment(EXPERIMENT + (LARGE_GPU if name == "chtc" else ""))
    there.finish(there.start())
    assert there.column("total", "sum") == ["42"]
    hosts = {row["_host"].partition(".")[0] for row in there.rows("simulate", "--all")}
    if name in ("ospool", "chtc", "cern"):
        assert "ep1" not in hosts
    if name == "chtc":
        assert set(there.column("gpu", "gpu")) == {"GPU-aaaaaaaa"}
    assert "wave" not in there.roost("history", "exp.toml").stdout
    eventually(lambda: not there.pool.queue())


@each_site()
def test_doctor_passes_each_site(there, name):
    log_in(there, name)
    report = there.roost("doctor").stdout
    assert "steward: runs as a job" in report and "python3: 3." in report
    eventually(lambda: not there.pool.queue())


@like("igwn")
def test_a_run_is_found_from_another_schedd_and_all_its_jobs_have_the_steps_accounting_group(there):
    there.experiment(f"{ENDLESS}\ncondor.accounting_group = 'birds'")
    there.roost("submit", "exp.toml")
    eventually(there.tally)
    assert {(job["JobUniverse"], job["AcctGroup"]) for job in there.pool.queue()} == {(5, "birds"), (7, "birds")}
    there.env["_CONDOR_SCHEDD_HOST"] = SECOND_SCHEDD
    assert there.status()["state"] == "running"
    assert "Another run holds" in there.roost("submit", "exp.toml", expect=2).text
    there.roost("cancel", "exp.toml")
    there.assert_tidy()


@pytest.mark.site(
    hosts=1, config=requirement('JobUniverse == 5 || regexp("dagman$", Cmd)', "Nothing but DAGMan may run here.")
)
@pytest.mark.newest
def test_where_a_steward_may_not_be_a_job_the_cause_is_shown_and_an_attached_one_works(there):
    there.experiment(ENDLESS)
    there.roost("submit", "exp.toml")
    # HTCondor 23 tries again for a while, and 25 gives up at once.
    eventually(lambda: re.search("DAGMan may run here.*--attached", there.roost("status", "exp.toml").stdout))
    there.roost("cancel", "exp.toml")
    there.assert_tidy()

    for ending in (signal.SIGINT, signal.SIGKILL):
        process = there.popen("roost", "submit", "--attached", "exp.toml")
        eventually(there.tally)
        assert there.status()["state"] == "running" and {job["JobUniverse"] for job in there.pool.queue()} == {5}
        assert "Another run holds" in there.roost("run", "exp.toml", expect=2).text
        process.send_signal(ending)
        there.finish(process, expect=None)
        assert there.status()["state"] == "interrupted"
        if ending == signal.SIGKILL:
            there.roost("cancel", "exp.toml")
        assert not there.pool.queue()
        there.tally(clear=True)
    (there.shared / "open").touch()
    there.roost("submit", "--attached", "exp.toml")
    assert there.column("a", "i") == ["1", "2"]
    there.assert_tidy()


@pytest.mark.site(hosts=2, config=requirement("JobUniverse == 5", "Vanilla!"), host_config={"ep2": "START = false"})
@pytest.mark.on_demand
def test_doctor_passes_a_pool_that_takes_only_plain_jobs_on_some_hosts(there):
    report = there.roost("doctor").stdout
    assert "Vanilla!" in report and "--attached" in report and "on ep1.pool.test" in report
    there.assert_tidy()


@like("igwn")
@pytest.mark.on_demand
def test_doctor_fails_with_the_schedds_words_where_a_plain_job_would(there):
    report = there.roost("doctor", expect=1).stdout
    assert "PROBLEM  probe: the pool refuses its jobs" in report and "search tag" in report and "config.toml" in report
