"""Jobs that the site takes away: by preemption, for their age, or without a word."""

from roost.scheduler import events
from roost.scheduler.actions import Dismiss, Note, TakeBack
from roost.scheduler.model import JobNews, JobState
from tests.scheduler.rig import Rig

TOO_LONG = {"held": True, "out_of_time": True, "age": 1000, "cause": "its job was held: wall time exceeded"}


def work(rig, name, seconds, saves=False):
    """Its first task has been running for so long."""
    rig.wait(seconds)
    attempt = rig.attempts(name)[0]
    rig.report(name, running=[(attempt, seconds)], saved=[(attempt, ["blob"])] if saves else [])
    return attempt


def overrun(rig, name, saves=False):
    rig.wait(1)
    rig.join("a", name)
    rig.report(name, running=[(work(rig, name, 1000, saves), 1000)], left="it was told to stop")
    rig.job_ends(name, **TOO_LONG)


def preempt(rig, name, job):
    """Without a signal, so that the runner says nothing."""
    del rig.runners[name]
    for state in (JobState.RUNNING, JobState.IDLE):
        rig.tell(events.JobsChanged([JobNews(job, state, request=rig.requests_by_job[job])]))
    rig.queue[job] = rig.requests_by_job[job]
    rig.wait(1)


def test_a_task_that_outlasts_the_limit_three_times_fails_with_the_sites_reason():
    rig = Rig(a=1)
    rig.open(1)
    overrun(rig, "p")
    assert any(wait.startswith("the site ends a job after about 17") and "wall time" in wait for wait in rig.waits())
    overrun(rig, "q")
    assert not rig.errors()
    overrun(rig, "r")
    assert "wall time exceeded" in rig.errors()[0] and "`checkpoint`" in rig.errors()[0]


def test_tries_that_save_a_checkpoint_are_not_counted():
    rig = Rig(a=1)
    rig.open(1)
    for number in range(12):
        overrun(rig, f"r{number}", saves=number % 3 == 2)
    assert not rig.errors() and rig.ledger.retries[0].evictions == 12


def test_once_the_limit_is_known_a_runner_gets_only_what_it_can_finish():
    rig = Rig(a=1)
    rig.open(20)
    rig.join("a", "first")
    for _ in range(3):
        rig.wait(300)
        rig.finish("first", 1, seconds=300)
    rig.report("first", running=[(work(rig, "first", 100), 100)], left="it was told to stop")
    rig.job_ends("first", **TOO_LONG)
    assert [each.overruns for each in rig.ledger.retries.values()] == [0], "it was started late, which isn't its fault"
    rig.join("a", "second")
    done = 0
    while rig.attempts("second"):
        assert done + len(rig.attempts("second")) <= 3
        rig.wait(290)
        rig.finish("second", 1, seconds=290)
        done += 1
    assert done == 3
    rig.wait(5)
    assert "second" not in rig.runners and rig.requests(), "it makes way for a new job"


def test_tasks_in_hand_are_taken_back_from_a_runner_that_is_near_the_limit():
    rig = Rig(a=1, b=1)
    rig.open(50)
    rig.join("a")
    rig.join("b")
    rig.finish("b", 1, seconds=1)
    rig.wait(950)
    rig.take(TakeBack)
    rig.job_ends("a", **TOO_LONG)
    assert [(each.runner, each.tasks) for each in rig.take(TakeBack)] == [("b", len(rig.attempts("b")) - 1)]


def test_preemption_without_a_signal_is_free_and_shown_but_not_endless():
    rig = Rig(a=1)
    rig.open(1)
    for number in range(25):
        assert not rig.errors() and not rig.requests()[0].alone
        preempt(rig, f"r{number}", rig.join("a", f"r{number}"))
        assert rig.errors() or any("its job was evicted" in wait for wait in rig.waits())
    assert len([note for note in rig.take(Note) if note.what == "evicted"]) == 24
    assert "evicted 25 times" in rig.errors()[0]


def test_an_evicted_job_has_been_queued_only_since_its_eviction():
    rig = Rig(a=1)
    rig.open(1)
    job = rig.join("a")
    rig.wait(500)
    preempt(rig, "a", job)
    rig.wait(3)
    [wait] = [wait for wait in rig.waits() if "queued" in wait]
    assert wait.startswith("1 job queued for 4.0 s") and "START policy" not in wait


def test_hosts_that_vanish_cost_a_task_nothing():
    rig = Rig(**{f"h{number}": 1 for number in range(13)})
    rig.open(1)
    for host in list(rig.hosts)[:12]:
        rig.join(host)
        rig.wait(48, silent=[host])
    assert not rig.errors() and not rig.requests()[0].alone


def silent_with_a_long_task(seconds, saves=False):
    rig = Rig(a=2)
    rig.open(2)
    rig.join("a")
    long, short = rig.attempts("a")
    rig.wait(seconds)
    rig.report("a", running=[(long, seconds), (short, 5)], saved=[(long, ["blob"])] if saves else [])
    rig.wait(47, silent=["a"])
    return rig


def test_a_silent_runner_keeps_its_long_task_and_loses_its_short_one():
    rig = silent_with_a_long_task(3600)
    assert rig.tasks("a") == [0] and not rig.take(Dismiss)
    rig.wait(400, silent=["a"])
    rig.finish("a")
    assert rig.ledger.result(0) and not rig.errors()


def test_a_long_task_is_waited_for_no_longer_than_its_unsaved_work_took_or_the_lease_lasts():
    for seconds, patience in ((100, 100), (3600, 600)):
        rig = silent_with_a_long_task(seconds)
        rig.wait(patience - 45, silent=["a"])
        assert not rig.tasks("a") and rig.take(Dismiss)
    assert not silent_with_a_long_task(3600, saves=True).tasks("a")
