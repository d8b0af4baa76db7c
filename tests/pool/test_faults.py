"""Whatever breaks, a run ends with exactly the right rows or a message that names the cause."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from itertools import cycle

import pytest

from tests.lab import eventually

IMPATIENT = {"ROOST_PATIENCE": "0.25"}
# Tasks after the twelfth wait for `open`, so that a fault strikes in the middle of the run.
GATED = """
    [steps.a]
    sweep.i = { from = 1, to = 40 }
    run = '''
        trap 'echo 0 > out; echo 0; exit 0' TERM
        while [ "$i" -gt 12 ] && [ ! -e @SHARED@/open ]; do touch "@SHARED@/at-$ROOST_HOST"; sleep 0.2; done
        @TALLY@; echo $(( i * i )) | tee out'''
    columns = ["square"]
    outputs = ["out"]
"""


def start_gated(lab, env=IMPATIENT):
    lab.experiment(GATED)
    process = lab.start(env=env)
    eventually(lambda: len(list(lab.shared.glob("at-*"))) == len(lab.hosts))
    return process


def steward_of(lab, step="a"):
    """Once it has heard from one of the step's runners."""
    eventually(lambda: (status := lab.status(step))["running"] and "it is being planned" not in status["waits"])
    return next(each for each in lab.pool.processes("ap") if "roost.backends.condor.node" in each.command)


def assert_right(lab, process, hosts=None):
    (lab.shared / "open").touch()
    text = lab.finish(process).text
    assert lab.rows("a") == [{"i": i, "square": i * i} for i in range(1, 41)]
    assert all((lab.results / f"a/i={i}/out").read_text() == f"{i * i}\n" for i in range(1, 41))
    lab.assert_tidy(hosts)
    return text


def test_a_crashed_hosts_work_moves_long_before_its_lease_ends(there):
    process = start_gated(there, env={})
    there.pool.crash("ep2")
    (there.shared / "open").touch()
    eventually(lambda: any("ep2.pool.test has been silent" in wait for wait in there.status("a")["waits"]))
    assert_right(there, process, ["ep1", "ep3"])


def test_a_host_that_is_cut_off_and_comes_back_adds_nothing_twice(there):
    process = start_gated(there)
    steward_of(there)
    eventually(lambda: "ep1.pool.test" in there.status("a")["hosts"])
    there.pool.unplug("ep1")
    eventually(lambda: "ep1.pool.test" not in there.status("a")["hosts"])
    there.pool.plug("ep1")
    assert_right(there, process)


@pytest.mark.newest
def test_a_killed_steward_and_a_restarted_schedd_keep_their_runners(there):
    process = start_gated(there, env={})
    runners = {(job["ClusterId"], job["ProcId"]) for job in there.runners() if job["JobStatus"] == 2}
    steward = steward_of(there)
    starts = there.records("start")
    os.kill(steward.pid, signal.SIGKILL)
    eventually(lambda: there.records("start") == starts + 1)
    assert there.status("a")["total"] == 40
    there.pool.restart_schedd()
    eventually(lambda: there.records("start") == starts + 2)
    assert {(job["ClusterId"], job["ProcId"]) for job in there.runners() if job["JobStatus"] == 2} == runners
    assert_right(there, process)
    assert there.tally() == [str(i) for i in range(1, 41)], "no task ran twice"


def test_suspending_submit_does_not_hold_up_the_run(there):
    there.experiment("[steps.a]\nsweep.i = [1, 2, 3]\nrun = 'sleep 1'")
    # The kernel ignores Ctrl-Z in a process group that has no parent in its session.
    script = "set -m; roost submit --wait exp.toml & echo $!; read -r"
    pid = int(there.popen("bash", "-c", script, stdin=subprocess.PIPE).stdout.readline())
    try:
        eventually((there.results / ".roost/mail/config").exists)
        os.kill(pid, signal.SIGTSTP)
        eventually(lambda: not there.pool.queue())
    finally:
        os.kill(pid, signal.SIGKILL)
    assert there.column("a", "i") == ["1", "2", "3"]


