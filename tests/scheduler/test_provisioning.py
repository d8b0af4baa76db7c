"""How many jobs are asked for, and when they go."""

from roost.scheduler import events
from roost.scheduler.actions import Dismiss, Remove, Submit
from roost.scheduler.model import LOCAL_KIND, JobNews, JobState
from tests.scheduler.rig import Rig, profile


def test_enough_jobs_are_asked_for_and_only_once():
    rig = Rig(a=2, b=2, c=2)
    rig.open(3)
    rig.wait(10)
    assert [(each.jobs, each.size.cpus) for each in rig.take(Submit)] == [(3, 1)]


def test_no_more_jobs_are_asked_for_than_fill_the_pool_until_it_might_grow():
    rig = Rig(a=2, b=2, c=2)
    rig.open(1000)
    rig.wait(50)
    assert len(rig.queue) == 6
    rig.wait(15)
    assert len(rig.queue) == 8


def test_max_runners_limits_the_jobs():
    rig = Rig(a=2, b=2, c=2)
    rig.open(1000, max_runners=2)
    assert len(rig.queue) == 2
    rig.join("a")
    rig.join("b")
    rig.wait(100)
    assert sum(each.jobs for each in rig.take(Submit)) == 2
    assert rig.waits() == ["max_runners allows no more than 2 jobs"]


def test_a_job_that_never_speaks_does_not_use_up_max_runners():
    rig = Rig(a=2, b=2)
    rig.open(10, max_runners=1)
    for _ in range(3):
        rig.tell(events.JobsChanged([JobNews(job, JobState.RUNNING, "a") for job in rig.queue]))
        rig.wait(60)
    assert len(rig.queue) == 2 and "HTCondor is starting its jobs on a" in rig.waits()


def test_max_runners_counts_jobs_for_named_hosts_together():
    rig = Rig(a=1, b=1, c=1)
    rig.open(3, homes=[["a"], ["b"], ["c"]], max_runners=1)
    rig.wait(10)
    assert [each.host for each in rig.requests()] == ["a"]


def test_an_idle_runner_and_a_needless_job_go_after_a_moment():
    rig = Rig(a=1, b=1, c=1)
    rig.open(3)
    rig.join("a")
    rig.join("b")
    rig.finish("a")
    rig.finish("a")
    assert not rig.take(Dismiss, Remove)
    rig.wait(5)
    assert [each.runner for each in rig.take(Dismiss)] == ["a"]
    assert [each.job for each in rig.take(Remove)] == ["2.0"]


def test_runners_wait_for_the_next_round():
    rig = Rig(a=1)
    rig.open(1, has_rounds=True)
    rig.join("a")
    rig.finish("a")
    rig.wait(800)
    assert not rig.take(Dismiss)
    rig.wait(200)
    assert rig.take(Dismiss)


def test_tasks_fail_when_their_host_stays_absent():
    rig = Rig(a=1)
    rig.open(2, homes=[["a"], ["away"]], host_wait=20)
    rig.wait(15)
    assert not rig.errors() and "away has been absent" in rig.waits()[0]
    rig.wait(10)
    assert list(rig.errors()) == [1]


def test_a_host_where_no_runner_can_start_is_avoided():
    rig = Rig(a=1, b=1)
    rig.open(1)
    rig.join("a")
    rig.job_ends("a", cause="it has no python3", fault=True)
    rig.wait(3)
    assert [each.avoid for each in rig.requests()] == [{"a"}]


def test_the_local_runner_goes_as_soon_as_no_step_is_left():
    for expected, dismissed in (([profile(LOCAL_KIND)], []), ([], ["here"])):
        rig = Rig(here=2)
        rig.expect(*expected)
        rig.open(1, kind=LOCAL_KIND)
        rig.join("here")
        rig.finish("here")
        rig.close()
        rig.decide()
        assert [action.runner for action in rig.take(Dismiss)] == dismissed
