"""The test pool is what the other tests take it for."""

import errno
from pathlib import Path

import pytest

from testpool import Pool, wait_for
from testpool.layout import CHECKOUT


def submit(pool: Pool, script: str, host: str = "ep1") -> Path:
    folder = pool.workdir()
    (folder / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "job.sh").chmod(0o755)
    job = f'executable = job.sh\noutput = out\nlog = log\nrequirements = Machine == "{host}.pool.test"\n'
    pool.run(["condor_submit"], input=f"{job}should_transfer_files = yes\nqueue\n", cwd=folder, check=True)
    return folder


def job_output(pool: Pool, script: str, host: str = "ep1") -> list[str]:
    folder = submit(pool, script, host)
    wait_for(lambda: not pool.queue(), "the job to end")
    return (folder / "out").read_text().split()


def reaches(pool: Pool, source: str, target: str) -> bool:
    connect = ["timeout", "1", "bash", "-c", f": </dev/tcp/{target}/9618"]
    return pool.run(connect, host=source).returncode == 0


def test_a_job_runs_as_its_owner_and_sees_only_its_own_host(pool):
    (pool.disk("ep2") / "data/here").touch()
    (pool.disk("ep1") / "data/elsewhere").touch()
    hidden = [pool.workdir(), CHECKOUT / "pyproject.toml", pool.disk("ep1")]
    script = "whoami; hostname; ls /data; command -v roost; ls -d " + " ".join(map(str, hidden))
    assert job_output(pool, script, "ep2") == ["alice", "ep2", "here"]


def test_alice_has_roost_on_the_access_point_only(pool):
    assert pool.run(["which", "roost"]).returncode == 0
    assert pool.run(["which", "roost"], host="ep1").returncode != 0
    pool.run([pool.python, "-c", "import roost, numpy, uproot, optuna, fsspec_xrootd, XRootD"], check=True)


def test_traffic_is_counted_by_direction(pool):
    before = pool.traffic()
    job_output(pool, "head -c 5000000 /dev/zero")
    after = pool.traffic()
    assert after["ep1"]["sent"] - before["ep1"]["sent"] > 5e6
    assert after["ap"]["received"] - before["ap"]["received"] > 5e6
    assert after["ap"]["sent"] - before["ap"]["sent"] < 1e6


def test_cables_and_firewalls(pool):
    assert reaches(pool, "ep1", "ep2")
    pool.firewall()
    assert not reaches(pool, "ep1", "ep2")
    assert reaches(pool, "ep1", "ap")
    pool.unplug("ep3")
    assert not reaches(pool, "ap", "ep3")
    pool.plug("ep3")
    wait_for(lambda: reaches(pool, "ap", "ep3"), "ep3 to answer")
    pool.reset()
    assert reaches(pool, "ep1", "ep2")


def test_a_job_outlives_the_schedd_and_the_access_point_but_not_its_host(pool):
    submit(pool, "exec sleep 300")
    [job] = wait_for(lambda: [p for p in pool.processes("ep1") if p.command == "sleep 300"], "the job to start")
    for fault in (pool.restart_schedd, pool.reboot):
        fault()
        assert len(pool.queue()) == 1
        assert [process.pid for process in pool.processes("ep1")] == [job.pid]
    pool.crash("ep1")
    assert not pool.processes("ep1")
    pool.boot("ep1")
    wait_for(lambda: reaches(pool, "ap", "ep1"), "ep1 to answer")


def test_one_host_can_lack_python(pool):
    pool.hide_python("ep1")
    assert job_output(pool, "command -v python3 || echo none") == ["none"]
    assert pool.run(["python3", "-V"], host="ep2").returncode == 0


def test_disks_can_fill(pool):
    pool.small_disk("ep1", "2m")
    assert job_output(pool, "head -c 3000000 /dev/zero >big || full=yes; rm big; echo $full") == ["yes"]
    folder = pool.workdir(size="1m")
    assert "No space" in pool.run(["sh", "-c", "head -c 2000000 /dev/zero >big"], cwd=folder).stderr
    with pytest.raises(OSError) as error:
        (folder / "more").write_text("x")
    assert error.value.errno == errno.ENOSPC


@pytest.mark.site(hosts=2, static_slots=True, nobody=True, rate="200mbit", host_config={"ep2": "NUM_CPUS = 1"})
def test_a_site_of_another_kind(pool):
    slots = pool.run(["condor_status", "-af", "Name"]).stdout.split()
    assert sorted(slots) == ["slot1@ep1.pool.test", "slot1@ep2.pool.test", "slot2@ep1.pool.test"]
    assert job_output(pool, "whoami") == ["nobody"]
