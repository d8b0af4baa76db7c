"""What a task sees and does, the same here and on a pool."""

import json
import os

AWKWARD = ["red fox", '5" nail', "o'clock", "a,b", "c:\\d\\", "$(touch hacked)", "naïve\nline", "-n", "*"]


def test_a_chain_brings_home_only_its_columns_and_outputs(lab):
    lab.write("generate", '#!/bin/sh\nseq "$1"\n', 0o755)
    lab.experiment("""
        [steps.simulate]
        sweep.n = { from = 10, to = 40, step = 10 }
        sweep."mode,width" = [["fast", 4], ["exact", 8]]
        inputs = ["generate"]
        run = [
          './generate "$n" > raw',
          'head -n "$width" raw > kept',
          "awk '{ sum += $1 } END { print sum, NR }' raw",
        ]
        columns = ["sum", "count"]
        outputs = ["kept"]

        [steps.total]
        on = "submit"
        inputs = ["@simulate/results.csv"]
        run = "awk -F, '{ sum += $4 } END { print sum }' simulate/results.csv > total"
        outputs = ["total"]
    """)
    lab.go()
    assert lab.rows("simulate") == [
        {"n": n, "mode": mode, "width": width, "sum": n * (n + 1) // 2, "count": n}
        for n in (10, 20, 30, 40)
        for mode, width in (("fast", 4), ("exact", 8))
    ]
    tree = lab.tree()
    assert tree["simulate/n=20,mode=fast,width=4/kept"] == b"1\n2\n3\n4\n"
    assert tree["total/total"] == b"3100\n"
    assert not [path for path in tree if path.endswith(("raw", "generate"))]


def test_values_reach_tasks_byte_for_byte(lab):
    for number, value in enumerate(AWKWARD):
        lab.write(f"in/{value}", str(number))
    lab.experiment(f"""
        [vars]
        motto = "it's $HOME; `date`"

        [steps.text]
        sweep.v = {json.dumps(AWKWARD)}
        env.COPY = "<$v>"
        inputs = ["in/$v"]
        run = ['printf %s "$v|$COPY|$motto" > "out $v"', 'ls -A in | grep -c "" > /dev/null; cat in/*']
        columns = ["content"]
        outputs = ["out $v"]

        [steps.numbers]
        sweep.v = [0.00002, 1.10, "007", "12_34", 4, 0.5, true]
        run = '/usr/bin/printf "%s" "$v" > seen'
        outputs = ["seen"]

        [steps.range]
        sweep.x = {{ from = 0.1, to = 0.3, step = 0.1 }}
        run = 'echo "$x"'
        columns = ["y"]
    """)
    lab.go()
    assert lab.rows("text") == [{"v": value, "content": number} for number, value in enumerate(AWKWARD)]
    written = {path.name: path.read_text() for path in lab.results.glob("text/*/*")}
    assert written == {f"out {value}": f"{value}|<{value}>|it's $HOME; `date`" for value in AWKWARD}
    spelt = ["0.00002", "1.10", "007", "12_34", "4", "0.5", "true"]
    assert lab.column("numbers", "v") == spelt
    assert [(lab.results / f"numbers/v={text}/seen").read_text() for text in spelt] == spelt
    assert lab.csv("range") == [{"x": x, "y": x} for x in ("0.1", "0.2", "0.3")]
    assert not list(lab.folder.rglob("hacked"))


def test_inputs_keep_their_shape_and_no_task_can_alter_them(lab):
    lab.write("tool", "same", 0o755)
    lab.write("twin", "same", 0o644)
    lab.write("data/deep/file", "original")
    lab.write("big", os.urandom(5 << 20))
    (lab.folder / "data/link").symlink_to("deep/file")
    (lab.folder / "data/empty").mkdir()
    (lab.folder / "data/outside").symlink_to(lab.folder / "twin")
    tomorrow = lab.folder.stat().st_mtime + 86400
    os.utime(lab.folder / "twin", (tomorrow, tomorrow))
    lab.experiment(f"""
        [steps.vandal]
        sweep.i = {{ from = 1, to = 24 }}
        inputs = ["tool", "twin", "data", "{lab.folder}/big"]
        run = ['''
            @TALLY@
            find . -mindepth 1 -printf '%p %y %m %l\\n' | LC_ALL=C sort > "$TMPDIR/$i"
            cat data/link data/outside >> "$TMPDIR/$i"; sha256sum big >> "$TMPDIR/$i"
            case $((i % 6)) in
              0) echo spoilt > data/deep/file; echo more >> data/outside ;;
              1) rm -r data; ln -s / data ;;
              2) chmod 600 tool; mkdir -p junk/in; chmod 500 junk data ;;
              3) printf x | dd of=big conv=notrunc 2> /dev/null ;;
              4) mv data/deep moved; rm data/link; mkdir data/link ;;
              5) here=$PWD; cd ..; rm -r "$here"; mkdir "$here"; cd "$here" ;;
            esac
            mv "$TMPDIR/$i" seen; touch -d 1999-01-01 seen''']
        outputs = ["seen"]
    """)
    lab.go()
    seen = {path.read_text() for path in lab.results.glob("vandal/*/seen")}
    assert len(seen) == 1
    listing = seen.pop()
    for line in ("./tool f 755", "./twin f 644", "./data/link l 777 deep/file", "./data/empty d", "originalsame"):
        assert line in listing
    assert (lab.folder / "twin").read_text() == "same"
    assert len(lab.tally(clear=True)) == 24
    assert "0 would run" in lab.roost("check", "exp.toml").stdout


def test_outputs_of_every_shape_come_home(lab):
    lab.experiment("""
        [steps.a]
        sweep.i = [1, 2]
        run = '''
            mkdir -p tree/sub tree/void; echo leaf > tree/sub/leaf; ln -s sub/leaf tree/inner
            ln -s /etc/passwd tree/outer; touch empty x1.log x2.log; printf '#!/bin/sh' > tool; chmod 755 tool
            head -c 9000000 /dev/zero | tr '\\0' "$i" > large'''
        outputs = ["tree", "empty", "x*.log", "tool", "large"]
    """)
    lab.go()
    folder = lab.results / "a/i=2"
    assert sorted(path.name for path in folder.iterdir()) == ["empty", "large", "tool", "tree", "x1.log", "x2.log"]
    assert os.readlink(folder / "tree/inner") == "sub/leaf"
    assert not (folder / "tree/outer").is_symlink() and "root:" in (folder / "tree/outer").read_text()
    assert (folder / "tree/void").is_dir()
    assert (folder / "tool").stat().st_mode & 0o777 == 0o755
    assert (folder / "large").read_bytes() == b"2" * 9_000_000


def test_the_environment_is_what_the_file_says(lab):
    lab.write("activate", 'export FROM_SETUP="$(cat reference)-$PLAIN"\n')
    lab.write("reference", "ref")
    lab.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 4 }
        inputs = ["activate", "reference"]
        env = { PLAIN = "plain", PATH = "/nowhere:$PATH" }
        pass_env = ["TOKEN"]
        setup = "source ./activate"
        run = 'env > env; echo "the token is $TOKEN"'
        outputs = ["env"]
    """)
    lab.go(env={"TOKEN": "s3cret-value", "STRAY": "1"})
    for i in range(1, 5):
        seen = dict(line.split("=", 1) for line in (lab.results / f"a/i={i}/env").read_text().splitlines())
        assert seen["FROM_SETUP"] == "ref-plain" and seen["TOKEN"] == "s3cret-value" and "STRAY" not in seen
        assert seen["PATH"].startswith("/nowhere:/") and seen["ROOST_HOST"] in lab.hosts
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "ROOST_CPUS", "ROOST_ATTEMPT"):
            assert seen[name] == "1"
    assert "the token is [pass_env]" in lab.roost("logs", "exp.toml", "a", "i=1").stdout


def test_unruly_tasks_are_contained(lab):
    lab.write("noisy.py", "def f():\n    for _ in range(300): print('x' * 1_000_000)\n    return 3\n")
    lab.experiment("""
        [steps.loud]
        run = "echo first; head -c 1000000000 /dev/zero; echo; echo 7"
        columns = ["n"]

        [steps.loud_call]
        run = { call = "noisy.py:f" }

        [steps.daemon]
        sweep.i = { from = 1, to = 6 }
        run = ["setsid sleep 987 > /dev/null 2>&1 & sleep 987 & echo $! > pid", '! kill -0 "$(cat pid)" 2> /dev/null']

        [steps.reader]
        run = "cat; echo one > /dev/stderr; echo two > /dev/stderr"
    """)
    lab.go()
    assert lab.rows("loud") == [{"n": 7}] and lab.rows("loud_call") == [{"value": 3}]
    for step in ("loud", "loud_call"):
        log = lab.roost("logs", "exp.toml", step).stdout
        assert "bytes of output dropped" in log and len(log) < 1_100_000
    assert "one\ntwo\n" in lab.roost("logs", "exp.toml", "reader").stdout


def test_each_task_of_a_bunch_keeps_its_own_log(lab):
    lab.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 300 }
        run = 'echo "out $i"; echo "err $i" >&2'
    """)
    lab.go()
    logs = lab.roost("logs", "exp.toml", "a", "--all").stdout.split("== ")[1:]
    assert [log.split("\n", 1)[1] for log in logs] == [
        f"-- stdout\nout {i}\n-- stderr\nerr {i}\n" for i in range(1, 301)
    ]


