"""Steps whose tasks choose their own resources."""

from roost.common.resources import Resources
from roost.scheduler.actions import Submit
from tests.scheduler.rig import GB, Rig

SMALL, WIDE, WITH_GPU = Resources(1, 0, GB), Resources(4, 0, 4 * GB), Resources(1, 1, GB)


def opened(needs, **policy):
    rig = Rig(a=4, b=4)
    rig.open(len(needs), memory=1 << 20, needs=needs, chosen=frozenset(["cpus", "gpus", "memory"]), **policy)
    return rig


def start(rig, name, need):
    """A job of that size, which gets just what it asked for."""
    job = next(job for job, request in rig.queue.items() if request.profile.need == need)
    del rig.queue[job]
    rig.runners[name] = (job, "a", need._replace(disk=9 * GB))
    rig.report(name)
    rig.report(name)


def test_jobs_are_asked_for_size_by_size_and_take_only_what_fits():
    needs = [WIDE, SMALL, WITH_GPU, WIDE, SMALL]
    rig = opened(needs)
    assert {each.size._replace(disk=0): each.jobs for each in rig.take(Submit)} == {WIDE: 2, SMALL: 2, WITH_GPU: 1}
    for name, need in (("small", SMALL), ("gpu", WITH_GPU), ("wide", WIDE)):
        start(rig, name, need)
        assert [needs[task] for task in rig.tasks(name)] == [need]
    rig.finish("gpu")
    assert rig.tasks("gpu") == []  # its GPU isn't kept for tasks that don't use it
    for _ in range(2):
        rig.finish("wide")
    assert all(rig.ledger.result(task) for task in (0, 3))


def test_a_task_too_large_for_every_host_fails_alone():
    rig = opened([SMALL, Resources(1, 0, 99 * GB)], host_wait=10)
    start(rig, "small", SMALL)
    rig.wait(2)
    assert "a task waits, as no machine can run it: no slot has 99 GB of memory" in rig.waits()
    rig.wait(15)
    assert rig.errors() == {1: "no machine can run it: no slot has 99 GB of memory"} and rig.tasks("small") == [0]
    assert rig.requests() == []


def test_max_runners_counts_jobs_of_every_size():
    rig = opened([WITH_GPU, WITH_GPU, WIDE, SMALL], max_runners=2)
    rig.wait(3)
    assert len(rig.requests()) == 2
