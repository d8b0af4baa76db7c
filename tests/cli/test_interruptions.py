"""Signals to a local run."""

import os
import signal

import pytest

from roost.runner.host.processes import children
from tests.lab import eventually
from tests.scenarios.test_stopping import resume, start_gated


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_loses_no_finished_task_and_leaves_nothing_running(here, number):
    process = start_gated(here)
    eventually(lambda: len(list(here.shared.glob("stuck*"))) == 2)
    os.killpg(process.pid, number)
    here.finish(process, expect=-9 if number == signal.SIGKILL else 130)
    eventually(lambda: not here.processes() and not list(here.scratch.iterdir()), 10)
    assert here.status()["state"] == "interrupted"
    resume(here)


def test_a_runner_that_is_killed_is_replaced(here):
    process = start_gated(here)
    eventually(lambda: here.status("a")["done"] == 6)
    [fork_server] = children(process.pid)
    os.kill(children(fork_server)[0], signal.SIGKILL)
    eventually(lambda: here.records("release"))
    (here.shared / "open").touch()
    here.finish(process)
    here.assert_tidy()
    assert here.column("a", "n") == [str(100 + i) for i in range(1, 11)]


def test_a_merge_dies_with_the_run(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        run = "touch f"
        merge = { file = "f", shell = 'echo half > "$out"; echo $$ > @SHARED@/new; mv @SHARED@/{new,pid}; sleep 500' }
    """)
    process = here.start()
    eventually((here.shared / "pid").exists)
    process.kill()
    eventually(lambda: not os.path.exists(f"/proc/{(here.shared / 'pid').read_text().strip()}/cwd"), 10)
    assert not (here.results / "a/f").exists()


def test_rounds_that_bring_nothing_new_can_be_stopped(here):
    here.experiment("[steps.a]\nsweep.x = [1]\nrun = 'true'\nrounds = { shell = 'echo x; echo 1', max = 1000000 }")
    process = here.start()
    eventually(lambda: here.records("round") > 3)
    process.send_signal(signal.SIGINT)
    here.finish(process, expect=130, timeout=20)


def test_a_merges_pipes_are_waited_for_in_a_program_that_was_started_in_the_background(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        run = "echo $i > f"
        merge = { file = "f", shell = 'cat "$@" > >(sleep 0.5; cat > "$out")' }
    """)
    script = """python -c 'import roost; roost.load("exp.toml").run()' & wait"""
    here.finish(here.popen("bash", "-c", script))
    assert (here.results / "a/f").read_text() == "1\n2\n"
