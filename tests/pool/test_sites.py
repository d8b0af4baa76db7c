"""Pools that differ from the usual one."""

import os
import stat
import subprocess

import pytest

from tests.lab import eventually

STRICT = "ENABLE_CHIRP_IO = false\nSUBMIT_ALLOW_GETENV = false\nSTART_LOCAL_UNIVERSE = false"


@pytest.mark.site(config=STRICT, nobody=True)
@pytest.mark.newest
def test_a_strict_site_runs_the_same_file(there):
    there.pool.firewall()
    there.write("data", os.urandom(3 << 20))
    there.write("tune.py", "def propose(rows): return [{'i': 100}]\n")
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 60 }
        inputs = ["data"]
        pass_env = ["TOKEN"]
        rounds = { call = "tune.py:propose", max = 2 }
        run = '[ "$(id -un)$TOKEN" = nobodysecret ]; [ "$i" != 7 ]; echo "$i" > out; echo $(( $(wc -c < data) + i ))'
        columns = ["n"]
        outputs = ["out"]
        allow_failures = 1

        [steps.nested]
        experiment = "inner.toml"
    """)
    there.experiment("[steps.hosts]\neach_host = true\nrun = '[ $host = $ROOST_HOST ]'", "inner.toml")
    there.go(env={"TOKEN": "secret"})
    expected = [i for i in (*range(1, 61), 100) if i != 7]
    assert there.column("a", "n") == [str((3 << 20) + i) for i in expected]
    assert all((there.results / f"a/i={i}/out").read_text() == f"{i}\n" for i in expected)
    assert there.column("nested/hosts", "host") == there.hosts

    there.experiment("[turnstiles]\nnfs = 1\n[steps.a]\nrun = { shell = 'true', turnstile = 'nfs' }")
    assert "need Chirp" in there.go(expect=2).text
    report = there.roost("doctor").stdout
    assert "Chirp: switched off" in report and "getenv: forbidden" in report and "run as nobody" in report


def test_doctor_says_what_the_pool_allows(there):
    report = there.roost("doctor").stdout
    for finding in ("HTCondor 2", "Chirp: works", "peer connections: work", "python3: 3.", "/scratch"):
        assert finding in report
    assert "/tmp" not in report, "a job's /tmp is its own"
    there.assert_tidy()


@pytest.mark.site(hosts=2, cpus=3, static_slots=True)
def test_static_slots_are_all_used_and_share_their_inputs(there):
    there.write("data", os.urandom(20 << 20))
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 40 }
        memory = "500MB"
        inputs = ["data"]
        run = '''
            touch "@SHARED@/$ROOST_HOST-$_CONDOR_SLOT"
            until [ "$(ls @SHARED@ | wc -l)" = 7 ]; do sleep 0.2; done
            grep -E '^(RequestMemory|MemoryProvisioned) =' "$_CONDOR_JOB_AD" >&2'''
        timeout = "60s"
    """)
    before = there.pool.traffic()
    process = there.start()
    eventually(there.runners)
    asked = there.command("condor_q", "-constraint", "RoostRunner =!= undefined", "-af", "RequestMemory").stdout
    assert set(asked.split()) == {"500"}
    (there.shared / "asked").touch()  # and a file from each of the six slots
    there.finish(process)
    after = there.pool.traffic()
    for host in there.pool.hosts:
        assert after[host]["received"] - before[host]["received"] < 1.3 * (20 << 20)


@pytest.mark.newest
def test_a_runner_takes_no_more_than_it_needs(there):
    there.experiment("""
        [defaults]
        run = '''awk '/^Cpus =/ { c = $3 } /^Memory =/ { m = $3 } END { print c, m, ENVIRON["OMP_NUM_THREADS"] }' \\
            "$_CONDOR_MACHINE_AD"'''
        columns = ["cores", "megabytes", "threads"]
        max_runners = 1
        sweep.i = [1, 2, 3]
        [steps.small]
        memory = "512MB"
        tasks_per_runner = 2
        [steps.large]
        memory = "3GB"
        condor."+Large" = "true"  # so that it has a runner of its own
        [steps.wide]
        cpus = 2
        memory = "1GB"
    """)
    there.go()
    seen = {step: {tuple(row.values())[1:] for row in there.rows(step)} for step in ("large", "wide")}
    assert seen == {"large": {(1, 3072, 1)}, "wide": {(2, 1024, 2)}}
    assert {tuple(row.values())[1:] for row in there.rows("small")} == {(2, 1024, 1)}


@pytest.mark.site(
    hosts=1,
    cpus=4,
    config="MACHINE_RESOURCE_GPUs = GPU-a, GPU-b\nENVIRONMENT_FOR_AssignedGPUs = CUDA_VISIBLE_DEVICES=/CUDA//",
)
def test_each_task_sees_only_its_own_gpu(there):
    there.experiment("""
        [steps.a]
        sweep.i = [1, 2, 3, 4]
        gpus = 1
        run = '''mkdir "@SHARED@/$CUDA_VISIBLE_DEVICES"; sleep 1; rmdir "@SHARED@/$CUDA_VISIBLE_DEVICES"
            echo "{\\"gpu\\": \\"$CUDA_VISIBLE_DEVICES\\"}"'''
        columns = "json"
    """)
    there.go()
    assert set(there.column("a", "gpu")) == {"GPU-a", "GPU-b"}


