"""What jobs ask for, how that is raised, and when their cores go back."""

from roost.common.resources import Resources
from roost.scheduler.actions import Dismiss, Note, Open, Submit, TakeBack
from roost.scheduler.hosts.job_sizes import sizes_for
from roost.scheduler.model import JobRequest, Slot
from tests.scheduler.rig import GB, Rig, profile

MB = 1 << 20
HOST = Resources(16, 0, 64 * GB, 320 * GB)


def slot(cores, memory):
    return Slot(HOST, HOST._replace(cpus=cores, memory=memory))


def asked(jobs, slots, **need):
    """Megabytes, and how many jobs ask for that."""
    return [(size.memory // MB, count) for size, count in sizes_for(JobRequest(profile(**need)), 1, jobs, slots)]


def test_a_job_asks_for_a_cores_share_of_a_typical_machine():
    assert sizes_for(JobRequest(profile()), 1, 5, [slot(0, 0)]) == [(Resources(1, 0, 2 * GB, 4 * GB), 5)]
    small = Slot(Resources(4, 0, 4000 * MB, 8 * GB), Resources(0))
    assert sizes_for(JobRequest(profile(cpus=2)), 1, 5, [small]) == [(Resources(2, 0, 1920 * MB, 2 * GB), 5)]
    assert asked(5, []) == [(1024, 5)]


def test_free_cores_with_little_memory_beside_them_are_used_only_when_needed():
    slots = [slot(2, 8 * GB), slot(4, GB), slot(1, 600 * MB), slot(3, 0)]
    assert asked(2, slots) == [(2048, 2)]
    assert asked(3, slots) == [(512, 1), (2048, 2)]
    assert asked(9, slots) == [(256, 5), (2048, 4)]
    assert asked(9, slots, memory=200 * MB) == [(200, 9)]


def test_a_fixed_width_multiplies_the_request_and_keeps_other_steps_off():
    rig = Rig(a=8, b=3)
    rig.open(100, width=4, memory=GB)
    assert [(each.jobs, each.size.cpus, each.size.memory) for each in rig.take(Submit)] == [(2, 4, 4 * GB)]
    rig.join("a")
    rig.open(100, "narrow")
    assert len(rig.tasks("a")) == 4 and not rig.tasks("a", "narrow")


def test_a_width_that_no_machine_has_is_explained():
    rig = Rig(a=2)
    rig.open(100, width=4)
    assert "no slot has 4 cores" in rig.waits()[0]


def test_an_allowance_that_roost_chose_is_raised_for_free_until_no_machine_has_more():
    rig = Rig(a=1)
    rig.open(1)
    memory, tries = 256 * MB, []
    while not rig.errors():
        tries.append(memory // MB)
        rig.join("a", f"r{len(tries)}", memory=memory)
        rig.finish(f"r{len(tries)}", error="memory")
        rig.wait(5)
        memory = max((each.memory for each in rig.requests()), default=0)
    assert tries == [256, 2048, 4096, 8192]


def test_later_tasks_start_with_what_was_learnt():
    rig = Rig(a=1, b=1)
    rig.open(100)
    rig.join("a", memory=2 * GB)
    rig.join("b", memory=2 * GB)
    rig.finish("b", 1)
    rig.finish("a", error="memory")
    assert "b" in [each.runner for each in rig.take(TakeBack)]
    rig.give_back("b", len(rig.tasks("b")))
    rig.wait(5)
    assert not rig.runners and [each.memory for each in rig.requests()] == [4 * GB] * 2


def test_one_task_that_keeps_growing_raises_the_others_allowance_only_once():
    rig = Rig(a=1)
    rig.open(100)
    for name, memory in (("p", 2 * GB), ("q", 4 * GB)):
        rig.join("a", name, memory=memory)
        assert rig.tasks(name) == [0]
        rig.finish(name, error="memory")
        rig.wait(5)
    assert [each.reason[-8:] for each in rig.take(Note) if each.what == "memory raised"] == ["get 4 GB"]


def test_one_large_task_among_many_changes_nothing_for_the_others():
    rig = Rig(a=1)
    rig.open(100)
    rig.join("a", memory=2 * GB)
    for _ in range(20):
        rig.finish("a", 1, seconds=60)
    rig.finish("a", 1, seconds=60, error="memory")
    rig.finish("a", seconds=60)
    assert not rig.errors() and rig.tasks("a")


def test_a_wide_runner_runs_fewer_tasks_once_they_are_known_to_be_large():
    rig = Rig(a=4)
    rig.open(100, width=4)
    rig.join("a", memory=8 * GB)
    rig.finish("a", 1, error="memory")
    assert [each.slots for each in rig.take(Open)] == [4, 2] and not rig.errors()


def test_a_hold_for_memory_raises_the_allowance_too():
    rig = Rig(a=1)
    rig.open(1)
    rig.join("a", memory=2 * GB)
    rig.job_ends("a", held=True, out_of_memory=True)
    assert [(each.memory, each.alone) for each in rig.requests()] == [(4 * GB, False)]


def test_idle_runners_do_not_wait_for_a_step_that_comes_after_a_straggler():
    rig = Rig(a=1, b=1)
    rig.expect(profile())
    rig.open(2)
    rig.join("a")
    rig.join("b")
    rig.finish("a", seconds=8)
    assert not rig.scheduler.view("s").overdue
    rig.report("b", running=[(rig.attempts("b")[0], 40)])
    rig.wait(4, silent=["b"])
    assert rig.scheduler.view("s").overdue > 40 and [each.runner for each in rig.take(Dismiss)] == ["a"]


def test_a_task_fails_by_name_when_the_only_host_that_is_large_enough_has_gone():
    rig = Rig(a=1)
    rig.open(1, host_wait=100)
    rig.join("a", memory=2 * GB)
    rig.finish("a", error="memory")
    rig.memory = 3 * GB
    rig.wait(300)
    assert rig.errors() == {0: "no machine can run it: no slot has 4 GB of memory"}
