"""Steps that feed, generate and hold other steps."""


def test_steps_feed_steps(lab):
    lab.experiment("""
        [steps.make]
        run = '''
            printf 'n\\n3\\n5\\n' > points.csv; mkdir parts; echo 10 > parts/a.dat; echo 20 > parts/b.dat
            printf '[steps.inner]\\nsweep.k = [1, 2]\\nrun = "echo $k"\\ncolumns = ["v"]\\n' > made.toml'''
        outputs = ["points.csv", "parts", "made.toml"]

        [steps.tabled]
        table = "@make/points.csv"
        sweep.f = { glob = "@make/parts/*.dat" }
        inputs = ["$f"]
        run = 'echo $(( n * $(cat "$f") )) | tee product'
        columns = ["product"]
        outputs = ["product"]

        [steps.each]
        for_each = "tabled"
        only_if = "product > 40"
        run = 'echo $(( $(cat tabled/product) + product ))'
        columns = ["twice"]

        [steps.generated]
        experiment = "@make/made.toml"

        [steps.old]
        skip = true
        run = "false"

        [steps.last]
        on = "submit"
        after = ["old"]
        inputs = ["@generated/inner/results.csv"]
        run = "wc -l < generated/inner/results.csv"
        columns = ["lines"]
    """)
    lab.go()
    assert lab.column("tabled", "product") == ["30", "60", "50", "100"]
    assert lab.column("each", "twice") == ["120", "100", "200"]
    assert lab.rows("generated/inner") == [{"k": 1, "v": 1}, {"k": 2, "v": 2}]
    assert lab.rows("last") == [{"lines": 3}]


def test_independent_steps_run_side_by_side(lab):
    lab.experiment("""
        [defaults]
        timeout = "60s"
        [steps.a]
        run = "touch @SHARED@/a; until [ -e @SHARED@/b ]; do sleep 0.1; done"
        [steps.b]
        run = "touch @SHARED@/b; until [ -e @SHARED@/a ]; do sleep 0.1; done"
    """)
    lab.go()
    assert lab.status()["state"] == "done"


def test_nested_experiments_share_vars_and_turnstiles(lab):
    guarded = """
        sweep.i = { from = 1, to = 5 }
        run = [{ turnstile = "disk", shell = "mkdir @SHARED@/held; sleep 0.2; rmdir @SHARED@/held" }, 'echo "$size"']
        columns = ["seen"]
    """
    lab.experiment(f"""
        [vars]
        size = 1
        [turnstiles]
        disk = 1
        [steps.own]
        {guarded}
        [steps.middle]
        experiment = "sub dir/middle.toml"
        vars = {{ size = "$size" }}
    """)
    lab.experiment(
        '[vars]\nsize = 0\n[steps.deep]\nexperiment = "deep.toml"\nvars.size = "$size"', "sub dir/middle.toml"
    )
    lab.experiment(f"[vars]\nsize = 0\n[steps.leaf]\n{guarded}", "sub dir/deep.toml")
    lab.go("--set", "size=42")
    assert lab.column("middle/deep/leaf", "seen") == lab.column("own", "seen") == ["42"] * 5
    assert lab.status("middle/deep/leaf")["done"] == 5


def test_turnstiles_admit_no_more_than_their_size(lab):
    lab.experiment("""
        [turnstiles]
        nfs = 1

        [steps.a]
        sweep.i = { from = 1, to = 6 }
        timeout = "2500ms"
        allow_failures = 1
        run = [
          'echo "$i" > "f$i"',
          { turnstile = "nfs", shell = '''
              mkdir @SHARED@/held; roost-cp --turnstile nfs "f$i" @SHARED@/copies/; sleep 0.6; rmdir @SHARED@/held
              [ "$i" != 2 ] || kill -9 $PPID''' },
          'roost-cp "f$i" "@SHARED@/again$i"',
        ]
    """)
    lab.go()
    assert lab.column("a", "i") == ["1", "3", "4", "5", "6"], (
        "waiting isn't timed, and a dead holder's place comes back"
    )
    assert sorted(path.name for path in (lab.shared / "copies").iterdir()) == [f"f{i}" for i in range(1, 7)]
    assert (lab.shared / "again6").read_text() == "6\n"


