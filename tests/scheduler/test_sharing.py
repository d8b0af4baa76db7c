"""Several steps on one fleet."""

import pytest

from roost.scheduler.actions import Assign, Close, Dismiss, Hurry, ListHosts, Note, Open, Settled, Submit
from tests.scheduler.rig import GB, Rig, profile


def after_one_step(cores=2, **first):
    """A runner that has finished a step, while another is expected."""
    rig = Rig(a=cores)
    rig.expect(profile())
    rig.open(1, **first)
    rig.join("a")
    while rig.tasks("a"):
        rig.finish("a")
    assert [each.step for each in rig.take(Settled)] == ["s"]
    rig.close()
    assert [(each.step, each.runner) for each in rig.take(Close)] == [("s", "a")]
    rig.actions.clear()
    return rig


def test_the_next_step_takes_the_same_runner_and_the_same_list_of_hosts():
    rig = after_one_step()
    rig.wait(20)
    rig.open(2, "next")
    opening, assign = rig.take(Open, Assign)
    assert (type(opening), opening.slots, assign.step, assign.tasks) == (Open, 2, "next", [0, 1])
    assert not rig.take(Submit, Dismiss, ListHosts)


def test_a_runner_waits_half_a_minute_for_a_later_step_and_not_at_all_for_one_that_it_cannot_serve():
    rig = after_one_step()
    rig.wait(35)
    assert rig.take(Dismiss)
    rig = after_one_step()
    rig.expect(profile("other"))
    rig.wait(4)
    assert rig.take(Dismiss)


@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        ({}, {"cpus": 2}, True),
        ({}, {"memory": 3 * GB}, True),
        ({}, {"memory": 5 * GB}, False),
        ({}, {"kind": "other"}, False),
        ({}, {"gpus": 1}, False),
        ({"gpus": 1}, {}, False),
        ({"memory": GB}, {"cpus": 2}, True),
    ],
)
def test_a_runner_serves_only_steps_that_fit_it(first, second, is_shared):
    rig = after_one_step(**first)
    rig.open(1, "next", **second)
    assert (bool(rig.tasks("a", "next")), bool(rig.queue)) == (is_shared, not is_shared)
    rig.wait(4)
    assert bool(rig.take(Dismiss)) != is_shared, "its cores may be what the other job needs"


def test_a_step_without_memory_gets_its_usual_share_on_a_runner_that_was_sized_for_another():
    rig = after_one_step(cores=4, memory=GB)
    rig.open(9, "next")
    assert [each.slots for each in rig.take(Open)] == [2]


def test_free_cores_are_shared_evenly():
    rig = Rig(a=4, b=2)
    rig.open(100, "x")
    rig.open(100, "y")
    rig.join("a")
    rig.join("b")
    assert [len(rig.tasks(runner, step)) for runner in "ab" for step in "xy"] == [2, 2, 1, 1]


def test_a_step_that_has_every_core_makes_room_for_a_new_one():
    rig = Rig(a=2)
    rig.open(10_000, "x", width=2)
    rig.join("a")
    rig.finish("a", step="x")
    rig.open(10_000, "y", width=2)
    assert not rig.tasks("a", "y") and rig.waits("y") == ["it shares its runners with x"]
    rig.finish("a", len(rig.tasks("a", "x")) - 1, step="x")
    assert len(rig.tasks("a", "y")) == 1


def test_more_steps_than_cores_take_turns():
    rig = Rig(a=1)
    rig.open(1000, "x")
    rig.open(1000, "y")
    rig.join("a")
    turns = ""
    for _ in range(30):
        turns += "x" if rig.tasks("a", "x") else "y"
        rig.finish("a", 1, seconds=1, step=turns[-1])
    assert 10 <= turns.count("x") <= 20 and "xy" in turns and "yx" in turns


