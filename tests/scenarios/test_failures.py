"""Tasks that fail, and what the file can say about them."""

from pathlib import Path


def causes(lab, step):
    return [row.get("_error") for row in lab.rows(step, "--all")]


def test_a_failure_shows_its_cause_and_only_it_runs_again(lab):
    lab.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 12 }
        run = '''
            @TALLY@; touch out
            if [ "$i" = 5 ] && [ ! -e @SHARED@/mended ]; then echo "bad seed" >&2; exit 7; fi'''
        outputs = ["out"]
        keep_scratch = "failed"

        [steps.b]
        inputs = ["@a/results.csv"]
        on = "submit"
        run = "true"
    """)
    text = lab.go(expect=1).text
    assert "exit code 7" in text and "bad seed" in text and "i=5" in text
    assert lab.status("b")["state"] == "blocked"
    shown = lab.roost("status", "exp.toml").stdout
    assert "a didn't succeed" in shown and "waiting" not in shown
    assert len(lab.csv("a")) == 11 and lab.column("a", "i", "missing.csv") == ["5"]
    assert not (lab.results / "a/i=5").exists() and (lab.results / "a/i=6/out").read_bytes() == b""
    assert "bad seed" in lab.roost("logs", "exp.toml", "a").stdout
    assert (Path(lab.roost("logs", "exp.toml", "a", "--scratch").stdout.strip()) / "out").exists()
    replayed = lab.roost("replay", "exp.toml", "a", expect=1).stdout
    assert "bad seed" in replayed and "scratch kept in" in replayed
    assert len(lab.tally(clear=True)) == 13

    (lab.shared / "mended").touch()
    lab.go()
    assert lab.tally() == ["5"]
    assert len(lab.csv("a")) == 12 and not (lab.results / "a/missing.csv").exists()


def test_handlers(lab):
    lab.experiment("""
        [defaults]
        allow_failures = "100%"

        [steps.ok_exit]
        sweep.code = [0, 3, 4]
        run = [{ shell = 'exit "$code"', ok_exit = [0, 3] }, { shell = "exit 9", ok_exit = "any" }]

        [steps.handled]
        run = [
          { name = "crunch", shell = "echo clue > f; exit 5", on_error = 'echo "code $ROOST_EXIT_CODE: $(cat f)" >&2' },
          "echo never",
          { shell = "echo cleanup", always = true },
        ]

        [steps.recovered]
        sweep.code = [0, 1]
        run = [{ shell = "false", on_error = 'echo 8 > f; exit "$code"', recover = true }, "cat f"]
        columns = ["n"]

        [steps.strict]
        sweep.script = ["false | true", 'echo "$unset"', "false; true"]
        run = 'eval "$script"'

        [steps.misfit]
        sweep.line = ["1 2", "1, 2e3", "1", "1 two", "1,,2", ""]
        run = 'echo "$line"; echo'
        columns = ["a", "b"]

        [steps.no_output]
        run = "true"
        outputs = ["figure.png"]

        [steps.slow]
        timeout = "1s"
        run = [{ shell = "echo begun; sleep 500", on_error = 'echo "code $ROOST_EXIT_CODE"' }]
    """)
    lab.go()
    assert causes(lab, "ok_exit") == [None, None, "stage 1: exit code 4"]
    log = lab.roost("logs", "exp.toml", "handled").stdout
    assert "stage crunch: exit code 5" in log and "code 5: clue" in log and "cleanup" in log and "never" not in log
    assert lab.rows("recovered") == [{"code": 0, "n": 8}]
    assert lab.rows("strict") == []
    assert lab.csv("misfit") == [{"line": "1 2", "a": "1", "b": "2"}, {"line": "1, 2e3", "a": "1", "b": "2e3"}]
    assert "should be 2 numbers (a, b), but is '1 two'" in causes(lab, "misfit")[3]
    assert causes(lab, "no_output") == ["it left no output 'figure.png'"]
    log = lab.roost("logs", "exp.toml", "slow").stdout
    assert "timeout of 1 s" in log and "begun\ncode 124" in log
    assert "allowed; see missing.csv" in lab.roost("status", "exp.toml").stdout


def test_trouble_in_python_fails_only_its_own_task(lab):
    lab.write(
        "model.py",
        """
        import os, signal, sys, time
        def f(how):
            print("doing", how)
            if how == "raise": raise ValueError("no good")
            if how == "crash": sys.stdout.flush(); os.kill(os.getpid(), signal.SIGSEGV)
            if how == "exit": sys.exit(3)
            if how == "vanish": os._exit(0)
            if how == "hang": time.sleep(500)
            if how == "spin": return 10 ** 10 ** 9
            if how == "odd": return {"x": object()}
            return 1
        """,
    )
    lab.experiment("""
        [steps.a]
        sweep.how = ["a", "raise", "b", "crash", "c", "exit", "vanish", "hang", "d", "spin", "odd", "e"]
        timeout = "2s"
        run = [
          "echo before",
          { call = "model.py:f", on_error = "echo handled" },
          { shell = "echo last", always = true },
        ]
    """)
    lab.go(expect=1)
    assert lab.column("a", "how") == ["a", "b", "c", "d", "e"]
    raised = lab.roost("logs", "exp.toml", "a", "how=raise").stdout
    assert "Traceback" in raised and "model.py" in raised and "ValueError: no good" in raised
    crashed = lab.roost("logs", "exp.toml", "a", "how=crash").stdout
    assert "Segmentation fault" in crashed and "before\ndoing crash\nhandled\nlast\n" in crashed
    for how in ("hang", "spin"):
        assert "timeout" in lab.roost("logs", "exp.toml", "a", f"how={how}").stdout


def test_retries_move_to_another_host_and_get_more_memory(lab):
    lab.write("eat.py", "import sys, time\ndata = b'x' * (int(sys.argv[1]) << 20)\ntime.sleep(1)\n")
    lab.experiment("""
        [steps.flaky]
        sweep.i = [2, 9]
        retries = 1
        allow_failures = 1
        run = '@TALLY@; [ "$ROOST_ATTEMPT" = "$i" ]'

        [steps.hungry]
        sweep.mb = [10, 150, 700, 20]
        memory = "100MB"
        retries = 1
        allow_failures = 1
        inputs = ["eat.py"]
        run = 'python3 eat.py "$mb"; echo "$ROOST_ATTEMPT"'
        columns = ["attempt"]
    """)
    lab.go()
    assert lab.column("flaky", "i") == ["2"] and lab.tally() == ["2", "2", "9", "9"]
    tried_on = {path.name.rpartition(".")[0] for path in lab.shared.glob("2.*")}
    assert len(tried_on) == min(2, len(lab.hosts))
    assert lab.rows("hungry") == [{"mb": 10, "attempt": 1}, {"mb": 150, "attempt": 2}, {"mb": 20, "attempt": 1}]
    assert "more than its 200 MB" in causes(lab, "hungry")[2]
    assert lab.rows("hungry", "--all")[1]["_peak_memory"] > 150 << 20


def test_a_setup_that_fails_ends_the_step_with_its_message(lab):
    lab.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 20 }
        setup = "echo no such module >&2; exit 4"
        run = "true"
    """)
    text = lab.go(expect=1).text
    assert "setup ended with exit code 4" in text and "no such module" in text
