"""Steps that take other steps' rows: streams, joins and groups."""

import os
import signal

from tests.lab import eventually

# In a stage: wait until another task has left this mark.
AWAIT = 'until [ -e "@SHARED@/%s" ]; do sleep 0.05; done'


def test_rows_stream_through_groups_and_joins_and_keep_sweep_order(lab):
    """The first lane can't end until the last sample has been through every step."""
    lab.write("count.py", "def count(rows, files, sample):\n    return {'total': sum(row['n'] for row in rows)}\n")
    lab.experiment(f"""
        [steps.map]
        sweep.sample = ["a", "b"]
        sweep.lane = [1, 2]
        run = '''
            if [ $sample$lane = a1 ]; then {AWAIT % "paired-b"}; fi
            echo $sample$lane > lane.txt; echo $lane
        '''
        columns = ["n"]
        outputs = ["lane.txt"]

        [steps.trim]
        for_each = "map"
        run = 'cat map/lane.txt > trimmed; echo 1'
        columns = ["tie"]
        merge = {{ file = "trimmed", shell = 'cat "$@" > "$out"' }}

        [steps.tied]
        for_each = "map"
        sweep.k = [2, 1]
        only_if = "k != lane"
        run = 'echo $sample > who; echo 1'
        columns = ["tie"]
        outputs = ["who"]
        best = {{ min = "tie" }}

        [steps.combine]
        for_each = "trim"
        group_by = ["sample"]
        run = 'for each in "$@"; do cat "$each/trimmed"; done > all; cp trim/results.csv members; echo $#'
        columns = ["total"]
        outputs = ["all", "members"]

        [steps.count-up]
        for_each = "map"
        group_by = "sample"
        run = {{ call = "count.py:count" }}

        [steps.pair]
        for_each = ["combine", "count-up"]
        run = 'cp combine/all all; touch @SHARED@/paired-$sample'
        outputs = ["all"]
    """)
    lab.go()
    assert (lab.results / "trim/trimmed").read_text() == "a1\na2\nb1\nb2\n"
    assert lab.csv("tied", "best.csv") == [{"sample": "a", "lane": "1", "n": "1", "k": "2", "tie": "1"}]
    assert [path.parent.name for path in lab.results.glob("tied/*/who")] == ["sample=a,lane=1,k=2"]
    assert (lab.results / "combine/sample=a/members").read_text() == "sample,lane,n,tie\na,1,1,1\na,2,2,1\n"
    assert lab.csv("pair") == [{"sample": each, "combine_total": "2", "count_up_total": "3"} for each in "ab"]
    assert (lab.results / "pair/sample=a/all").read_text() == "a1\na2\n"

    steps = ("trim", "tied", "combine", "pair")
    before = [(lab.records("plan", step), lab.records("assign", step)) for step in steps]
    assert "depends" not in lab.roost("check", "exp.toml").stdout
    lab.roost("run", "exp.toml")
    for step, (plans, assigned) in zip(steps, before, strict=True):
        assert (lab.records("plan", step), lab.records("assign", step)) == (plans, assigned)


FAILING = """
    [steps.map]
    sweep.sample = ["a", "b", "c"]
    sweep.lane = [1, 2]
    run = '[ $sample$lane != b2 ] || [ -e @SHARED@/mended ]'
    allow_failures = 0

    [steps.trim]
    for_each = "map"
    run = 'i=$lane; @TALLY@; echo $lane > f'
    merge = { file = "f", shell = 'cat "$@" > "$out"' }

    [steps.combine]
    for_each = "trim"
    group_by = ["sample"]
    run = 'echo $#'
    columns = ["members"]

    [steps.not-b]
    for_each = "map"
    group_by = ["sample"]
    only_if = "sample != 'b'"
    run = 'true'

    [steps.other]
    sweep.sample = ["c", "b", "a"]
    run = 'true'

    [steps.pair]
    for_each = ["other", "combine"]
    run = 'true'

    [steps.last]
    after = ["pair"]
    run = 'true'
"""