def test_python_is_called_with_typed_parameters(lab):
    lab.write(
        "lib/model.py",
        """
        import os, helper
        calls = 0
        def f(n, rate, flag, label, scale):
            global calls
            calls += 1
            assert os.listdir(".") == ["lib"]
            open("litter", "w").close()
            types = [type(each).__name__ for each in (n, rate, flag, label)]
            return {"y": helper.twice(n) * scale, "types": " ".join(types), "calls": calls, "list": [n, None]}
        def g(**everything):
            return len(everything)
        """,
    )
    lab.write("lib/helper.py", "def twice(n): return 2 * n\n")
    lab.experiment("""
        prelude = "squares = [n * n for n in range(1, 41)]"
        [vars]
        scale = { python = "len(squares) // 4" }

        [steps.a]
        sweep.n = { python = "squares" }
        sweep."rate,flag,label,unused" = [[0.5, true, "007", 1]]
        inputs = ["lib"]
        run = { call = "lib/model.py:f", reuse = true }

        [steps.mixed]
        sweep.i = [1, 2]
        inputs = ["lib"]
        run = [{ shell = "echo 5", columns = ["first"] }, { call = "lib/model.py:g" }]
    """)
    lab.go()
    rows = lab.rows("a")
    assert [row["y"] for row in rows] == [20 * n * n for n in range(1, 41)]
    assert {row["types"] for row in rows} == {"int float bool str"} and rows[1]["list"] == [4, None]
    assert max(row["calls"] for row in rows) > 1
    assert lab.rows("mixed") == [{"i": i, "first": 5, "value": 2} for i in (1, 2)]
