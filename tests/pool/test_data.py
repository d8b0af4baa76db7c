"""Data moves once, or not at all."""

import hashlib
import os

import pytest

from roost.backends.condor.bundle import write_packed_runner
from tests.lab import eventually

MB = 1 << 20


def sent_by(lab, host="ap"):
    return lab.pool.traffic()[host]["sent"]


def place(lab, files):
    """Put files, each holding its own number, on the hosts' disks."""
    for number, hosts in files.items():
        for host in hosts:
            (lab.pool.disk(host) / f"data/{number}.dat").write_text(f"{number}\n")


def test_a_large_input_leaves_the_access_point_once_and_then_never(there):
    data = os.urandom(30 * MB)
    there.write("data", data)
    there.experiment(f"""
        [vars]
        salt = 1
        [steps.a]
        each_host = true
        sweep.i = [1, 2, 3]
        inputs = ["data"]
        cache_dir = "/scratch"
        run = '''
            echo "{hashlib.sha256(data).hexdigest()}  data" | sha256sum -c
            touch "@SHARED@/$salt$host"; until [ "$(ls @SHARED@/"$salt"* | wc -l)" = 3 ]; do sleep 0.1; done'''
    """)
    before = sent_by(there)
    there.go()
    assert 30 * MB < sent_by(there) - before < 45 * MB

    victim = next(path for path in (there.pool.disk("ep1") / "scratch").rglob("*") if path.stat().st_size == 2 * MB)
    victim.write_bytes(b"x" * 2 * MB)
    before = sent_by(there)
    there.go("--set", "salt=2")
    write_packed_runner(packed := there.folder / "runner")
    assert sent_by(there) - before - 6 * packed.stat().st_size < 4 * MB, "only the altered blob is sent again"
    assert len(there.csv("a")) == 9


@pytest.mark.newest
def test_what_a_task_leaves_in_its_jobs_sandbox_stays_on_the_host(there):
    there.experiment("""
        [steps.a]
        sweep.host = ["ep1", "ep2"]
        on = "$host"
        run = '''
            head -c 20000000 /dev/urandom > "$_CONDOR_SCRATCH_DIR/litter"
            touch "@SHARED@/$host"
            while [ "$host" = ep2 ] && [ ! -e @SHARED@/open ]; do sleep 0.1; done'''
    """)
    before = sent_by(there, "ep1")
    process = there.start()
    eventually(lambda: (there.shared / "ep1").exists() and not list(there.pool.execute_dir("ep1").glob("dir_*")))
    (there.shared / "open").touch()
    there.finish(process)
    assert sent_by(there, "ep1") - before < 2 * MB


def test_firewalled_peers_only_cost_traffic(there):
    there.pool.firewall()
    there.write("data", b"x" * 6 * MB + os.urandom(MB))
    there.experiment("[steps.a]\neach_host = true\ninputs = ['data']\nrun = 'wc -c < data'\ncolumns = ['n']")
    there.go()
    assert there.column("a", "n") == [str(7 * MB)] * 3


