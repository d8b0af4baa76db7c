"""What becomes of a real runner's workers as steps come and go."""

import os
import signal

import pytest

from roost.protocol.orders import CloseStep
from roost.runner.host.processes import children
from tests.runner.scripted_steward import parent_of, stage, until


def test_a_worker_goes_from_step_to_step_and_takes_nothing_along(start):
    steward = start(cpus=1)
    look = 'echo $PPID "${KEY-none}" $(ls . "$TMPDIR" | grep -v :); touch litter "$TMPDIR/litter"'
    worker, *seen = steward.run("a", look, secrets={"KEY": "abc"}, files={"f": "x"}).split()
    assert seen == ["abc", "f"]
    assert steward.run("b", look).split() == [worker, "none"]  # while `a` is open, but has no tasks
    steward.send(CloseStep("b"), steward.bunch("a"))
    steward.finish(a=2)
    assert steward.printed["a"][2].split() == [worker, "abc", "f"]


def test_steps_leave_no_descriptors_open(start):
    steward = start(cpus=1)
    counts = []
    for number in range(20):
        worker = int(steward.run(f"s{number}", "echo $PPID", setup="true"))
        steward.send(CloseStep(f"s{number}"))
        pids = (worker, parent_of(worker), parent_of(parent_of(worker)))
        counts.append(sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids))
    assert min(counts[15:]) <= max(counts[:5])


MODULE = """
import os, sys
was_imported = "wave" in sys.modules
import wave
wave.calls = getattr(wave, "calls", 0) + 1
def f():
    print(was_imported, wave.calls, os.environ.get("KEY"), {!r})
"""


@pytest.mark.parametrize(
    ("change", "printed"),
    [
        ({}, "True 1 abc first"),
        ({"files": {"m.py": MODULE.format("first"), "data": "more"}}, "True 1 abc first"),
        ({"files": {"m.py": MODULE.format("second")}}, "False 1 abc second"),
        ({"secrets": {}}, "False 1 None first"),
        ({"setup": "true"}, "False 1 abc first"),
    ],
    ids=["same", "data", "code", "secrets", "setup"],
)
def test_libraries_stay_imported_for_a_later_step_with_the_same_code_and_environment(start, change, printed):
    steward = start(cpus=1)
    keys = {"files": {"m.py": MODULE.format("first")}, "secrets": {"KEY": "abc"}}
    assert steward.run("a", stage(call="m.py:f"), **keys) == "False 1 abc first"
    steward.send(CloseStep("a"))
    assert steward.run("b", stage(call="m.py:f"), **keys | change) == printed


def test_what_a_step_reuses_ends_with_it(start):
    steward = start(cpus=1)
    run, files = stage(call="m.py:f", reuse=True), {"m.py": MODULE.format("")}
    assert [steward.run(name, run, files=files) for name in "aba"] == ["False 1 None"] * 3
    steward.send(CloseStep("a"))
    assert steward.run("c", run, files=files) == "False 1 None"


def test_a_task_whose_worker_dies_fails_alone(start, gates):
    steward = start()
    steward.send(steward.opening("a", gates.command("a")), steward.bunch("a"))
    steward.send(steward.opening("b", stage("[ $i = 2 ] || kill -9 $PPID", on_error="echo handled")))
    steward.send(steward.bunch("b", 2))
    steward.finish(b=2)
    assert (steward.error("b", 1)["kind"], steward.printed["b"][1]) == ("crash", "handled")
    gates.open("all")
    steward.finish(a=1)
    assert (steward.error("a", 1), steward.error("b", 2)) == (None, None)


def test_idle_workers_do_not_pile_up(start):
    steward = start()
    files = {"m.py": "def f(): pass"}
    spawner = parent_of(steward.run("shell", "echo $PPID"))
    for number in range(8):
        steward.run(f"s{number}", stage(call="m.py:f"), files=files, env={"KIND": str(number)})
    until(lambda: len(children(spawner)) <= 4)
    steward.send(steward.bunch("s0"))
    steward.finish(s0=2)
    assert steward.error("s0", 2) is None


def test_a_worker_that_may_hold_a_model_on_a_gpu_ends_before_another_step_has_that_gpu(start):
    steward = start(gpus=["x"])
    files = {"m.py": "import os\ndef f(): print(os.getpid())"}
    holder = steward.run("a", stage(call="m.py:f", reuse=True), files=files, gpus=1)
    assert steward.run("b", f"echo $CUDA_VISIBLE_DEVICES; [ ! -e /proc/{holder} ]", gpus=1) == "x"


def test_a_runner_whose_spawner_is_killed_leaves_without_blaming_its_host(start):
    steward = start()
    os.kill(parent_of(steward.run("a", "echo $PPID")), signal.SIGKILL)
    steward.until(lambda: steward.reports[-1].left)
    assert steward.reports[-1].fault is None
