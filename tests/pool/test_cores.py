"""What a task gets of a pool that others use too, and what goes back."""

import pytest

from tests.lab import eventually


@pytest.mark.newest
def test_tasks_get_what_plain_jobs_would_and_idle_cores_go_back(there):
    there.experiment("""
        [defaults]
        sweep.i = { from = 1, to = 12 }
        columns = ["tmp", "var_tmp", "home"]
        run = '''
            case "$HOME" in /home/* | /root) HOME=$TMPDIR ;; esac  # a newer HTCondor gives every job the real one
            for folder in /tmp /var/tmp "$HOME"; do echo "$i" >> "$folder/seen"; wc -l < "$folder/seen"; done | xargs'''
        [steps.plain]
        [steps.with_setup]
        after = ["plain"]
        setup = "echo 1 > /tmp/tool"
        run = '[ ! -e /tmp/seen ]; touch /tmp/seen; echo "$(cat /tmp/tool) 1 1"'
        [steps.tail]
        after = ["with_setup"]
        run = 'until [ "$i" != 1 ] || [ -e @SHARED@/go ]; do sleep 0.2; done; echo 1 1 1'
    """)
    process = there.start()
    eventually(lambda: there.status("tail").get("done") == 11 and len(there.runners()) == 1)
    [job] = there.runners()
    assert (job["RequestCpus"], job["RequestMemory"], type(job["RequestDisk"])) == (1, 2048, int)
    eventually(lambda: there.status("tail")["seconds_overdue"])
    assert there.status("tail")["seconds_left"] >= 2
    assert "far longer than most" in there.roost("status", "exp.toml").text
    (there.shared / "go").touch()
    there.finish(process)
    for step in ("plain", "with_setup"):
        assert {(row["tmp"], row["var_tmp"], row["home"]) for row in there.rows(step)} == {(1, 1, 1)}


def test_cores_with_little_memory_beside_them_are_used_and_no_task_fails_for_it(there):
    pool = there.pool
    hog = "executable = /bin/sleep\narguments = 600\nrequest_memory = 3840\nshould_transfer_files = YES\nqueue 3\n"
    pool.run(["condor_submit", "-"], user="bob", input=hog, check=True)
    free = ["condor_status", "-constraint", "PartitionableSlot", "-af", "Memory"]
    eventually(lambda: pool.run(free).stdout.split() == ["256"] * 3)
    there.experiment("""
        [steps.small]
        sweep.i = [1, 2, 3]
        run = 'touch "@SHARED@/$i"; until [ "$(ls @SHARED@ | wc -l)" = 3 ]; do sleep 0.2; done'
        [steps.large]
        after = ["small"]
        sweep.i = [1, 2]
        run = '''python3 -c "import time; b = b'x' * (300 << 20); time.sleep(2)"'''
    """)
    process = there.start()
    eventually(lambda: there.status("small").get("done") == 3)
    eventually(lambda: "later ones get 2 GB" in there.roost("history", "exp.toml").text)
    pool.run(["condor_rm", "bob"], user="bob", check=True)
    there.finish(process)
    assert len(there.rows("large")) == 2
