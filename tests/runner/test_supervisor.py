"""A real runner, driven through its mailbox."""

import os
import signal
from pathlib import Path

import pytest

from roost.protocol.orders import CloseStep, Follow, Grants, Stop, TakeBack
from roost.runner.host.processes import family
from roost.steward.mail.keys import make_pem
from tests.runner.scripted_steward import is_alive, parent_of, stage, until

MB = 1 << 20


def test_it_reports_before_any_order_and_leaves_nothing_when_stopped(start):
    steward = start(gpus=["0"], pem=make_pem())
    (first,) = steward.reports
    assert (first.session, first.job, first.host, first.steps) == ("session", "job", "host", [])
    assert (first.allocation, first.relay[0]) == ([2, 1, 8 << 30, 1 << 30], "127.0.0.1")
    worker = steward.run("a", "echo $PPID")
    steward.send(Stop("done"))
    until(lambda: not steward.sandbox.exists())
    assert not is_alive(worker)


def test_steps_at_once_never_exceed_the_cores_the_memory_or_their_slots(start, gates):
    steward = start(cpus=4, memory=1000 * MB)
    gates.open("all")
    steps = {"a": {"slots": 2}, "b": {"cpus": 2}, "c": {"memory": 600 * MB}, "d": {"cpus": 9, "memory": 2000 * MB}}
    steward.send(*(steward.opening(name, gates.command(name), **keys) for name, keys in steps.items()))
    steward.send(*(steward.bunch(name, 6) for name in steps))
    steward.finish(a=6, b=6, c=6, d=6)
    assert gates.peak(a=1, b=2, c=1, d=4) == 4
    assert gates.peak(c=600, d=1000) == 1000
    assert gates.peak(a=1) <= 2
    assert len(gates.trace()) == 48


def test_the_next_task_comes_from_the_step_with_the_fewest_cores(start, gates):
    steward = start(cpus=4)
    steward.send(steward.opening("a", gates.command("a")), steward.bunch("a", 9))
    assert sorted(gates.started(4)) == ["a1", "a2", "a3", "a4"]
    steward.send(steward.opening("b", gates.command("b")), steward.bunch("b", 9))
    steward.roll_call()
    for count, (ended, started) in enumerate([("a1", "b1"), ("a2", "b2"), ("a3", "a5"), ("b1", "b3")], 5):
        gates.open(ended)
        assert gates.started(count)[-1] == started


def test_cores_are_saved_up_for_a_wide_task(start, gates):
    steward = start(cpus=2)
    steward.send(steward.opening("a", gates.command("a")), steward.bunch("a", 9))
    gates.started(2)
    steward.send(steward.opening("w", gates.command("w"), cpus=2), steward.bunch("w", 2))
    steward.roll_call()
    gates.open("a1")
    steward.finish(a=1)
    gates.open("a2")
    assert gates.started(3)[2:] == ["w1"]
    gates.open("w1")
    assert sorted(gates.started(5)[3:]) == ["a3", "a4"]


def test_results_that_gather_behind_a_long_task_are_sent_before_it_ends(start, gates):
    steward = start(cpus=1)
    # Every tenth prints more than its worker's pipe holds.
    command = f"case $i in 41) {gates.command('a')};; *0) head -c 200000 /dev/zero;; esac"
    steward.send(steward.opening("a", command), steward.bunch("a", 99))
    steward.finish(a=40)
    assert (gates.started(1), len(steward.rows["a"])) == (["a41"], 40)
    gates.open("all")
    steward.finish(a=99)


def test_no_two_tasks_share_a_gpu(start, gates):
    steward = start(cpus=4, gpus=["x", "y", "z"])
    gates.open("all")
    steps = {"a": 1, "b": 2, "c": 1, "n": 0}
    steward.send(*(steward.opening(name, gates.command(name), gpus=gpus) for name, gpus in steps.items()))
    steward.send(*(steward.bunch(name, 8) for name in steps))
    steward.finish(a=8, b=8, c=8, n=8)
    busy = set()
    for event, task, *listed in gates.trace():
        gpus = set(listed[0].split(",")) if listed else set()
        assert len(gpus) == steps[task[0]]
        assert event == "end" or busy.isdisjoint(gpus)
        busy ^= gpus