def test_the_access_point_is_rebooted(there):
    start_gated(there)
    there.pool.reboot()
    assert_right(there, there.popen("roost", "status", "exp.toml", "--watch"))


@pytest.mark.newest
def test_jobs_are_vacated_held_and_removed_by_hand(there):
    process = start_gated(there)
    jobs = [f"{job['ClusterId']}.{job['ProcId']}" for job in there.runners() if job["JobStatus"] == 2]
    assert len(jobs) >= 3
    for tool, job in zip(cycle(("condor_vacate_job", "condor_hold", "condor_rm")), jobs):
        there.command(tool, job)
    eventually(lambda: there.records("release") >= 3)
    assert_right(there, process)


def test_a_suspended_job_is_waited_for_and_then_left_without_blame(there):
    there.experiment("""
        [defaults]
        run = '@TALLY@; until [ -e @SHARED@/open ]; do sleep 0.1; done'
        [steps.patient]
        sweep.i = [1]
        timeout = "15s"
        [steps.hasty]
        sweep.i = [2]
        host_wait = "1s"
        condor."+Hasty" = "true"  # so that it has a runner of its own
    """)
    process = there.start(env={"ROOST_PATIENCE": "0.2"})
    eventually(lambda: there.tally() == ["1", "2"])
    past_the_timeout = time.monotonic() + 17
    steward_of(there, "hasty")
    steward = steward_of(there, "patient")
    runners = ("-constraint", "RoostRunner =!= undefined")
    there.command("condor_suspend", *runners)
    eventually(lambda: any("suspended its jobs" in wait for wait in there.status("patient")["waits"]))
    os.kill(steward.pid, signal.SIGKILL)  # the next one never hears from the runner that it adopts
    eventually(lambda: there.records("start", "patient") > 1)
    past_the_silence = time.monotonic() + 11
    eventually(lambda: there.tally() == ["1", "2", "2"] and time.monotonic() > max(past_the_timeout, past_the_silence))
    (there.shared / "open").touch()
    there.pool.run(["condor_continue", *runners])
    there.finish(process)
    assert there.tally() == ["1", "2", "2"]
    assert b"setbacks" not in (there.results / ".roost/steps/hasty/journal").read_bytes()
    there.assert_tidy()


def test_removing_the_dag_leaves_nothing_and_plain_dagman_resumes(there):
    process = start_gated(there)
    dag = next(job for job in there.pool.queue() if "DAGManJobId" not in job)
    there.command("condor_rm", str(dag["ClusterId"]))
    there.finish(process, expect=1)
    eventually(lambda: not there.pool.queue())
    there.assert_tidy()
    path = there.roost("compile", "exp.toml").stdout.splitlines()[-1]
    there.command("sh", "-c", 'cd && condor_submit_dag "$0"', path)
    assert_right(there, there.popen("roost", "status", "exp.toml", "--watch"))
    assert there.tally() == [str(i) for i in range(1, 41)]


@pytest.mark.parametrize(
    "tool", [("condor_off", "-peaceful", "-startd", "-name"), ("condor_drain",)], ids=lambda t: t[0]
)
@pytest.mark.newest
def test_an_administrator_gets_a_host_back_promptly(there, tool):
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 1500 }
        run = 'touch "@SHARED@/at-$ROOST_HOST"; [ -e @SHARED@/open ] || sleep 0.5; echo "$i"'
        columns = ["n"]
    """)
    process = there.start()
    eventually((there.shared / "at-ep3.pool.test").exists)
    # Just after the pool has started, the collector may not know the host's master yet.
    eventually(lambda: there.pool.run([*tool, "ep3.pool.test"], user="root").returncode == 0, 20)
    eventually(lambda: not there.pool.processes("ep3"), 40)
    assert there.status("a")["pending"] > 500
    (there.shared / "open").touch()
    there.finish(process)
    assert there.column("a", "n") == [str(i) for i in range(1, 1501)]
    there.assert_tidy()


def test_broken_hosts_are_named_and_avoided(there):
    there.pool.hide_python("ep1")
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 300 }
        run = '[ "$ROOST_HOST" != ep2.pool.test ] || exit 126; [ -e @SHARED@/open ] || sleep 0.3'
    """)
    process = there.start()
    eventually(lambda: len(there.status("a").get("avoided", ())) == 2)
    (there.shared / "open").touch()
    text = there.finish(process).text
    there.assert_tidy()
    assert len(there.csv("a")) == 300
    assert "ep1.pool.test is avoided: it has no python3" in text
    assert "ep2.pool.test is avoided" in text and "in a row failed there" in text