def test_rounds_converge_and_are_replayed(lab):
    lab.write(
        "tune.py",
        """
        def propose(rows):
            open("@SHARED@/asked", "a").write("x")
            best = min(rows, key=lambda row: row["loss"])
            return [{"i": best["i"] + d} for d in (-4, -1, 0, 1, 4)] if best["loss"] else []
        """,
    )
    lab.experiment("""
        [steps.tune]
        sweep.i = [0, 3]
        rounds = { call = "tune.py:propose", max = 3 }
        setup = "export RUNNER=$RANDOM$RANDOM"
        run = '@TALLY@; echo $(( (i - 13) ** 2 )) "1$RUNNER"'
        columns = ["loss", "runner"]
        max_runners = 1

        [steps.by_shell]
        after = ["tune"]
        rounds = { shell = 'n=$(tail -n +2 results.csv | wc -l); [ "$n" = 2 ] || printf "k\\n%s\\n" "$n"', max = 9 }
        run = "true"
    """)
    assert "reached max" in lab.go().text
    rows = lab.rows("tune")
    assert [(row["i"], row["round"]) for row in rows] == [
        *[(0, 0), (3, 0), (-1, 1), (2, 1), (4, 1), (7, 1), (6, 2), (8, 2), (11, 2)]
    ]
    assert len({row["runner"] for row in rows}) == 1, "one runner serves every round"
    assert lab.rows("by_shell") == [{"k": 0, "round": 0}, {"k": 1, "round": 1}]
    assert len(lab.tally(clear=True)) == 9 and (lab.shared / "asked").read_text() == "xx"

    lab.edit("max = 3", "max = 20")
    lab.go()
    assert lab.status("tune")["rounds"] == "converged"
    assert lab.tally() == ["10", "12", "13", "15", "16"] and (lab.shared / "asked").read_text() == "xxxxx"


def test_hosts_can_be_named(lab):
    short = lab.hosts[-1].partition(".")[0]
    lab.experiment(f"""
        [steps.inventory]
        each_host = true
        run = '@TALLY@; [ "$host" = "$ROOST_HOST" ]'

        [steps.named]
        sweep.where = ["{short}", "nowhere"]
        on = "$where"
        host_wait = "2s"
        allow_failures = 1
        run = "true"
    """)
    lab.go()
    assert lab.column("inventory", "host") == lab.hosts and len(lab.tally()) == len(lab.hosts)
    there, absent = lab.rows("named", "--all")
    assert there["_host"] == lab.hosts[-1]
    assert "nowhere" in absent["_error"] and "absent" in absent["_error"]


def test_flags_choose_what_runs(lab):
    lab.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 6 }
        run = '@TALLY@; echo "$i" > f'
        merge = { file = "f", shell = 'cat "$@" > "$out"' }
        publish = "published"

        [steps.b]
        on = "submit"
        inputs = ["@a/f"]
        run = "wc -l < a/f"
        columns = ["lines"]
    """)
    lab.go("--limit", "2")
    assert lab.tally(clear=True) == ["1", "2"] and len(lab.rows("a")) == 2
    assert (lab.status("a")["state"], lab.status("b")["state"]) == ("trial", "postponed")
    assert sorted(path.name for path in (lab.results / "a").iterdir()) == ["i=1", "i=2", "results.partial.csv"]
    assert not (lab.folder / "published").exists()
    assert "isn't done" in lab.go("--only", "b", expect=2).text

    lab.edit("> f", "> f # a comment")
    lab.go("--only", "a", "--accept", "a")
    assert lab.tally(clear=True) == ["3", "4", "5", "6"] and not (lab.results / "b").exists()

    lab.go("--rerun", "a")
    assert len(lab.tally()) == 6 and lab.rows("b") == [{"lines": 6}]
