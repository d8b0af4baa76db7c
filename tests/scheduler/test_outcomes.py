"""What becomes of tasks that fail, and of those whose runner is lost."""

from roost.scheduler.actions import Dismiss, Remove
from roost.scheduler.events import JobsChanged
from roost.scheduler.model import JobNews, JobState
from roost.store.records import RetryState
from tests.scheduler.rig import GB, Rig


def test_a_failure_is_final_without_retries():
    rig = Rig(a=1)
    rig.open(1)
    rig.join("a")
    rig.finish("a", error="exit")
    assert rig.errors() == {0: "exit"} and not rig.tasks("a")


def test_a_retry_goes_to_another_host_and_retries_run_out():
    rig = Rig(a=1, b=1)
    rig.open(1, retries=1)
    rig.join("a")
    rig.finish("a", error="exit")
    rig.wait(0.6)
    assert not rig.errors() and not rig.tasks("a")
    rig.join("b")
    rig.finish("b", error="exit")
    assert rig.errors() == {0: "exit"}


def test_a_retry_settles_for_the_same_host_after_a_minute():
    rig = Rig(a=1, b=1)
    rig.open(1, retries=1)
    rig.join("a")
    rig.finish("a", error="exit")
    rig.wait(50)
    assert [each.avoid for each in rig.requests()] == [{"a"}]
    rig.wait(20)
    assert [each.avoid for each in rig.requests()] == [set()]


def test_a_task_that_ran_out_of_memory_is_retried_with_twice_as_much():
    rig = Rig(a=1)
    rig.open(1, retries=1, memory=GB)
    rig.join("a", memory=GB)
    rig.finish("a", error="memory")
    rig.wait(0.6)
    assert not rig.tasks("a") and [each.memory for each in rig.requests()] == [2 * GB]


def test_interruptions_are_free_but_not_endless():
    rig = Rig(a=1)
    rig.open(1)
    rig.join("a")
    for _ in range(4):
        rig.finish("a", error="interrupted")
    assert not rig.errors()
    rig.finish("a", error="interrupted")
    assert rig.errors() == {0: "interrupted"}


def test_a_silent_runners_tasks_move_and_its_late_rows_are_ignored():
    rig = Rig(a=1, b=1)
    rig.open(2)
    job = rig.join("a")
    rig.join("b")
    late, runner = rig.attempts("a"), rig.runners["a"]
    rig.wait(44, silent=["a"])
    assert rig.tasks("a") == [0]
    rig.wait(3, silent=["a"])
    assert [each.job for each in rig.take(Remove)] == [job] and rig.take(Dismiss)
    rig.runners["a"] = runner
    rig.report("a", rows=[[late[0], 0, 1, 0, "", 0, 0, None, 0]])
    assert rig.ledger.result(0) is None and [each.runner for each in rig.take(Dismiss)] == ["a"]
    rig.finish("b")
    assert rig.tasks("b") == [0]


def test_a_task_runs_alone_after_two_deaths_and_fails_after_four():
    rig = Rig(a=1)
    rig.open(1)
    alone = []
    for name in "pqrs":
        rig.wait(5)
        alone += [each.alone for each in rig.requests()]
        rig.join("a", name)
        rig.job_ends(name)
    assert alone == [False, False, True, True]
    assert "its runner died each time" in rig.errors()[0]


def test_an_eviction_is_no_death():
    rig = Rig(a=1)
    rig.open(1)
    for name in "pqrstu":
        rig.wait(5)
        rig.join("a", name)
        rig.report(name, left="it was told to stop")
        rig.job_ends(name, held=True)
    assert not rig.errors() and not rig.requests()[0].alone


def test_a_host_where_everything_fails_is_found_out_and_its_failures_are_taken_back():
    rig = Rig(bad=1, good=1)
    rig.open(50)
    rig.join("bad")
    rig.join("good")
    for _ in range(3):
        rig.finish("bad", 1, seconds=600, error="exit")
    assert len(rig.errors()) == 2
    rig.wait(0.6)
    rig.give_back("bad", 9)
    assert not rig.tasks("bad"), "it is paused while one of its tasks is tried elsewhere"
    rig.finish("good", seconds=600)
    rig.finish("good", seconds=600)
    assert not rig.errors() and not rig.tasks("bad")


def test_a_new_steward_keeps_what_a_runner_holds_and_reassigns_what_never_reached_it():
    rig = Rig(a=2)
    rig.open(2)
    rig.join("a")
    kept, lost = rig.attempts("a")
    rig.take_over()
    rig.answer_roll_call("a", [kept])
    assert rig.tasks("a") == [0, 1] and rig.attempts("a")[0] == kept and lost not in rig.attempts("a")
    before = rig.attempts("a")
    rig.answer_roll_call("a", [kept])
    assert rig.attempts("a") == before, "a repeated answer says nothing of later bunches"


def test_a_task_that_must_run_alone_gets_no_company():
    rig = Rig(a=2)
    rig.open(1)
    rig.join("a", "first")
    rig.job_ends("first", held=True, out_of_memory=True)
    rig.open(9, "other")
    rig.join("a")
    assert (rig.tasks("a"), rig.tasks("a", "other")) == ([0], [])


def test_a_task_that_must_run_alone_waits_for_an_empty_runner():
    rig = Rig(a=1, b=2)
    rig.open(1, "other", homes=[["b"]])
    rig.join("b")
    rig.open(1, homes=[["a", "b"]])
    rig.finish("b", error="interrupted", step="s")
    assert rig.tasks("b") == [0]
    rig.ledger.retries[0] = RetryState(alone=True)
    rig.give_back("b", 1)
    assert not rig.tasks("b")


def test_a_steward_that_stood_still_loses_no_runner():
    rig = Rig(a=1)
    rig.open(1)
    rig.join("a")
    rig.now += 100
    rig.wait(1)
    assert rig.tasks("a") == [0]


def test_a_suspended_job_is_waited_for_and_then_left_without_blame():
    rig = Rig(a=1)
    rig.open(1, host_wait=100)
    rig.tell(JobsChanged([JobNews(rig.join("a"), JobState.SUSPENDED, "a")]))
    rig.wait(90, silent=["a"])
    assert rig.tasks("a") == [0] and "HTCondor has suspended its jobs on a" in rig.waits()
    rig.wait(20, silent=["a"])
    assert not rig.tasks("a") and not rig.ledger.retries


def test_a_held_job_is_removed():
    rig = Rig(a=1)
    rig.open(1)
    job = rig.join("a")
    rig.job_ends("a", held=True, cause="it was naughty")
    assert [(each.job, each.reason) for each in rig.take(Remove)] == [(job, "it was naughty")]


def test_tasks_fail_when_jobs_keep_ending_before_they_start_a_runner():
    rig = Rig(a=1)
    rig.open(1)
    for _ in range(10):
        assert not rig.errors()
        rig.tell(JobsChanged([JobNews(rig.queue.popitem()[0], JobState.GONE, cause="no such image")]))
        rig.wait(4)
    assert rig.errors() == {0: "10 times in a row, jobs ended before any task did. The last: no such image"}
