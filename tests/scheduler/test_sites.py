"""Pools that list only some of their machines, answer slowly, refuse jobs, or have odd hosts."""

import pytest

from roost.common.resources import Resources
from roost.protocol.config import NO_CHIRP
from roost.scheduler import events
from roost.scheduler.model import JobNews, JobState, Machine, PoolSnapshot, Slot
from tests.scheduler.rig import GB, ListHosts, Remove, Rig, Submit

FLOCKING = PoolSnapshot({}, unlisted="jobs flock to far.example")


class SiteRig(Rig):
    """`listing` stands in for the list of hosts, and "silence" for no answer. The queue takes `cap` jobs."""

    def __init__(self, listing=None, cap=None, is_final=False, **hosts):
        super().__init__(**hosts)
        self.listing, self.cap, self.is_final, self.asked = listing, cap, is_final, []

    def tell(self, event):
        if isinstance(event, events.HostsListed):
            self.asked.append(self.now)
            if self.listing == "silence":
                return []
            if self.listing == "error":
                event = events.HostsListed(event.profile, None, "no answer")
            elif self.listing:
                event = event._replace(snapshot=self.listing)
        is_full = self.cap is not None and len(self.queue) + len(self.runners) > self.cap
        if isinstance(event, events.JobsSubmitted) and is_full:
            for job in event.jobs:
                del self.queue[job]
            event = events.JobsSubmitted(event.submit, [], "too many jobs", self.is_final)
        return super().tell(event)

    def job_fails(self, host, cause):
        """The oldest queued job that may run on the host ends there before its runner speaks."""
        job = next(job for job, asked in self.queue.items() if asked.host in (None, host) and host not in asked.avoid)
        del self.queue[job]
        self.tell(events.JobsChanged([JobNews(job, JobState.GONE, host, cause, fault=True)]))
        self.wait(4)

    def waves(self):
        return [each for each in self.take(Submit) if each.wave]


@pytest.mark.parametrize("listing", [FLOCKING, "silence", "error"])
def test_jobs_wait_in_the_queue_when_the_list_may_lack_machines(listing):
    rig = SiteRig(listing, far=1)
    rig.open(30, host_wait=10)
    rig.wait(5)
    assert len(rig.queue) == 30, "as many as plain jobs would be"
    rig.wait(1000)
    assert not rig.errors() and any("30 jobs queued" in wait for wait in rig.waits())
    rig.join("far")
    assert rig.tasks("far")


def test_a_named_host_is_asked_for_without_a_list_and_is_not_given_up():
    rig = SiteRig("error", a=1)
    rig.open(1, homes=[["a"]], host_wait=10)
    rig.wait(100)
    assert not rig.errors() and [each.host for each in rig.requests()] == ["a"]
    rig.join("a")
    assert rig.tasks("a") == [0]


def test_one_bad_host_among_unlisted_ones_fails_nothing():
    rig = SiteRig(FLOCKING, bad=1)
    rig.open(1, host_wait=10)
    rig.job_fails("bad", "it has no python3")
    rig.wait(100)
    assert not rig.errors() and [each.avoid for each in rig.requests()] == [{"bad"}]


def test_a_wave_on_an_unlisted_host_lives_as_long_as_its_job():
    rig = SiteRig(FLOCKING, far=1)
    rig.open(1)
    rig.job_fails("far", NO_CHIRP)
    rig.wait(100)
    (job,) = rig.queue
    rig.take(Remove)
    rig.tell(events.JobsChanged([JobNews(job, JobState.RUNNING, "far", wave=rig.waves()[0].wave.runner)]))
    rig.wait(1000)
    assert not rig.take(Remove)


def test_a_collector_that_fails_is_asked_less_and_less():
    rig = SiteRig("error", a=1)
    rig.open(1)
    rig.wait(1000)
    assert 3 < len(rig.asked) < 9


def test_a_slow_collector_is_left_alone_for_ten_times_what_it_took():
    rig = SiteRig("silence", a=1)
    rig.open(1)
    (asked,) = rig.take(ListHosts)
    rig.wait(20)
    rig.listing = None
    rig.tell(events.HostsListed(asked.profile, PoolSnapshot({})))
    rig.wait(190)
    assert not rig.take(ListHosts)
    rig.wait(30)
    assert rig.take(ListHosts)


