"""Telling from a site's words why it ended a job."""

import pytest

from roost.backends.condor.endings import as_held, as_removed
from roost.backends.condor.event_log import EventLog
from roost.scheduler.model import JobNews, JobState

EXPRESSION = "The system macro SYSTEM_PERIODIC_HOLD expression '{}' evaluated to TRUE"


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "cause"),
    [
        (47, 0, "The job exceeded allowed execute duration of 20:00:00", "time"),
        (26, 0, "Job failed to complete in 72 hrs", "time"),
        (26, 0, "Job runtime longer than reserved; ask for more time, not more memory", "time"),
        (26, 0, EXPRESSION.format("time() - EnteredCurrentStatus > 6"), "time"),
        (34, 102, "Job has gone over cgroup memory limit of 128 megabytes", "memory"),
        (21, 102, "memory usage exceeded request_memory", "memory"),
        (26, 0, EXPRESSION.format("MemoryUsage > RequestMemory"), "memory"),
        (34, 104, "Job has exceeded request_disk", None),
        (13, 2, "Transfer input files failure: /home/ann/out of memory/runtime.txt", None),
        (26, 0, "High-memory nodes are closed for maintenance", None),
        (1, 0, "over its memory limit", "memory"),
        (26, 0, "Job used more memory than it requested", "memory"),
        (1, 0, "I need more memory for my other jobs", None),
    ],
)
def test_a_hold_is_for_time_or_for_memory_only_if_it_says_so(code, subcode, reason, cause):
    ad = {"HoldReasonCode": code, "HoldReasonSubCode": subcode, "HoldReason": reason}
    news = as_held(JobNews("1.0", JobState.RUNNING), ad | {"JobCurrentStartDate": 100, "EnteredCurrentStatus": 160})
    assert (news.out_of_time, news.out_of_memory, news.age) == (cause == "time", cause == "memory", 60)


def test_the_reason_for_a_removal_is_read_from_the_event_log_once_it_is_whole(tmp_path):
    path, gone = tmp_path / "events", JobNews("12.3", JobState.GONE)
    log, event = EventLog(path), "009 (012.003.000) 2027-01-04 11:38:08 Job was aborted.\n\twall time exceeded\n"
    path.write_text(event[:-9])
    assert not log.new_codes() and not log.removals
    assert as_removed(gone, "", 5) == gone
    path.write_text(event + "...\n")
    log.catch_up()
    expected = gone._replace(cause="its job was removed: wall time exceeded", out_of_time=True, age=5)
    assert as_removed(gone, log.removals["12.3"], 5) == expected
    assert log.new_codes() == {"009"} and not log.new_codes()


def test_a_failed_container_is_noticed_wherever_a_read_cuts_its_event(tmp_path):
    events = (
        "000 (007.000.000) 2027-01-04 11:38:01 Job submitted from host: <127.0.0.1:9618>\n...\n"
        "007 (007.000.000) 2027-01-04 11:38:08 Shadow exception!\n"
        "\tError from slot1_1@Node7: Singularity test failed: no such image\n...\n"
    )
    for cut in range(len(events)):
        log = EventLog(path := tmp_path / "events")
        path.write_text(events[:cut])
        assert not log.new_codes()
        path.write_text(events)
        assert log.new_codes() == {"007"}
        cause = "its container can't start: Singularity test failed: no such image"
        assert log.failed_starts == {"7.0": ("node7", cause)}
