"""Intermediates on hosts that die, fill up, leave, or can't reach each other."""

import json

import pytest

from tests.lab import eventually
from tests.scenarios.test_intermediates import check_every_kind_of_reader

MIB = 1 << 20
# Every host holds files when the readers begin, and those wait for `open`.
GATED = """
    [steps.a]
    sweep.i = { from = 1, to = 12 }
    run = '''
        touch "@SHARED@/at-$ROOST_HOST"
        until [ $(ls @SHARED@ | grep -c ^at-) -ge 3 ]; do sleep 0.1; done
        @TALLY@; head -c 3000000 /dev/urandom > x; cksum < x | cut -d' ' -f1'''
    columns = ["sum"]
    intermediates = ["x"]

    [steps.b]
    inputs = ["@a/i=$i/x"]
    sweep.i = { from = 1, to = 12 }
    run = '''
        touch @SHARED@/reading
        until [ -e @SHARED@/open ]; do sleep 0.1; done
        cksum < a/i=$i/x | cut -d' ' -f1'''
    columns = ["sum"]

    [steps.c]
    inputs = ["@a/*/x", "@b/results.csv"]
    run = 'for i in $(seq 12); do cksum < a/i=$i/x | cut -d" " -f1; done > sums'
    outputs = ["sums"]
"""


def start_gated(lab):
    lab.experiment(GATED)
    process = lab.start(env={"ROOST_PATIENCE": "0.25"})
    eventually((lab.shared / "reading").exists)
    return process


def finish_gated(lab, process):
    """Returns the history."""
    (lab.shared / "open").touch()
    lab.finish(process)
    assert lab.column("a", "sum") == lab.column("b", "sum") == (lab.results / "c/sums").read_text().split()
    return [each["what"] for each in json.loads(lab.roost("history", "exp.toml", "--json").stdout)]


def test_a_crashed_hosts_files_are_made_again_with_all_that_came_of_them(there):
    process = start_gated(there)
    there.pool.crash("ep2")
    history = finish_gated(there, process)
    assert {"intermediates lost", "made again"} <= set(history) and "host avoided" not in history
    assert 12 < len(there.tally()) < 24


@pytest.mark.on_demand
def test_a_drained_host_hands_its_files_on(there):
    process = start_gated(there)
    drain = there.popen("roost", "drain", "exp.toml", "ep1")
    (there.shared / "open").touch()
    there.finish(drain)
    assert "made again" not in finish_gated(there, process) and len(there.tally()) == 12


@pytest.mark.on_demand
def test_hosts_that_cannot_reach_each_other_go_by_the_access_point(there):
    there.pool.firewall()
    check_every_kind_of_reader(there)


@pytest.mark.on_demand
@pytest.mark.site(config="ENABLE_CHIRP_IO = false")
def test_waves_go_by_the_access_point(there):
    check_every_kind_of_reader(there)
    assert "a wave of" in there.roost("history", "exp.toml", "each").stdout


def test_a_sweep_of_ten_times_the_disks_finishes_without_the_access_point(there):
    for host in there.pool.hosts:
        there.pool.small_disk(host, "24m", "/scratch")
    there.experiment("""
        [defaults]
        scratch_dir = "/scratch"
        [steps.a]
        sweep.i = { from = 1, to = 720 }
        run = '{ echo "$i"; head -c 1048576 /dev/zero; } > x'
        intermediates = ["x"]
        [steps.b]
        for_each = "a"
        run = "head -n 1 a/x"
        columns = ["seen"]
    """)
    before = there.pool.traffic()["ap"]
    there.go()
    assert there.column("b", "seen") == [str(i) for i in range(1, 721)]
    assert sum(there.pool.traffic()["ap"].values()) - sum(before.values()) < 50 * MIB
    assert "retried" not in there.roost("history", "exp.toml").text