def test_a_task_with_more_memory_than_its_step_counts_as_that_much(start, gates):
    steward = start(cpus=2, memory=1000 * MB)
    gates.open("all")
    details = [None, None, {"try": 2, "memory": 800 * MB}, None, None]
    steward.send(steward.opening("a", gates.command("a"), memory=400 * MB), steward.bunch("a", 5, details=details))
    steward.finish(a=5)
    trace = gates.trace()
    at = trace.index(["start", "a3"])
    assert trace[at + 1] == ["end", "a3"]
    assert sum(line[0] == "start" for line in trace[:at]) == at / 2


def test_the_largest_task_is_stopped_when_steps_together_outgrow_the_memory(start, gates):
    steward = start(memory=150 * MB)
    hold = (
        "import os, time\ndef f():\n    data = b'x' * ({} << 20)\n    while not os.path.exists({!r}): time.sleep(0.01)"
    )
    for name, size in (("small", 60), ("large", 100)):
        files = {"m.py": hold.format(size, str(gates.folder / "all"))}
        steward.send(steward.opening(name, stage(call="m.py:f"), files=files), steward.bunch(name))
    steward.finish(large=1)
    gates.open("all")
    steward.finish(small=1)
    assert (steward.error("large", 1)["kind"], steward.error("small", 1)) == ("memory", None)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"setup": "echo $KEY; exit 3", "secrets": {"KEY": "hunter22"}}, "setup ended with exit code 3: ["),
        ({"interpreter": "nowhere"}, "the interpreter 'nowhere' isn't there"),
        ({"interpreter": "/bin/false"}, "/bin/false can't run tasks"),
        ({"scratch_dir": "/dev/null/x"}, "/dev/null"),
        ({"cache_dir": "/dev/null/x"}, "/dev/null"),
    ],
    ids=["setup", "no-python", "bad-python", "scratch", "cache"],
)
def test_a_fault_closes_only_its_step(start, gates, keys, words):
    steward = start()
    steward.send(steward.opening("a", gates.command("a")), steward.bunch("a"))
    orders = [
        steward.opening("bad", stage(call="m.py:f"), files={"m.py": "def f(): pass"}, **keys),
        steward.bunch("bad"),
    ]
    steward.send(*orders)
    fault = steward.until(lambda: steward.said("bad", "fault"))[0]
    assert words in fault
    assert "hunter22" not in fault
    for order in orders:
        assert list(steward.roll_call()) == ["a"]
        before = steward.said("bad", "fault")
        steward.send(order)
        steward.roll_call()
        assert steward.said("bad", "fault") == [*before, fault]
    gates.open("all")
    steward.finish(a=1)
    assert (steward.error("a", 1), steward.rows["bad"]) == (None, {})
    steward.send(CloseStep("bad"))
    assert steward.run("bad", "echo mended") == "mended"


def test_an_input_that_cannot_be_fetched_is_a_fault_reported_after_the_results(start, tmp_path):
    steward = start()
    steward.send(steward.opening("a", "cp f out", outputs=["out"], has_inputs=True, cache_dir=str(tmp_path / "cache")))
    sets = [steward.manifest({"f": text}) for text in ("here", "lost")]
    (steward.blobs / sets[1][0].digest).unlink()
    steward.send(steward.bunch("a", details=[{"inputs": 0}], input_sets=sets))
    steward.finish(a=1)
    steward.send(steward.bunch("a", details=[{"inputs": 1}], input_sets=sets))
    assert "No such file" in steward.until(lambda: steward.said("a", "fault"))[0]
    assert steward.files["a"] == {(1, 0): b"here"}


