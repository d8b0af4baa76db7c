"""The fast queue's recipe: roost's tasks suspend the batch jobs that fill a pool, which then carry on."""

from contextlib import suppress
from pathlib import Path

import pytest

from tests.lab import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/fast-queue"
PRIMES_BELOW_EACH_MILLION = [78498, 148933, 216816, 283146, 348513, 412849]
RUNNING = 2


def assert_counts_are_right(lab):
    counts = [row["primes"] for row in lab.rows("count")]
    assert [sum(counts[: n + 1]) for n in range(len(counts))] == PRIMES_BELOW_EACH_MILLION


def test_the_experiment_also_runs_without_a_pool(here):
    here.copy_in(EXAMPLE)
    here.go()
    assert_counts_are_right(here)


@pytest.mark.site(hosts=2, config=(EXAMPLE / "fast-queue.conf").read_text())
def test_batch_jobs_are_suspended_and_resume(there):
    pool = there.pool

    def batch_jobs():
        return [job for job in pool.queue() if job["Owner"] == "bob"]

    def batch_states():
        """As the kernel has them: T is stopped."""
        pids = [p.pid for host in pool.hosts for p in pool.processes(host, ["bob"])]
        with suppress(OSError):  # one has just ended
            return [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] for pid in pids]

    cores = len(pool.hosts) * pool.site.cpus
    batch = "executable = /bin/sleep\narguments = 1000\ntransfer_executable = false\nshould_transfer_files = YES\n"
    # One more than fits, which must not get a fast slot.
    pool.run(["condor_submit", "-"], user="bob", input=f"{batch}request_disk = 1024\nqueue {cores + 1}\n", check=True)
    eventually(lambda: [job["JobStatus"] for job in batch_jobs()].count(RUNNING) == cores)
    eventually(lambda: batch_states() == ["S"] * cores)
    before = {process.pid for host in pool.hosts for process in pool.processes(host, ["bob"])}

    there.copy_in(EXAMPLE)
    # Tasks wait at a gate, so that the suspension can be seen however fast they are.
    there.edit("'''seq", f"'''until [ -e {there.shared}/gate ]; do sleep 0.1; done; seq")
    run = there.start()
    eventually(lambda: batch_states() == ["T"] * cores, 40)
    (there.shared / "gate").touch()
    there.finish(run)
    assert_counts_are_right(there)

    eventually(lambda: batch_states() == ["S"] * cores, 40)
    assert {process.pid for host in pool.hosts for process in pool.processes(host, ["bob"])} == before
    assert sorted(job["NumJobStarts"] for job in batch_jobs()) == [0] + [1] * cores