def test_tasks_follow_their_own_inputs_through_a_small_cache(there):
    for number in range(6):
        there.write(f"in/{number}", os.urandom(5 * MB))
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 8 }
        sweep.f = { glob = "in/*" }
        inputs = ["$f"]
        cache_dir = "/scratch"
        cache_size = "8MB"
        run = 'sleep 0.4; sha256sum "$f" > sum'
        outputs = ["sum"]
    """)
    there.go()
    for path in there.results.glob("a/*/sum"):
        digest, name = path.read_text().split()
        assert digest == hashlib.sha256((there.folder / name).read_bytes()).hexdigest()
    assert len({(row["f"], row["_host"]) for row in there.rows("a", "--all")}) <= 12, "blind placement gives 18"
    for host in there.pool.hosts:
        files = [path for path in (there.pool.disk(host) / "scratch").rglob("*") if path.is_file()]
        assert sum(path.stat().st_size for path in files) <= 8 * MB + 100


def test_tasks_go_to_their_files_and_only_new_files_run(there):
    homes = {number: [f"ep{number % 3 + 1}"] + ["ep1"] * (number % 5 == 1 and number % 3 > 0) for number in range(60)}
    place(there, homes)
    there.roost("data", "scan", "muons", "/data/*.dat", "--pool")
    there.experiment("""
        [steps.each]
        dataset = "muons"
        run = 'cat "$file"'
        columns = ["n"]

        [steps.grouped]
        dataset = "muons"
        files_per_task = 7
        run = '''[ -z "${file+set}" ]; cat "$@" | tee -a @SHARED@/read | awk '{ s += $1 } END { print s }' '''
        columns = ["sum"]
    """)
    there.go()
    rows = there.rows("each", "--all")
    assert sorted(row["n"] for row in rows) == list(range(60))
    assert all(row["_host"].partition(".")[0] in homes[row["n"]] for row in rows)
    assert sum(row["sum"] for row in there.rows("grouped")) == sum(range(60))

    (there.shared / "read").unlink()
    place(there, {100: ["ep2"], 101: ["ep2"]})
    there.roost("data", "add", "muons", "-", input="host,path\nep2,/data/100.dat\nep2,/data/101.dat\n")
    there.go()
    assert sorted((there.shared / "read").read_text().split()) == ["100", "101"]
    assert sum(row["sum"] for row in there.rows("grouped")) == sum(range(60)) + 201


def test_replicas_then_urls_take_over_and_the_rest_fails_by_name(there):
    place(there, {1: ["ep3"], 2: ["ep3", "ep1"], 3: ["ep3"], 4: ["ep2"], 6: ["ep3", "ep2"]})
    (there.shared / "3.dat").write_text("3\n")
    table = [
        *("1,ep3,/data/1.dat,", "2,ep3,/data/2.dat,", "2,ep1,/data/2.dat,"),
        f"3,ep3,/data/3.dat,file://{there.shared}/3.dat",
        *("4,ep1,/data/4.dat,", "4,ep2,/data/4.dat,", "5,ep1,/data/5.dat,", "6,ep3,/data/6.dat,", "6,ep2,/data/6.dat,"),
    ]
    there.roost("data", "add", "d", "-", input="\n".join(["name,host,path,url", *table]))
    there.experiment("""
        [steps.a]
        dataset = "d"
        host_wait = "5s"
        run = '[ "$ROOST_HOST" != ep3.pool.test ] || { touch @SHARED@/at-ep3; sleep 500; }; cat "$file"'
        columns = ["n"]
    """)
    process = there.start(env={"ROOST_PATIENCE": "0.25"})
    eventually((there.shared / "at-ep3").exists)
    there.pool.crash("ep3")
    there.finish(process, expect=1)
    assert there.column("a", "n") == ["2", "3", "4", "6"]
    lost, lacking = there.column("a", "_error", "missing.csv")
    assert "1 can't be reached: ep3.pool.test has been absent" in lost
    assert "5 can't be reached: ep1.pool.test lacks it" in lacking
    there.assert_tidy(["ep1", "ep2"])


def test_a_busy_host_is_waited_for(there):
    hog = 'executable = /bin/sleep\narguments = 600\nrequest_cpus = 2\nrequirements = Machine == "ep1.pool.test"\n'
    there.command("condor_submit", "-", input=hog + "should_transfer_files = YES\nqueue\n")
    eventually(lambda: there.pool.queue()[0]["JobStatus"] == 2)
    there.experiment("[steps.a]\non = 'ep1'\nhost_wait = '1s'\nrun = 'true'")
    process = there.start()
    eventually(lambda: any("queued for 4" in wait and "ep1" in wait for wait in there.status("a").get("waits", ())))
    there.command("condor_rm", "-constraint", 'Cmd == "/bin/sleep"')
    there.finish(process)
    assert there.rows("a", "--all")[0]["_host"] == "ep1.pool.test"


def test_drain_waits_for_all_that_needs_a_host(there):
    there.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 2000 }
        run = ['touch "@SHARED@/at-$ROOST_HOST"; [ -e @SHARED@/open ] || sleep 0.4', '@TALLY@']

        [steps.gate]
        on = "submit"
        run = "until [ -e @SHARED@/later ]; do sleep 0.1; done"

        [steps.only_there]
        after = ["gate"]
        on = "ep2"
        run = "touch @SHARED@/was-there"
    """)
    process = there.start()
    eventually((there.shared / "at-ep2.pool.test").exists)
    assert "only_there" in there.roost("drain", "exp.toml", "ep2").stdout
    waiting = there.popen("roost", "drain", "exp.toml", "ep2", "--wait")
    eventually(lambda: not there.status("a")["hosts"].get("ep2.pool.test"))
    assert waiting.poll() is None
    (there.shared / "later").touch()
    assert "is drained" in there.finish(waiting).stdout
    assert (there.shared / "was-there").exists()
    done_there = len(list(there.shared.glob("*.ep2.pool.test.*")))
    done = there.status("a")["done"]
    eventually(lambda: there.status("a")["done"] > done + 10)
    assert len(list(there.shared.glob("*.ep2.pool.test.*"))) == done_there

    there.roost("drain", "exp.toml", "ep2", "--undo")
    eventually(lambda: len(list(there.shared.glob("*.ep2.pool.test.*"))) > done_there)
    (there.shared / "open").touch()
    there.finish(process)
    assert len(there.csv("a")) == 2000
