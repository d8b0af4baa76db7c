"""A task's result depends on no other task, and is whole: the same here and on a pool."""

import gzip
import os
import zipfile

STATE = """
    import json, os, random, sys
    calls = []
    seeded = random.Random(42)
    def f(i):
        calls.append(i)
        before = [os.environ.get("LEAK"), hasattr(json, "leak"), os.path.basename(os.getcwd())]
        os.environ["LEAK"] = json.leak = "yes"
        os.chdir("/")
        return {"calls": len(calls), "before": before, "seeded": seeded.random(), "unseeded": random.random()}
"""
AT_EXIT = """
    import atexit, ctypes, gzip, threading, time, zipfile
    KEPT = []
    class Last:
        def __init__(self): self.file = open("finalized", "w")
        def __del__(self): self.file.write("whole")
    def write(name): time.sleep(0.05); open(name, "w").write("whole")
    def f(i):
        KEPT.extend([open("open", "w"), gzip.open("open.gz", "wt"), zipfile.ZipFile("open.zip", "w"), Last()])
        KEPT[0].write("whole"); KEPT[1].write("whole"); KEPT[2].writestr("member", "whole")
        atexit.register(write, "atexit")
        threading.Thread(target=write, args=["thread"]).start()
        threading.Thread(target=time.sleep, args=[999], daemon=True).start()
        c = ctypes.CDLL(None)
        c.fopen.restype = ctypes.c_void_p
        c.fputs(b"whole", ctypes.c_void_p(c.fopen(b"c", b"w")))
    def reused(i):
        KEPT.extend([open("open", "w"), gzip.open("open.gz", "wt")])
        KEPT[-2].write("whole"); KEPT[-1].write("whole")
"""
MODEL = """
    import os, subprocess
    w = int(subprocess.check_output(["cat", os.environ["MODEL"]]))
    calls = 0
    def f():
        global calls
        calls += 1
        return {"used": w, "calls": calls}
"""


def test_calls(lab):
    lab.write("state.py", STATE)
    lab.write("ending.py", AT_EXIT)
    lab.write("model.py", MODEL)
    lab.write("memory.py", "def f(mb): return len(b'x' * (mb << 20))")
    lab.write("shapes/__init__.py", "SIDES = 4")
    lab.write("shapes/units.py", "SCALE = 10")
    lab.write("shapes/flat/__init__.py", "")
    lab.write("shapes/flat/square.py", "from .. import SIDES, units\ndef f(i): return [__name__, SIDES * units.SCALE]")
    lab.experiment("""
        [defaults]
        max_runners = 1

        [steps.state]
        sweep.i = { from = 1, to = 30 }
        run.call = "state.py:f"

        [steps.ending]
        sweep.i = [1, 2, 3]
        run.call = "ending.py:f"
        outputs = ["open*", "atexit", "thread", "finalized", "c"]

        [steps.ending_reused]
        sweep.i = [1, 2, 3]
        run = { call = "ending.py:reused", reuse = true }
        outputs = ["open*"]

        [steps.packages]
        sweep.i = [1, 2, 3]
        run = [{ call = "shapes/flat/square.py:f" }]

        [steps.dotted]
        sweep.i = [1, 2, 3]
        run = [{ call = "shapes.flat.square:f" }]

        [steps.made_by_a_stage]
        sweep.i = { from = 1, to = 12 }
        env.MODEL = "model"
        run = ['echo $((i / 7)) > model', { call = "model.py:f", reuse = true }]

        [steps.peak]
        sweep.mb = [150, 1, 2, 3, 4, 5]
        run.call = "memory.py:f"

        [steps.peak_reused]
        sweep.mb = [150, 1, 2, 3, 4, 5]
        run = { call = "memory.py:f", reuse = true }
    """)
    lab.go()
    rows = lab.rows("state")
    assert {row["calls"] for row in rows} == {1}
    assert all(row["before"] == [None, False, "scratch"] for row in rows)
    assert len({row["seeded"] for row in rows}) == 1 and len({row["unseeded"] for row in rows}) == 30

    for i in (1, 2, 3):
        folder = lab.results / f"ending/i={i}"
        assert [(folder / name).read_text() for name in ("open", "atexit", "thread", "finalized", "c")] == ["whole"] * 5
        assert zipfile.ZipFile(folder / "open.zip").read("member") == b"whole"
        for step in ("ending", "ending_reused"):
            folder = lab.results / f"{step}/i={i}"
            assert (folder / "open").read_bytes() == gzip.decompress((folder / "open.gz").read_bytes()) == b"whole"

    for step in ("packages", "dotted"):
        assert [row["value"] for row in lab.rows(step)] == [["shapes.flat.square", 40]] * 3

    rows = lab.rows("made_by_a_stage")
    assert [row["used"] for row in rows] == [0] * 6 + [1] * 6 and max(row["calls"] for row in rows) > 1

    for step in ("peak", "peak_reused"):
        large, *small = [row["_peak_memory"] for row in lab.rows(step, "--all")]
        assert large > 150 << 20 and max(small) < 75 << 20