def test_a_failure_holds_back_only_its_descendants(here):
    here.experiment(FAILING)
    here.go(expect=1)
    states = {step["name"]: step["state"] for step in here.status()["steps"]}
    assert states == {"map": "failed", "other": "done"} | dict.fromkeys(
        ["trim", "combine", "not-b", "pair", "last"], "blocked"
    )
    assert len(here.csv("trim", "results.partial.csv")) == 5
    assert not (here.results / "trim/results.csv").exists()
    assert not (here.results / "trim/f").exists()
    assert here.column("combine", "sample", "results.partial.csv") == ["a", "c"]
    assert here.column("pair", "sample", "results.partial.csv") == ["c", "a"]
    for step in ("combine", "pair"):
        assert here.csv(step, "missing.csv")[0]["_error"] == "it lacks map sample=b lane=2 (failed)"
        assert here.column(step, "sample", "missing.csv") == ["b"]
    assert not (here.results / "not-b/missing.csv").exists()
    assert "sample=b lacks map sample=b lane=2" in here.roost("status", "exp.toml").stdout

    here.tally(clear=True)
    here.edit("allow_failures = 0", "allow_failures = 1")
    here.go()
    assert here.column("combine", "members") == ["2", "1", "2"]
    assert here.column("combine", "sample", "missing.csv") == ["b"]
    assert here.column("pair", "members") == ["2", "1", "2"]
    assert not (here.results / "pair/missing.csv").exists()

    (here.shared / "mended").touch()
    here.go()
    assert here.tally() == ["2"]
    assert here.column("pair", "members") == ["2", "2", "2"]
    assert not (here.results / "combine/missing.csv").exists()
    assert "2" in here.roost("replay", "exp.toml", "combine", "sample=b").stdout


def test_a_limit_takes_the_first_in_the_sweep_and_runs_no_short_group(here):
    here.experiment(FAILING)
    here.go("--limit", "3")
    assert here.column("trim", "lane", "results.partial.csv") == ["1", "2", "1"]
    assert here.column("combine", "sample", "results.partial.csv") == ["a"]
    assert here.column("combine", "sample", "missing.csv") == ["b", "c"]
    assert here.status("pair")["state"] == "trial"


def test_a_join_names_what_it_cannot_pair(here):
    text = """
        [steps.a]
        sweep.x = [1, 2]
        run = 'echo $x'
        columns = ["size"]

        [steps.b]
        sweep.y = [2.0, 1.0]
        run = 'echo $y'
        columns = ["size"]

        [steps.pair]
        for_each = ["a", "b"]
        run = 'true'
    """
    here.experiment(text)
    assert "no parameter in common" in here.roost("check", "exp.toml", expect=2).text
    here.edit('["a", "b"]', '["a", "b"]\njoin_on = ["sise"]')
    assert "a has no parameter or column sise. Did you mean" in here.roost("check", "exp.toml", expect=2).text
    here.edit("sise", "size")
    here.go()
    assert here.csv("pair") == [{"x": "1", "size": "1", "y": "1.0"}, {"x": "2", "size": "2", "y": "2.0"}]
    here.edit("[1, 2]", "[1, 2, 3]")
    assert "b has no row with the same size as 1 row: a x=3" in here.go(expect=2).text
    here.edit("echo $x", "echo nan")
    assert "has no value for size" in here.go(expect=2).text


def test_a_column_that_only_later_rows_have_may_be_filtered_on(here):
    here.write("f.py", "def f(i):\n    return {'late': i, 'all': i} if i == 1 else {'all': i}\n")
    here.experiment(f"""
        [steps.a]
        sweep.i = [1, 2, 3]
        run = [
            {{ shell = 'if [ $i = 1 ]; then {AWAIT % "3"}; sleep 0.3; fi; touch @SHARED@/$i' }},
            {{ call = "f.py:f" }},
        ]

        [steps.b]
        for_each = "a"
        only_if = "late is None"
        run = 'true'
    """)
    here.go()
    assert (here.results / "b/results.csv").read_text() == "i,late,all\n2,,2\n3,,3\n"


def test_a_stream_that_was_killed_resumes(here):
    here.experiment(f"""
        [steps.a]
        sweep.i = [1, 2, 3]
        run = 'if [ $i = 1 ]; then {AWAIT % "go"}; fi'

        [steps.b]
        for_each = "a"
        run = '@TALLY@'
    """)
    running = here.start()
    eventually(lambda: here.results.exists() and here.status("b").get("done") == 2)
    assert here.status("b")["waits"] == ["more tasks may come from a"]
    os.killpg(running.pid, signal.SIGKILL)
    running.communicate()
    (here.shared / "go").touch()
    here.finish(here.start())
    assert here.tally() == here.column("b", "i") == ["1", "2", "3"]


def test_a_parent_that_only_fails_again_costs_its_reader_no_merge(here):
    here.experiment("""
        [steps.a]
        sweep.i = [1, 2, 3]
        run = '[ $i != 2 ]'
        allow_failures = 1

        [steps.b]
        for_each = "a"
        run = 'echo $i > f'
        merge = { file = "f", shell = 'ROOST_HOST=here; @TALLY@; cat "$@" > "$out"' }
    """)
    here.go()
    here.go()
    assert here.tally() == ["x"]
    assert (here.results / "b/f").read_text() == "1\n3\n"