def test_what_no_machine_can_run_fails_with_the_reason(there):
    there.experiment("""
        [defaults]
        run = "true"
        host_wait = "4s"
        [steps.picky]
        condor.requirements = 'TARGET.Arch == "PDP11"'
        [steps.vast]
        memory = "64GB"
        [steps.choosy]
        condor = { requirements = 'TARGET.Machine == MY.Favourite', "+Favourite" = '"ep2.pool.test"' }
        each_host = true
    """)
    process = there.start()
    eventually(lambda: any("no slot has 64 GB" in wait for wait in there.status("vast").get("waits", ())))
    text = there.finish(process, expect=1).text
    assert "no machine can run it: condor.requirements is false" in text and "no slot has 64 GB of memory" in text
    assert there.column("choosy", "host") == ["ep2.pool.test"]
    there.assert_tidy()

    there.experiment("[steps.a]\nrun = 'true'\ncondor.requirements = 'Arch =='")
    assert "exp.toml:3: steps.a.condor" in there.go(expect=2).text


def test_a_host_with_a_full_disk_costs_no_result(there):
    there.pool.small_disk("ep1", "3m", "/scratch")
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 12 }
        scratch_dir = "/scratch"
        run = "head -c 4000000 /dev/zero > out || true; sleep 0.3"
        outputs = ["out"]

        [steps.b]
        after = ["a"]
        on = "ep1"
        scratch_dir = "/scratch"
        run = "head -c 4000000 /dev/zero > out"
        allow_failures = 1
    """)
    there.go()
    assert [path.stat().st_size for path in there.results.glob("a/*/out")] == [4_000_000] * 12
    assert "is full" in there.rows("b", "--all")[0]["_error"]


def test_a_full_disk_on_the_submit_side_is_an_error_and_no_result(there):
    there.folder = there.pool.workdir(size="12m")
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 12 }
        run = "head -c 2500000 /dev/zero > out"
        outputs = ["out"]
    """)
    assert "No space left" in there.go(expect=1, env=IMPATIENT).text
    for row in there.rows("a"):
        assert (there.results / f"a/i={row['i']}/out").stat().st_size == 2_500_000


def test_runners_that_find_the_submit_side_full_give_their_slots_back(there):
    there.folder = there.pool.workdir(size="12m")
    process = start_gated(there)
    steward = steward_of(there)
    os.kill(steward.pid, signal.SIGSTOP)  # or it would notice first, and remove them
    with suppress(OSError):
        (there.folder / "ballast").write_bytes(bytes(12 << 20))
    eventually(lambda: not any(list(there.pool.execute_dir(host).glob("dir_*")) for host in there.pool.hosts), 30)
    (there.folder / "ballast").unlink()
    os.kill(steward.pid, signal.SIGCONT)
    assert_right(there, process)


def test_a_task_that_takes_its_whole_job_down_fails_alone(there):
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 8 }
        memory = "200MB"
        run = '''
            if [ "$i" = 3 ]; then
              awk '/^(ClusterId|ProcId) =/ { print $3 }' "$_CONDOR_JOB_AD" | paste -sd. > @SHARED@/new
              mv @SHARED@/new @SHARED@/greedy; sleep 100
            fi
            sleep 1'''
    """)
    process = there.start()
    while process.poll() is None:
        with suppress(FileNotFoundError):
            job = (there.shared / "greedy").read_text().strip()
            (there.shared / "greedy").unlink()
            there.command("condor_hold", "-reason", "over its memory limit", job)  # as a site's policy would
        eventually(lambda: process.poll() is not None or (there.shared / "greedy").exists())
    assert "outgrew its job's memory" in there.finish(process, expect=1).text
    assert there.column("a", "i") == ["1", "2", "4", "5", "6", "7", "8"]
    there.assert_tidy()