def test_a_slow_setup_holds_up_no_other_step(start, gates):
    steward = start()
    setup = f"until [ -e {gates.folder}/all ]; do sleep 0.01; done; export WORD=late"
    steward.send(steward.opening("slow", "echo $WORD", setup=setup), steward.bunch("slow"))
    assert steward.run("quick", "echo ${WORD-unset}") == "unset"
    assert not steward.roll_call()["slow"].ready
    gates.open("all")
    steward.finish(slow=1)
    assert steward.printed["slow"] == {1: "late"}


def test_take_back_and_roll_call(start, gates):
    steward = start()
    steward.send(
        *(steward.opening(name, gates.command(name)) for name in "ab"), steward.bunch("a", 5), steward.bunch("b", 3)
    )
    gates.started(2)
    steward.send(TakeBack("a", 2), TakeBack("b", 9), TakeBack("b", 9), TakeBack("unknown", 1))
    answer = steward.roll_call()
    assert [steward.said(name, "returned") for name in ("a", "b", "unknown")] == [[[4, 5]], [[2, 3], []], [[]]]
    assert {name: sorted(step.holding) for name, step in answer.items()} == {"a": [1, 2, 3], "b": [1]}
    assert [attempt for step in answer.values() for attempt, _ in step.running] == [1, 1]
    gates.open("all")
    steward.finish(a=3, b=1)
    assert [step.holding for step in steward.roll_call().values()] == [[], []]
    assert sorted(gates.started(4)) == ["a1", "a2", "a3", "b1"]


def test_repeated_orders_change_nothing(start, gates):
    steward = start()
    gates.open("all")
    orders = [steward.opening("a", gates.command("a"), setup=f"echo >> {gates.folder}/setups"), steward.bunch("a", 3)]
    steward.send(*orders, *orders)
    steward.finish(a=3)
    steward.send(*orders)
    assert steward.roll_call()["a"].holding == []
    steward.send(CloseStep("a"), CloseStep("a"), orders[1])
    assert steward.roll_call() == {}
    assert steward.said("a", "returned") == [[1, 2, 3]]
    assert (sorted(gates.started(3)), (gates.folder / "setups").read_text()) == (["a1", "a2", "a3"], "\n")


def test_closing_ends_a_steps_processes_and_folder_and_it_can_open_again(start, tmp_path):
    steward = start()
    daemon = "(setsid sleep 600 > /dev/null 2>&1 & echo $! > {}/{})".format
    steward.run("other", "true", setup=daemon(tmp_path, "other"))
    task = f'{daemon(tmp_path, "task")}; echo "$PWD" > {tmp_path}/pwd~; mv {tmp_path}/pwd~ {tmp_path}/pwd; sleep 600'
    opening = steward.opening("a", task, setup=daemon(tmp_path, "setup"), scratch_dir=str(tmp_path / "scratch"))
    steward.send(opening, steward.bunch("a"))
    until((tmp_path / "pwd").exists)
    folder = Path((tmp_path / "pwd").read_text().strip())
    assert folder.is_relative_to(tmp_path / "scratch")
    (step_folder,) = folder.parents[1].glob("step-*")
    pids = [(tmp_path / name).read_text() for name in ("other", "setup", "task")]
    assert list(map(is_alive, pids)) == [True, True, True]
    steward.send(CloseStep("a"))
    assert list(steward.roll_call()) == ["other"]
    assert list(map(is_alive, pids)) == [True, False, False]
    until(lambda: not folder.exists() and not step_folder.exists())
    assert steward.run("a", "echo again") == "again"
    assert list(steward.rows["a"]) == [2]


