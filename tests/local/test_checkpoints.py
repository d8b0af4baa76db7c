"""Checkpoints across Ctrl-C."""

import os
import signal

from tests.lab import eventually

IMPATIENT = {"ROOST_PATIENCE": "0.1"}
# It prints the state that it found. Until `open` exists, it adds to that and waits to be stopped.
COUNTER = """
    [steps.a]
    sweep.i = [1]
    columns = ["found"]
    checkpoint = ["state"]
    run = '''
        found=$(cat state || echo 0)
        trap 'echo $(( found + 1 )) > state; echo 99; exit 0' TERM
        [ ! -e @SHARED@/fail ]
        until [ -e @SHARED@/open ]; do touch @SHARED@/waiting; sleep 0.1; done
        echo "$found"'''
"""


def interrupt(lab, *flags, ready=("waiting",), env=None):
    for name in ("open", *ready):
        (lab.shared / name).unlink(missing_ok=True)
    process = lab.start("-j", str(len(ready)), *flags, env=env)
    eventually(lambda: all((lab.shared / name).exists() for name in ready))
    os.killpg(process.pid, signal.SIGINT)
    lab.finish(process, expect=130, timeout=50)
    lab.assert_tidy()


def finish(lab, *flags, **options):
    (lab.shared / "open").touch()
    lab.go(*flags, **options)


def stored(lab, step="a"):
    return list((lab.results / f".roost/steps/{step}/checkpoints").iterdir())


def test_a_task_goes_on_from_its_checkpoint_which_success_discards_and_no_signature_has(here):
    here.experiment(COUNTER)
    interrupt(here)
    assert here.status("a")["done"] == 0, "a task that was told to stop isn't done, though it exited with 0"
    here.edit('checkpoint = ["state"]', 'checkpoint = { files = "state", exit_code = 85 }')
    here.roost("clean", "exp.toml")
    interrupt(here)
    finish(here)
    assert here.column("a", "found") == ["2"] and not stored(here)
    here.edit("checkpoint =", "# checkpoint =")
    here.go()
    assert here.status("a")["reused"] == 1


def test_a_checkpoint_is_not_used_after_an_edit_a_rerun_a_failure_or_damage(here):
    here.experiment(COUNTER)
    interrupt(here)
    here.edit("sleep 0.1", "sleep 0.05")
    finish(here)
    assert here.column("a", "found") == ["0"]
    assert stored(here), "undoing the edit would bring it back into use"
    here.roost("clean", "exp.toml")
    assert not stored(here)

    interrupt(here, "--rerun", "a")
    finish(here, "--rerun", "a")
    assert here.column("a", "found") == ["0"]

    interrupt(here, "--rerun", "a")
    (here.shared / "fail").touch()
    finish(here, expect=1)
    assert not stored(here)
    (here.shared / "fail").unlink()

    interrupt(here)
    [blob] = [path for path in stored(here)[0].iterdir() if not path.suffix]
    blob.write_bytes(blob.read_bytes().replace(b"1\n\0", b"7\n\0"))
    finish(here)
    assert here.column("a", "found") == ["0"]
    assert "starts afresh" in here.roost("logs", "exp.toml", "a", "i=1").text


def test_only_whole_files_are_saved(here):
    """Each step prints what it found, or else does its worst until it is stopped."""
    here.write("state", "0")
    here.write("model.py", MODEL)
    steps = {
        "no_handler": ("echo 1 > state; ready; sleep 500", "0"),
        "never_exits": ("trap 'echo 1 > state; sleep 500' TERM; ready; sleep 500", "0"),
        "is_killed": ("trap 'echo 1 > state; kill -9 $$' TERM; ready; sleep 500", "0"),
        "writer_dies": ("trap 'exit 0' TERM; (exec 3> state; echo 1 >&3; ready; sleep 500)", "0"),
        "slow_child": ("python3 model.py; true", "5"),
        "periodic": ("echo 2 > state; sleep 1.5; exec 3> state; echo 3 >&3; ready; sleep 500", "2"),
    }
    text = '[defaults]\ninputs = ["state", "model.py"]\ncheckpoint = ["state"]\ncolumns = ["found"]\n'
    for name, (script, _) in steps.items():
        start = f"[ ! -e @SHARED@/open ] || exec cat state; ready() {{ touch @SHARED@/{name}; }}"
        text += f"[steps.{name}]\nrun = '''{start}; {script} '''\n"
    text += 'checkpoint = { files = ["state"], every = "0.2s" }\n[steps.called]\nrun.call = "model.py:work"\n'
    here.experiment(text)
    interrupt(here, ready=(*steps, "called"), env=IMPATIENT)
    finish(here)
    expected = {name: [found] for name, (_, found) in steps.items()} | {"called": ["5"]}
    assert {name: here.column(name, "found") for name in expected} == expected


