import itertools

import pytest

from roost.protocol.config import RunnerConfig, Timing
from roost.protocol.mailbox import LocalFiles, Mailbox
from roost.protocol.polling import Polling
from roost.steward.mail.mailboxes import Mailboxes
from roost.store.layout import Layout


def looks_after_a_report(runners, seconds, hungry=True):
    polling = Polling(Timing())
    polling.runners = runners
    polling.on_report(0, hungry)
    times = []
    while polling.due_at < seconds:
        times.append(polling.due_at)
        polling.on_look(polling.due_at, hungry)
    return times


def test_a_small_fleet_finds_an_answer_within_moments():
    times = looks_after_a_report(50, 60)
    assert times == looks_after_a_report(1, 60)
    gaps = {before: after - before for before, after in itertools.pairwise(times)}
    assert max(gap for before, gap in gaps.items() if before < 0.5) < 0.05 and max(gaps.values()) < 0.41


@pytest.mark.parametrize("hungry", [True, False])
def test_a_large_fleet_looks_less_often_but_once_a_heartbeat(hungry):
    assert 600 / Timing().heartbeat <= len(looks_after_a_report(5000, 600, hungry)) < 90


def test_a_stream_of_reports_does_not_put_off_a_look():
    polling = Polling(Timing())
    polling.runners = 5000
    polling.on_look(0, hungry=False)
    due_at = polling.due_at
    for tenth in range(100):
        polling.on_report(tenth / 10, hungry=False)
    assert polling.due_at <= due_at


def test_the_heartbeat_tells_how_many_runners_have_lately_spoken(tmp_path):
    mailboxes = Mailboxes(Layout(tmp_path))
    mailboxes.create(RunnerConfig("session", "experiment", Timing(), None))
    for name in ("a.000000000", "a.000000001", "b.000000000"):
        (mailboxes.folder / "up" / name).touch()
    list(mailboxes.unread())
    told = []
    for _ in range(3):
        mailboxes._beat()
        told.append(Mailbox(LocalFiles(), str(mailboxes.folder), "a").heartbeat().runners)
    assert told == [2, 2, 0]