def test_outputs_of_two_steps_arrive_apart(start):
    steward = start()
    for name in "ab":
        command = f"head -c 3000000 /dev/zero | tr '\\0' {name} > out; echo {name}$i"
        steward.send(steward.opening(name, command, outputs=["out"]), steward.bunch(name, 2))
    steward.finish(a=2, b=2)
    for name in "ab":
        assert steward.files[name] == {(attempt, 0): name.encode() * 3_000_000 for attempt in (1, 2)}
        assert steward.printed[name] == {1: f"{name}1", 2: f"{name}2"}


def test_tickets_and_live_logs_belong_to_their_steps(start, gates):
    steward = start()
    for name in "ab":
        run = stage(f"echo from {name}; {gates.command(name)}", turnstile="t")
        steward.send(steward.opening(name, run), steward.bunch(name), Follow(name, 1))
    steward.until(lambda: any(steward.said("a", "tickets")) and any(steward.said("b", "tickets")))
    a, b, stamp = steward.said("a", "tickets")[-1], steward.said("b", "tickets")[-1], steward.reports[-1].stamp
    steward.send(Grants("a", list(a), {}, stamp), Grants("b", [], dict.fromkeys(b, "no way"), stamp))
    steward.until(lambda: [1, "from a\n", ""] in steward.said("a", "live"))
    gates.open("all")
    steward.finish(a=1, b=1)
    assert (steward.error("a", 1), steward.error("b", 1)["message"]) == (None, "no way")


def test_the_cache_is_kept_across_steps(start, tmp_path):
    keys = {"files": {"f": "contents"}, "cache_dir": str(tmp_path / "cache")}
    steward = start()
    for name in "ab":
        assert steward.run(name, "cat f", **keys) == "contents"
        steward.send(CloseStep(name))
    assert [steward.said(name, "from_submit")[-1] for name in "ab"] == [8, 0]
    later = start()
    later.run("c", "cat f", **keys)
    (name,) = os.listdir(later.blobs)
    assert next(report for report in later.reports if report.steps).cached == [name[:12]]


def test_a_peer_that_reads_its_order_late_costs_no_second_copy(start, tmp_path):
    pem = make_pem()
    first, second = start(pem=pem), start(pem=pem)
    keys = {"files": {"f": "contents"}, "relays": True}
    opening = second.opening("a", "cat f", peers=[first.reports[0].relay], cache_dir=str(tmp_path / "2"), **keys)
    second.send(opening, second.bunch("a"))
    second.roll_call()
    first.run("a", "cat f", cache_dir=str(tmp_path / "1"), **keys)
    second.finish(a=1)
    traffic = [(each.said("a", "from_submit")[-1], each.said("a", "from_peers")[-1]) for each in (first, second)]
    assert traffic == [(8, 0), (0, 8)]


def test_a_killed_runner_leaves_no_process(start, gates):
    steward = start()
    worker = int(steward.run("a", "echo $PPID", setup="sleep 600 &"))
    steward.send(steward.opening("b", gates.command("b")), steward.bunch("b"))
    gates.started(1)
    runner = parent_of(parent_of(worker))
    everyone = family(runner)
    os.kill(runner, signal.SIGKILL)
    until(lambda: not any(map(is_alive, everyone)))


def test_closing_a_step_gives_up_its_fetch(start, tmp_path):
    steward = start()
    keys = {"files": {"f": "first", "g": "second"}, "cache_dir": str(tmp_path / "cache")}
    opening = steward.opening("a", "true", **keys)
    first, second = (entry.digest for entry in opening.config["inputs"])
    (steward.blobs / first).unlink()
    os.mkfifo(steward.blobs / first)
    steward.send(opening, steward.bunch("a"))
    with open(steward.blobs / first, "w") as slow:
        steward.send(CloseStep("a"))
        steward.roll_call()
        slow.write("first")
    assert steward.run("b", "cat h", **keys | {"files": {"h": "third"}}) == "third"
    assert not list(tmp_path.glob(f"cache/**/{second}"))
    assert not list(tmp_path.glob(f"cache/*/cache/held/*/{first}"))
    assert (steward.said("a", "fault"), steward.rows["a"]) == ([], {})