def test_a_stage_ends_when_what_it_started_has_finished_writing(lab):
    cases = {
        "tee": "seq 50000 | tee >(sleep 0.5; sort -rn > out) > /dev/null",
        "slow": "seq 50000 > >(cat > kept; sleep 6; mv kept out)",
        "exec": "exec > >(sleep 0.5; tee -i out > /dev/null); seq 50000",
        "fifo": "mkfifo pipe; { sleep 0.5; cat; } < pipe > out & seq 50000 > pipe",
        "helper": "sleep 999 & setsid sleep 999 & echo x | sleep 999 & seq 50000 > out",
        "both": "exec > >(cat > out); sleep 999 & seq 50000",
        "unwaited": "{ seq 50000; sleep 999; } > out &",
        "pipeline": "{ seq 50000; sleep 999; } | cat > out &",
    }
    for name, command in cases.items():
        lab.write(f"cases/{name}", command)
    lab.write(
        "m.py",
        """
        import subprocess
        KEPT = []
        def f(how):
            if how == "fed":
                KEPT.append(subprocess.Popen("sleep 0.5; cat > out", shell=True, stdin=subprocess.PIPE))
                KEPT[-1].stdin.write(b"whole")
            else:
                subprocess.Popen(["sleep", "999"], stdout=open("out", "w") if how == "unwaited" else None)
                open("out", "a").write("whole")
        """,
    )
    lab.experiment(f"""
        [defaults]
        allow_failures = 2

        [steps.shell]
        sweep.case = {list(cases)}
        inputs = ["cases"]
        run = ['bash -euo pipefail "cases/$case"', "wc -l < out"]
        columns = ["lines"]

        [steps.last]
        run = "sleep 999 > helper.log & echo whole > out"
        outputs = ["out"]

        [steps.call]
        sweep.how = ["fed", "helper", "unwaited"]
        run.call = "m.py:f"
        outputs = ["out"]

        [steps.merged]
        sweep.i = [1, 2]
        run = "echo $i > out"
        merge = {{ file = "out", shell = 'sleep 999 & cat "$@" > >(sleep 0.5; cat > "$out")' }}

        [steps.handler]
        run = {{ shell = "false", on_error = "echo whole > >(sleep 0.5; cat > out)", recover = true }}
        outputs = ["out"]
    """)
    lab.go()
    assert lab.rows("shell") == [{"case": name, "lines": 50000} for name in list(cases)[:-2]]
    errors = lab.column("shell", "_error", "missing.csv") + lab.column("call", "_error", "missing.csv")
    assert len(errors) == 3 and all("'out' open for writing" in error and "& wait" in error for error in errors)
    for words in (["shell", "case=helper"], ["last"], ["call", "how=helper"]):
        assert "stopped what the stage left running: sleep" in lab.roost("logs", "exp.toml", *words).stdout
    assert "stopped" not in lab.roost("logs", "exp.toml", "shell", "case=tee").stdout
    assert (lab.results / "merged/out").read_text() == "1\n2\n"
    for folder in ("last", "handler", "call/how=fed", "call/how=helper"):
        assert (lab.results / folder / "out").read_text().strip() == "whole"