@pytest.mark.site(hosts=1, config='START = TARGET.Owner =!= "alice"')
def test_a_host_that_refuses_our_jobs_is_not_called_busy(there):
    there.experiment("[steps.a]\nrun = 'true'")
    there.roost("submit", "exp.toml", env={"ROOST_PATIENCE": "0.02"})
    eventually(lambda: any("there is room on ep1" in wait for wait in there.status("a")["waits"]))
    there.roost("cancel", "exp.toml")
    there.assert_tidy()


def test_secrets_and_scratch_are_private(there):
    there.write("data", os.urandom(2 << 20))
    there.experiment("""
        [steps.a]
        on = "ep1"
        inputs = ["data"]
        pass_env = ["TOKEN"]
        scratch_dir = "/scratch"
        cache_dir = "/scratch"
        keep_scratch = "always"
        run = 'echo "$TOKEN" >&2; touch @SHARED@/in; until [ -e @SHARED@/open ]; do sleep 0.1; done'

        [steps.planted]
        on = "ep2"
        scratch_dir = "/scratch"
        run = "true"
        allow_failures = 1
    """)
    uid = there.command("id", "-u").stdout.strip()
    there.pool.run(["mkdir", "-m", "777", f"/scratch/roost-{uid}"], host="ep2", user="bob", check=True)
    process = there.start(env={"TOKEN": "hunter2hunter2"})
    eventually((there.shared / "in").exists)
    assert "hunter2" not in str(there.pool.queue()) and "PRIVATE KEY" not in str(there.pool.queue())
    assert stat.S_IMODE((there.results / ".roost").stat().st_mode) == 0o700
    assert stat.S_IMODE((there.results / ".roost/secrets.json").stat().st_mode) == 0o600
    found = there.pool.run(["find", "/scratch", "-type", "f"], host="ep1", user="bob")
    assert found.stdout == "" and "Permission denied" in found.stderr
    (there.shared / "open").touch()
    there.finish(process)
    there.assert_tidy()
    there.roost("report", "exp.toml")
    holders = [path for path in there.folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert holders == []
    assert f"/scratch/roost-{uid}" in there.rows("planted", "--all")[0]["_error"]

    host, _, kept = there.roost("logs", "exp.toml", "a", "--scratch").stdout.strip().partition(":")
    assert host == "ep1.pool.test" and there.pool.path("ep1", f"{kept}/data").exists()
    there.pool.run(["rmdir", f"/scratch/roost-{uid}"], host="ep2", user="bob", check=True)
    there.roost("clean", "exp.toml")
    assert sum(path.stat().st_size for path in (there.pool.disk("ep1") / "scratch").rglob("*") if path.is_file()) < 100


def test_a_users_dag_runs_as_a_step_from_an_awkward_folder(there):
    there.write(
        "old/hello.sub", "universe = local\nexecutable = /bin/sh\narguments = \"-c 'echo hi >> said'\"\nqueue\n"
    )
    there.write("old/old.dag", "JOB hello hello.sub\n")
    old = there.folder / "old"
    subprocess.run(["chown", "-R", "alice:", old], check=True)
    there.folder /= "my $(runs), 'new'"
    there.experiment("""
        [steps.old]
        dag = "../old/old.dag"
        [steps.new]
        after = ["old"]
        run = "echo 1"
        columns = ["n"]
    """)
    there.go()
    there.go()
    assert (old / "said").read_text() == "hi\n" and there.rows("new") == [{"n": 1}]
    assert "only runs on a pool" in there.roost("run", "exp.toml", expect=2).text


def test_two_users_and_two_runs_share_a_host(there):
    text = """
        [steps.a]
        on = "ep1"
        inputs = ["data"]
        scratch_dir = "/scratch"
        cache_dir = "/scratch"
        run = 'cp data mine; sleep 1; cat mine'
        columns = ["n"]
    """
    runs = []
    for number, user in enumerate(["alice", "alice", "bob"]):
        folder = there.pool.workdir(user=user)
        (folder / "exp.toml").write_text(text)
        (folder / "data").write_text(str(number))
        runs.append((folder, there.pool.popen(["roost", "submit", "--wait", "exp.toml"], user=user, cwd=folder)))
    for number, (folder, process) in enumerate(runs):
        there.finish(process)
        assert (folder / "exp.results/a/results.csv").read_text() == f"n\n{number}\n"
    assert len(list((there.pool.disk("ep1") / "scratch").iterdir())) == 2
    there.assert_tidy()


@pytest.mark.site(hosts=1, config="SUBMIT_REQUIREMENT_NAMES = closed\nSUBMIT_REQUIREMENT_closed = false")
def test_a_schedd_that_refuses_the_dag_is_quoted_with_the_tool_that_it_refused(there):
    there.experiment("[steps.a]\nrun = 'true'")
    text = there.go(expect=2).text
    assert "condor_submit_dag failed" in text and "closed" in text