def test_a_capped_queue_is_filled_and_the_rest_waits_with_the_reason():
    rig = SiteRig(FLOCKING, cap=5)
    rig.open(100)
    rig.wait(3000)
    assert len(rig.queue) == 5 and not rig.errors() and len(rig.take(Submit)) < 120
    assert "the pool isn't taking more jobs: too many jobs" in rig.waits()
    rig.cap = None
    rig.wait(45)
    assert len(rig.queue) == 100 and "too many" not in str(rig.waits())


def test_a_job_that_is_against_the_rules_soon_fails_its_tasks_with_the_cause():
    rig = SiteRig(cap=0, is_final=True, a=1)
    rig.open(1)
    rig.wait(10)
    assert rig.errors() == {0: "the pool refuses its jobs: too many jobs"}


def test_why_a_job_is_idle_is_told_in_the_pools_words():
    rig = Rig(a=1)
    rig.open(1)
    rig.tell(events.JobsChanged([JobNews("0.0", JobState.IDLE, cause="group quota exceeded")]))
    assert rig.waits()[0].endswith("HTCondor says: group quota exceeded")


@pytest.mark.parametrize("listing", [None, FLOCKING])
def test_a_host_without_chirp_is_avoided_and_gets_waves_only_for_its_own_tasks(listing):
    rig = SiteRig(listing, a=1, b=1)
    rig.open(9)
    rig.job_fails("b", NO_CHIRP)
    rig.join("a")
    rig.wait(200)
    assert not rig.waves() and all(each.avoid == {"b"} for each in rig.requests())
    assert rig.scheduler.view("s").avoided == {"b": NO_CHIRP}
    rig.open(1, step="own", homes=[["b"]])
    assert [each.request.host for each in rig.waves()] == ["b"]


def test_waves_begin_once_no_host_seems_to_have_chirp():
    rig = SiteRig(**dict.fromkeys("abcde", 1))
    rig.open(9)
    for host in "abc":
        assert not rig.waves()
        rig.job_fails(host, NO_CHIRP)
    assert rig.waves()


def test_a_step_that_needs_chirp_never_goes_in_waves():
    rig = SiteRig(a=1)
    rig.open(1, needs_chirp=True)
    rig.job_fails("a", NO_CHIRP)
    assert not rig.waves() and "turnstiles and roost-cp need" in rig.errors()[0]


def test_many_bad_hosts_keep_no_job_from_the_good_ones():
    rig = SiteRig(good=1, **{f"bad{number}": 1 for number in range(30)})
    rig.open(1)
    for number in range(30):
        rig.job_fails(f"bad{number}", "it has no python3")
    rig.join("good")
    assert rig.tasks("good") == [0] and not rig.errors()


def test_tries_on_an_endless_supply_of_bad_hosts_end():
    rig = SiteRig(FLOCKING)
    rig.open(1)
    for number in range(100):
        rig.job_fails(f"bad{number}", "it has no python3")
    assert "100 hosts in a row" in rig.errors()[0]


def test_a_queued_job_is_said_to_wait_for_all_that_it_asks_for():
    rig = Rig(a=1)
    rig.open(1, gpus=1, memory=1 << 30)
    assert "waiting for free cores or GPUs or memory" in rig.waits()[0]


@pytest.mark.parametrize(
    ("free", "lacking"),
    [(Resources(0), "cores"), (Resources(1, 0, 0, 9 * GB), "cores or memory"), (Resources(1, 0, GB), "cores or disk")],
)
def test_it_is_also_said_to_wait_for_what_the_free_cores_lack(free, lacking):
    rig = SiteRig(PoolSnapshot({"a": Machine([Slot(Resources(2, 0, 4 * GB, 9 * GB), free)])}), a=2)
    rig.open(1)
    assert f"waiting for free {lacking} (" in rig.waits()[0]


def test_a_queued_wave_that_avoids_every_host_that_is_left_is_taken_back():
    rig = SiteRig(a=1, b=1)
    rig.open(1, retries=1)
    rig.job_fails("a", NO_CHIRP)
    rig.job_fails("b", NO_CHIRP)
    (first,) = rig.waves()
    rig.runners[first.wave.runner] = (*rig.queue, "a", first.size)
    rig.queue.clear()
    rig.finish(first.wave.runner, error="exit")
    rig.report(first.wave.runner, left="its wave is done")
    rig.job_ends(first.wave.runner)
    ((job, request),) = rig.queue.items()
    assert request.avoid == {"a"}
    del rig.hosts["b"]
    rig.wait(200)
    assert job not in rig.queue and [each.avoid for each in rig.requests()] == [set()]
