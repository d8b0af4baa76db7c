from roost.common.resources import Resources
from roost.runner.serving.sharing import Demand, share_out


def demand(step, cpus=1, gpus=0, memory=0, tasks=99, cores=0, last_start=0):
    return Demand(step, Resources(cpus, gpus, memory), tasks, cores, last_start)


def test_cores_go_to_the_step_with_the_fewest():
    assert share_out([demand("a", cores=2), demand("b", last_start=1)], Resources(4)) == ["b", "b", "a", "b"]


def test_among_equals_the_step_that_has_waited_longest_goes_first():
    assert share_out([demand("a", last_start=2), demand("b", last_start=1)], Resources(1)) == ["b"]


def test_what_one_step_cannot_use_goes_to_another():
    assert share_out([demand("a", tasks=1), demand("b"), demand("c", tasks=0)], Resources(4)) == ["a", "b", "b", "b"]


def test_a_step_with_nothing_running_that_lacks_only_cores_holds_others_back():
    assert share_out([demand("wide", cpus=4), demand("a", cores=1)], Resources(3)) == []


def test_but_not_one_that_is_running_or_lacks_something_else():
    free = Resources(1, 0, 5)
    for wide in (demand("w", cpus=2, cores=2), demand("w", cpus=2, gpus=1), demand("w", cpus=2, memory=6)):
        assert share_out([wide, demand("a", cores=3)], free) == ["a"]


def test_a_step_whose_turn_comes_before_a_wide_one_fills_the_cores():
    demands = [demand("a", last_start=1), demand("wide", cpus=4, last_start=2), demand("b", last_start=3)]
    assert share_out(demands, Resources(4)) == ["a"] * 4


def test_a_hurried_step_goes_before_the_later_steps_of_its_stream():
    maker = demand("maker", tasks=2, last_start=3)._replace(is_hurried=True)
    middle = demand("middle", tasks=1, last_start=1)._replace(upstream=["maker"])
    last = demand("last", tasks=1, last_start=2)._replace(upstream=["middle", "maker"])
    assert share_out([maker, middle, last], Resources(4)) == ["maker", "maker", "last", "middle"]


def test_a_later_step_of_a_stream_goes_first_and_takes_only_its_own_turns_from_others():
    reader = demand("reader", tasks=3, last_start=2)._replace(upstream=["maker"])
    starts = share_out([demand("maker"), reader, demand("other", last_start=1)], Resources(7))
    assert starts == ["other", "reader", "other", "reader", "other", "reader", "maker"]
