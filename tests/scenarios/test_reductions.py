"""best, merge and publish."""


def test_best_keeps_only_the_winners_outputs(lab):
    lab.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 200 }
        run = '@TALLY@; echo "$i" > model; [ "$i" = 1 ] && echo nan || echo $(( (i * 37) % 100 ))'
        columns = ["score"]
        outputs = ["model"]
        best = { min = "score", keep = 3 }

        [steps.refine]
        for_each = "a/best"
        run = 'echo $(( $(cat a/model) + score ))'
        columns = ["sum"]
    """)
    lab.go()
    assert len(lab.csv("a")) == 200 == len(lab.tally(clear=True))
    assert lab.column("a", "i", "best.csv") == ["100", "200", "73"]
    assert sorted(path.parent.name for path in lab.results.glob("a/*/model")) == ["i=100", "i=200", "i=73"]
    assert lab.rows("refine") == [{"i": i, "score": s, "sum": i + s} for i, s in ((100, 0), (200, 0), (73, 1))]

    lab.edit("to = 200", "to = 150")
    lab.go()
    assert lab.tally() == ["46"], "only the new winner runs again, for its outputs"
    assert sorted(path.parent.name for path in lab.results.glob("a/*/model")) == ["i=100", "i=46", "i=73"]
    assert lab.column("refine", "i") == ["100", "73", "46"]


def test_merge_keeps_task_order_and_publish_copies_the_result(lab):
    lab.write("join.sh", 'out=$1; shift; echo "$#" >> @SHARED@/widths; cat "$@" > "$out"\n')
    lab.write("published/flat/mine", "not roost's")
    lab.experiment("""
        [defaults]
        run = 'echo "$i" > part.txt'

        [steps.flat]
        sweep.i = { from = 1, to = 30 }
        merge = { file = "part.txt", shell = 'cat "$@" > "$out"' }
        publish = "published"

        [steps.tree]
        sweep.i = { from = 1, to = 500 }
        merge = { file = "part.txt", shell = 'sh join.sh "$out" "$@"', associative = true }

        [steps.broken]
        sweep.i = [1, 2]
        merge = { file = "part.txt", shell = 'echo half > "$out"; echo "no luck" >&2; exit 3' }
    """)
    text = lab.go(expect=1).text
    assert (lab.results / "flat/part.txt").read_text().split() == [str(i) for i in range(1, 31)]
    assert (lab.results / "tree/part.txt").read_text().split() == [str(i) for i in range(1, 501)]
    assert max(map(int, (lab.shared / "widths").read_text().split())) < 500
    assert "exit code 3" in text and "no luck" in text and not (lab.results / "broken/part.txt").exists()
    assert lab.tree(lab.folder / "published/flat") == {**lab.tree(lab.results / "flat"), "mine": b"not roost's"}