def test_inputs_keep_their_dates_and_are_not_outputs(lab):
    for name, date in (("src/built", 1_500_000_000), ("src/source", 1_600_000_000), ("sample.txt", 1_400_000_000)):
        os.utime(lab.write(name, name), (date, date))
    lab.experiment("""
        [steps.a]
        sweep.how = ["dated", "linked", "nothing", "edited"]
        inputs = ["src", "sample.txt"]
        allow_failures = 2
        run = '''
            case $how in
              dated) echo new > new.txt; touch -d @1300000000 new.txt ;;
              linked) ln sample.txt other ;;
              edited) echo more >> sample.txt ;;
            esac
            stat -c %Y src/built src/source | xargs'''
        columns = ["built", "source"]
        outputs = ["*.txt"]
    """)
    lab.go()
    assert lab.rows("a") == [
        {"how": how, "built": 1_500_000_000, "source": 1_600_000_000} for how in ("dated", "edited")
    ]
    assert all("left no output '*.txt'" in error for error in lab.column("a", "_error", "missing.csv"))
    assert [path.name for path in (lab.results / "a/how=dated").iterdir()] == ["new.txt"]
    assert (lab.results / "a/how=edited/sample.txt").read_text() == "sample.txtmore\n"


def test_no_part_of_a_secret_leaves_a_task(lab):
    token = "FAKE" + "".join(f"{i:04d}z" for i in range(130))
    key = "-----MADE UP-----\nfirst/LINE+of'the\\key\nsecond\"LINE"
    lab.write(
        "m.py",
        """
        import json, os
        def f(how):
            token, key = os.environ["TOKEN"], os.environ["KEY"]
            if how == "raise": raise RuntimeError("401 for " + token + repr(key))
            if how == "parse": int(token)
            if how == "column": return {"url": "https://example.invalid/?key=" + token}
            if how == "nested": return {"keys": [key]}
            if how == "name": return {token: 1}
            print(json.dumps(key), key.encode(), (token + "\\n") * 3000)
        """,
    )
    lab.experiment("""
        [defaults]
        pass_env = ["TOKEN"]
        secrets = ["KEY"]
        allow_failures = 9

        [steps.call]
        sweep.how = ["raise", "parse", "column", "nested", "name", "print"]
        run.call = "m.py:f"

        [steps.reused]
        sweep.how = ["raise", "parse", "column", "nested", "name", "print"]
        run = { call = "m.py:f", reuse = true }

        [steps.shell]
        run = 'echo "$KEY" | sed "s/^/> /" >&2; echo "Bearer $TOKEN"'
        columns = ["y"]
    """)
    shown = lab.go(env={"TOKEN": token, "KEY": key}).text
    for step in ("call", "reused", "shell"):
        shown += lab.roost("logs", "exp.toml", step, "--all").text
    shown += b"".join(content for content in lab.tree().values() if content).decode()
    assert "bytes of output dropped" in shown and "Bearer [pass_env]" in shown
    parts = [token[start : start + 6] for start in range(len(token) - 5)] + ["MADE UP", "first", "LINE"]
    assert [part for part in parts if part in shown] == []
    for step in ("call", "reused"):
        assert lab.column(step, "how") == ["print"]
        errors = lab.column(step, "_error", "missing.csv")[2:]
        assert all(
            f'--set {name}="${name}"' in error for name, error in zip(("TOKEN", "KEY", "TOKEN"), errors, strict=True)
        )


def test_a_merge_that_leaves_its_file_unfinished_fails(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        run = "echo $i > out"
        merge = { file = "out", shell = '{ cat "$@"; sleep 999; } > "$out" &' }
    """)
    assert "open for writing" in here.go(expect=1).text and not (here.results / "a/out").exists()
