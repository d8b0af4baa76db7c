"""Which runner gets which tasks."""

from roost.scheduler.actions import Assign, TakeBack, Write
from tests.scheduler.rig import Rig


def test_a_new_runner_gets_a_task_for_each_slot_and_the_record_comes_first():
    rig = Rig(a=2)
    rig.open(100)
    rig.join("a")
    write, assign = rig.take(Write, Assign)
    assert (write.record["is"], write.record["tasks"]) == ("assign", [0, 1])
    assert (assign.runner, assign.tasks, assign.first) == ("a", [0, 1], write.record["first"])


def test_bunches_grow_with_what_a_runner_has_done_to_a_second_and_a_half_of_work():
    rig = Rig(a=2)
    rig.open(100_000)
    rig.join("a")
    sizes = []
    for _ in range(4):
        rig.finish("a", seconds=1 / 128)
        sizes.append(len(rig.tasks("a")))
    assert sizes == [2 + 32, 2 + 384, 2 + 384, 2 + 384]


def test_a_runner_of_long_tasks_keeps_one_more_for_each_slot():
    rig = Rig(a=2)
    rig.open(100)
    rig.join("a")
    rig.finish("a", seconds=600)
    assert rig.tasks("a") == [2, 3, 4, 5]


def test_unstarted_tasks_are_taken_back_for_an_idle_runner():
    rig = Rig(a=2, b=2)
    rig.open(30)
    rig.join("a")
    rig.finish("a", seconds=0.01)
    assert len(rig.tasks("a")) == 28
    rig.wait(0.6)
    rig.join("b")
    rig.wait(0.6)
    assert [(each.runner, each.tasks) for each in rig.take(TakeBack)] == [("a", 13)], "half, and asked only once"
    rig.give_back("a", 13)
    assert rig.tasks("b") == [17, 18]


def test_tasks_are_taken_from_a_runner_that_is_slow_to_get_its_inputs():
    rig = Rig(a=1, b=1)
    rig.open(2)
    rig.join("a")
    rig.join("b")
    rig.report("b", ready=False, running=())
    rig.finish("a")
    assert not rig.take(TakeBack)
    rig.wait(1)
    rig.wait(0.5)
    assert [(each.runner, each.tasks) for each in rig.take(TakeBack)] == [("b", 1)]


def test_a_slow_runner_sits_out_the_last_tasks():
    rig = Rig(fast=1, slow=1)
    rig.open(8)
    rig.join("fast")
    rig.join("slow")
    rig.finish("fast", seconds=1)
    rig.finish("slow", seconds=60)
    assert rig.tasks("slow") == [] and len(rig.ledger.pending()) > len(rig.tasks("fast"))


def test_tasks_go_to_the_host_that_has_their_input_cached():
    rig = Rig(a=1, b=1)
    rig.open(4, large_inputs=["w", "x", "y", "z"])
    rig.join("a", cached=["y"])
    rig.join("b")
    assert (rig.tasks("a"), rig.tasks("b")) == ([2], [0])


def test_tasks_that_share_an_input_follow_it():
    rig = Rig(a=1, b=1)
    rig.open(4, large_inputs=["x", "y", "x", "y"])
    rig.join("a")
    rig.join("b")
    assert (rig.tasks("a"), rig.tasks("b")) == ([0], [1])
    rig.finish("b", seconds=600)
    assert rig.tasks("b")[0] == 3


def test_a_host_gets_only_its_own_tasks_and_first_those_that_no_other_can_run():
    rig = Rig(a=2, b=2)
    rig.open(4, homes=[["b"], ["a", "b"], ["b"], ["a"]])
    rig.join("a")
    assert rig.tasks("a") == [3, 1]


def test_a_draining_host_gives_tasks_back_and_gets_only_those_that_need_it():
    rig = Rig(a=1, b=1)
    rig.open(4, homes=[["a"], ["a", "b"], ["a", "b"], ["a"]])
    rig.join("a")
    rig.drain("a")
    assert [each.runner for each in rig.take(TakeBack)] == ["a"]
    rig.finish("a")
    assert rig.tasks("a") == [3]
    rig.finish("a")
    assert rig.tasks("a") == []


def test_a_runner_that_is_closing_gets_no_more():
    rig = Rig(a=2)
    rig.open(10)
    rig.join("a")
    rig.finish("a", 1, closing=True)
    assert rig.tasks("a") == [1]
