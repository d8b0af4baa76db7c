"""Outputs are read where they were made, while they are still on their way home."""

import pytest

from tests.lab import eventually

SIZE = 150_000_000
EXPERIMENT = f"""
    [steps.a]
    sweep.i = [1]
    run = '''
        until [ -e @SHARED@/make ]; do touch "@SHARED@/at-$ROOST_HOST"; sleep 0.1; done
        @TALLY@; mkdir -p d/e/__pycache__ d/none; head -c {SIZE} /dev/urandom > d/e/big; ln -s big d/e/link
        : > d/e/__pycache__/x.pyc; : > empty; echo 'echo 7' > tool; chmod +x tool; echo 8 > d/aside
        cksum < d/e/big | cut -d' ' -f1'''
    columns = ["sum"]
    outputs = ["d/e", "d/none", "empty", "tool"]
    intermediates = ["d/aside"]

    [steps.b]
    for_each = "a"
    run = '''
        test -d a/d/none -a -f a/empty -a -x a/tool -a -s a/d/aside
        cksum < a/d/e/link | cut -d' ' -f1; echo >> @SHARED@/read'''
    columns = ["seen"]

    [steps.c]
    inputs = ["@a/*/d/e/big"]
    run = "cksum < a/i=1/d/e/big | cut -d' ' -f1"
    columns = ["seen"]
"""


def read_before_they_are_home(lab):
    """Returns the run, and the maker's host, whose link would take over a minute to send the outputs."""
    lab.experiment(EXPERIMENT)
    process = lab.start(env={"ROOST_PATIENCE": "0.5"})
    eventually(lambda: list(lab.shared.glob("at-*")))
    host = next(lab.shared.glob("at-*")).name.removeprefix("at-").partition(".")[0]
    lab.pool.limit_sending(host, "16mbit")
    (lab.shared / "make").touch()
    eventually((lab.shared / "read").exists)
    assert not (lab.results / "a/i=1").exists()
    return process, host


def check_results(lab, times):
    assert lab.column("a", "sum") == lab.column("b", "seen") == lab.column("c", "seen")
    assert len(lab.tally()) == (lab.shared / "read").read_text().count("\n") == times


def test_readers_start_first_and_their_results_stand(there):
    process, host = read_before_they_are_home(there)
    there.pool.limit_sending(host, "1gbit")
    there.finish(process)
    check_results(there, times=1)
    for step in "bc":
        assert there.status(step)["traffic"]["in_place"] >= SIZE > there.status(step)["traffic"]["from_submit"]
    there.go()
    check_results(there, times=1)


@pytest.mark.on_demand
def test_what_was_read_from_outputs_that_never_came_home_is_redone(there):
    process, host = read_before_they_are_home(there)
    there.pool.crash(host)
    there.finish(process)
    check_results(there, times=2)