def test_a_wide_task_is_not_kept_waiting_by_narrow_ones():
    rig = Rig(a=2)
    rig.open(100, "narrow")
    rig.join("a")
    rig.open(1, "wide", cpus=2)
    rig.finish("a", 1, seconds=600, step="narrow")
    assert rig.tasks("a", "wide") == [0]


def test_max_runners_holds_on_a_shared_fleet():
    rig = Rig(a=2, b=2)
    rig.open(100, "free")
    rig.open(100, "limited", max_runners=1)
    rig.join("a")
    rig.join("b")
    assert rig.tasks("a", "limited") and not rig.tasks("b", "limited") and len(rig.tasks("b", "free")) == 2


def test_a_failed_setup_bars_a_host_for_that_step_alone():
    rig = Rig(a=2, b=2)
    rig.open(100, "x")
    rig.open(100, "y")
    rig.join("a")
    rig.report("a", "x", fault="setup failed", running=())
    assert not rig.tasks("a", "x") and len(rig.tasks("a", "y")) == 2
    assert [rig.scheduler.view(step).avoided for step in "xy"] == [{"a": "setup failed"}, {}]


def test_a_host_that_can_run_no_runner_is_avoided_by_later_steps_too():
    rig = Rig(a=1, b=1)
    rig.open(1)
    rig.join("a")
    rig.job_ends("a", cause="it has no python3", fault=True)
    rig.open(1, "later")
    assert rig.scheduler.view("later").avoided == {"a": "it has no python3"}


def test_a_lost_runners_tasks_of_every_step_are_told_with_the_cause():
    rig = Rig(a=2)
    rig.open(1, "x")
    rig.open(1, "y")
    rig.join("a")
    rig.report("a", left="it was told to stop")
    rig.take(Note)
    rig.job_ends("a", held=True, cause="the site wanted it back")
    assert [(each.what, each.step, each.tasks, each.reason) for each in rig.take(Note)] == [
        ("runner lost", "", (), "the site wanted it back"),
        ("evicted", "x", [0], "the site wanted it back"),
        ("evicted", "y", [0], "the site wanted it back"),
    ]


def test_a_later_step_knows_what_a_host_has_cached():
    rig = after_one_step(cores=1)
    rig.report("a", cached=["y"])
    rig.open(3, "next", large_inputs=["x", "y", "z"])
    assert rig.tasks("a", "next") == [1]


def test_a_free_core_goes_to_the_later_step_of_a_stream_and_an_unrelated_step_keeps_its_half():
    rig = Rig(a=4)
    rig.open(9, "maker")
    rig.open(9, "reader", upstream=frozenset(["maker"]))
    rig.open(9, "other")
    rig.join("a")
    assert [len(rig.tasks("a", step)) for step in ("maker", "reader", "other")] == [0, 2, 2]


def test_a_streams_first_step_is_hurried_once_few_tasks_are_left():
    for tasks, hurried in [(99, []), (9, [("maker", "a")])]:
        rig = Rig(a=1)
        rig.open(tasks, "maker")
        rig.join("a")
        rig.finish("a", step="maker")
        rig.open(5, "reader", upstream=frozenset(["maker"]))
        rig.wait(2)
        assert [(each.step, each.runner) for each in rig.take(Hurry)] == hurried


def test_a_free_core_goes_to_the_last_tasks_of_an_earlier_step():
    rig = Rig(a=2)
    rig.open(2, "maker")
    rig.open(9, "reader", upstream=frozenset(["maker"]))
    rig.join("a")
    assert (rig.tasks("a", "maker"), rig.tasks("a", "reader")) == ([0, 1], [])


def test_a_later_step_is_queued_ahead_of_the_tasks_that_an_earlier_one_has_in_hand():
    rig = Rig(a=1)
    rig.open(99, "maker")
    rig.join("a")
    rig.finish("a", step="maker")
    assert len(rig.tasks("a", "maker")) > 1
    rig.open(5, "reader", upstream=frozenset(["maker"]))
    assert rig.tasks("a", "reader") == [0]
