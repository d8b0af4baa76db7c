"""The HTCondor backend against stand-ins for a site's tools and logs."""

import os
import subprocess
import sys
import time

import pytest

import roost
from roost.backends.condor import dag_waits, tools
from roost.backends.condor.dag import environment_lines
from roost.backends.condor.machines import Collector
from roost.common.resources import Resources

SLOT = '{"Machine": "a", "Cpus": 1, "State": "Unclaimed"%s}'


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Writes one with no #! line. Each call of it is noted in the file `calls`."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def write(name, script):
        (tmp_path / name).write_text(f'echo "{name} $*" >> {tmp_path}/calls\n{script}\n')
        (tmp_path / name).chmod(0o755)

    tools.version.cache_clear()
    yield write
    tools.version.cache_clear()


def test_a_wrappers_remarks_are_passed_over_and_its_lists_joined(tool):
    tool("condor_q", """echo '[INFO] asking'; printf '[\\n{"ProcId": %s}\\n]\\n' 1 2""")
    assert tools.queued("true") == [{"ProcId": 1}, {"ProcId": 2}]
    tool("condor_q", """printf '[\\n{"ProcId": 1},'""")
    with pytest.raises(tools.CondorError, match="isn't JSON"):
        tools.queued("true")


def test_a_wrapper_is_not_passed_over_for_the_tool_that_it_wraps(tool):
    tool("true", "echo wrapped")
    assert tools.call("true") == "wrapped\n"


def test_too_old_a_version_is_named(tool):
    tool("condor_submit_dag", "")
    tool("condor_version", "echo '$CondorVersion: 9.0.17 Oct 04 2022 $'")
    with pytest.raises(tools.CondorError, match=r"HTCondor 9\.0\.17, and roost needs 10\.4"):
        tools.require()


@pytest.mark.parametrize(
    ("slot", "flocks_to", "unlisted"),
    [
        (SLOT % "", "", ""),
        (SLOT % "", "far", "jobs flock to far"),
        (SLOT % ', "GLIDEIN_Site": "x"', "", "the pool's machines are glideins"),
        ("", "", "the pool shows no machine"),
    ],
)
def test_a_list_that_may_lack_machines_says_why(tool, tmp_path, slot, flocks_to, unlisted):
    tool("condor_status", f"echo '[{slot}]'")
    tool("condor_config_val", f"echo {flocks_to}")
    collector = Collector(keep=1000)
    for cpus in (1, 2):
        assert collector.snapshot(Resources(cpus), {}, 60).unlisted.partition(",")[0] == unlisted
    (query,) = [line for line in (tmp_path / "calls").read_text().splitlines() if line.startswith("condor_status")]
    assert "DynamicSlot =!= true" in query


def test_a_collector_that_has_just_failed_is_not_asked_again(tool, tmp_path):
    tool("condor_status", "echo busy >&2; exit 1")
    collector = Collector(keep=1000)
    for _ in range(2):
        with pytest.raises(tools.CondorError, match="busy"):
            collector.snapshot(Resources(1), {}, 60)
    assert (tmp_path / "calls").read_text().count("\n") == 1


def test_a_login_nodes_files_are_not_forced_on_the_schedds_host(tmp_path, monkeypatch):
    (tmp_path / "shared").touch()
    mine = {
        "TMPDIR": str(tmp_path),
        "KRB5CCNAME": f"FILE:{tmp_path}/shared",
        "X509_USER_PROXY": f"{tmp_path}/shared",
        "CONDOR_CONFIG": "/only/on/the/login/node",
    }
    for name, value in mine.items():
        monkeypatch.setenv(name, value)

    def stewards_view():
        script = "\n".join([*environment_lines(), "env"])
        printed = subprocess.check_output(["sh", "-c", script], env={"KRB5CCNAME": "the schedd's"}, text=True)
        return {name: value for name, _, value in (line.partition("=") for line in printed.split("\n")) if name in mine}

    assert stewards_view() == mine
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["Linux", "a-login-node", "", "", ""]))
    assert stewards_view() == {"KRB5CCNAME": "the schedd's", "X509_USER_PROXY": mine["X509_USER_PROXY"]}


def test_a_python_that_only_the_login_node_has_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["Linux", "a-login-node", "", "", ""]))
    dag = roost.Experiment({"steps": {"a": {"run": "true"}}}, folder=tmp_path).compile()
    done = subprocess.run([dag.with_name("steward")], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "isn't on the schedd's host" in done.stderr and "--attached" in done.stderr


@pytest.mark.parametrize("ending", ["Job submit try 1/6 failed, will try again", "Node submit failed after 1 try."])
def test_the_schedds_reason_for_refusing_the_steward_is_the_runs_error(here, ending):
    here.experiment("[steps.a]\nrun = 'true'")
    here.roost("compile", "exp.toml")
    (folder,) = here.results.glob(".roost/dag/*")
    lines = ["Submitting HTCondor Node steward job(s)...", "Failed to submit job steward: SCHEDD:2:No tag.", ending]
    log = "".join(f"01/04/27 12:00:00 {line}\n" for line in [*lines, "ERROR: the following job(s) failed:"])
    (folder / "roost.dag.dagman.out").write_text(log)
    assert "refuses the steward's job (SCHEDD:2:No tag.);" in here.status()["error"]
    (folder / "roost.dag.dagman.out").write_text(f"{log}assigned HTCondor ID (2.0.0)\n")
    assert here.status()["error"] is None


def test_a_steward_that_stays_idle_is_explained(tmp_path):
    dagman = {"JobStatus": tools.RUNNING}
    steward = {"JobStatus": tools.IDLE, "RoostSteward": True, "EnteredCurrentStatus": time.time() + 1000}
    assert not list(dag_waits.why_idle([dagman, steward], tmp_path))
    (wait,) = dag_waits.why_idle([dagman, steward | {"EnteredCurrentStatus": time.time() - 1000}], tmp_path)
    assert wait.startswith("the steward's job has been idle") and "--attached" in wait


def test_the_stewards_job_says_whose_it_is_but_has_no_tasks_limits(here):
    here.env["XDG_CONFIG_HOME"] = str(here.folder)
    here.write("roost/config.toml", """[defaults.condor]\n"+ProjectName" = '"p"'\n"+JobFlavour" = '"espresso"'""")
    here.experiment("[steps.a]\nrun = 'true'\ncondor = { accounting_group = 'g', requirements = 'HasGPU' }")
    here.roost("compile", "exp.toml")
    (text,) = [path.read_text() for path in here.results.glob(".roost/dag/*/steward.sub")]
    assert '+ProjectName = "p"\n' in text and "accounting_group = g\n" in text
    assert "JobFlavour" not in text and "HasGPU" not in text