MODEL = """
    import os, pathlib, signal, sys, time

    def save(*_):
        time.sleep(0.6)  # by when its shell has died of the signal
        pathlib.Path("state").write_text("5")
        sys.exit()

    def work(name="called"):
        if not os.path.exists("@SHARED@/open"):
            signal.signal(signal.SIGTERM, save)
            pathlib.Path("@SHARED@", name).touch()
            time.sleep(500)
        return {"found": int(pathlib.Path("state").read_text())}

    if __name__ == "__main__":
        work("slow_child")
"""


RESTARTING = """
    import os, sys

    def work():
        with open("n", "a") as file:
            file.write("x")
        return {"n": 5} if os.path.getsize("n") == 5 else sys.exit(85)
"""


def test_a_stage_that_exits_with_the_code_starts_again_while_it_makes_progress(here):
    here.write("model.py", RESTARTING)
    here.experiment("""
        [defaults]
        checkpoint = { files = ["n"], exit_code = 85 }
        [steps.shell]
        run = ["mkdir once", { shell = "echo >> n; wc -l < n; [ $(wc -l < n) = 5 ] || exit 85", ok_exit = "any" }]
        columns = ["n"]
        [steps.call]
        run.call = "model.py:work"
        [steps.stuck]
        run = "echo same > n; exit 85"
    """)
    assert "exit code 85, 3 times in a row with no new checkpoint" in here.go(expect=1).text
    assert here.column("shell", "n") == here.column("call", "n") == ["5"]


def test_a_large_folder_of_checkpoints_takes_little_memory_and_comes_back_as_it_was(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1]
        checkpoint = ["saved-$i"]
        outputs = ["saved-1/small"]
        columns = ["kilobytes"]
        run = '''
            if [ -e saved-1 ]; then
                [ -x saved-1/small ] && [ -L saved-1/link ] && [ "$(stat -c %s saved-1/large)" = 100000000 ] || exit 1
                exec awk '/VmHWM/ { print $2 }' "/proc/$PPID/status"
            fi
            mkdir saved-1; cd saved-1; head -c 100000000 /dev/zero > large; install /dev/null small; ln -s large link
            trap 'exit 0' TERM; touch @SHARED@/waiting; sleep 500'''
    """)
    interrupt(here)
    finish(here)
    assert int(here.column("a", "kilobytes")[0]) < 60_000


def test_ctrl_c_does_not_wait_for_a_task_without_a_checkpoint(here):
    here.experiment("[steps.a]\nrun = '''trap '' TERM; touch @SHARED@/waiting; sleep 500'''")
    interrupt(here, env={"ROOST_PATIENCE": "100"})
    assert here.status()["state"] == "interrupted"


def test_a_checkpoint_that_can_not_work_is_refused(here):
    for keys, problem in {
        'run = "true"\ncheckpoint = ["/tmp/state"]': "not inside the task's folder",
        'run = "true"\ncheckpoint = ["state-$nothing"]': "$nothing is not a parameter",
        'run = "true"\ncheckpoint = { every = "1m" }': "files",
        'run = { call = "json:loads", reuse = true }\ncheckpoint = "state"': "Remove reuse",
    }.items():
        here.experiment(f"[steps.a]\n{keys}")
        assert problem in here.roost("check", "exp.toml", expect=2).text
