"""What decides whether a result still stands is the same here and on a pool."""

from tests.lab import eventually

FILE = """
    prelude = "from cut import ok"
    [steps.gate]
    on = "submit"
    run = 'touch @SHARED@/started; until [ -e @SHARED@/open ]; do sleep 0.1; done; echo 1 > @SHARED@/effect'
    [steps.follower]
    after = ["gate"]
    on = "submit"
    sweep.i = [1]
    only_if = "ok(i)"
    rounds = { call = "p.py:propose", max = 2 }
    run = "cat @SHARED@/effect"
    columns = ["seen"]
    [steps.placed]
    on = "HOST"
    run = 'echo "$ROOST_HOST" > out'
    outputs = ["out"]
    [steps.recovered]
    timeout = "3s"
    [[steps.recovered.run]]
    shell = 'until [ -e @SHARED@/quick ]; do sleep 0.1; done; echo 42'
    columns = ["y"]
    on_error = "echo nan"
    recover = true
    [steps.ranked]
    sweep.i = [1, 2]
    run = 'echo "$i" | tee out'
    columns = ["n"]
    outputs = ["out"]
    best = { max = "n" }
    [steps.undone]
    sweep.i = [7, 8]
    run = '@TALLY@; echo first > out'
    outputs = ["out"]
"""


def test_edits_count_at_the_next_run_and_can_be_undone(lab):
    lab.write("cut.py", "def ok(i):\n    from lib.most import MOST\n    return i <= MOST")
    lab.write("lib/most.py", "MOST = 3")
    lab.write("p.py", "from lib.stride import STRIDE\ndef propose(rows): return [{'i': 1 + STRIDE}, {'i': 5}]")
    lab.write("lib/stride.py", "STRIDE = 1")
    lab.experiment(FILE.replace('HOST"\n', f'{lab.hosts[0]}"\n'))
    process = lab.start()
    eventually((lab.shared / "started").exists)
    lab.write("lib/most.py", "MOST = 9")
    (lab.folder / "lib/stride.py").unlink()
    (lab.shared / "open").touch()
    lab.finish(process)
    assert lab.column("follower", "i") == ["1", "2"], "the run uses the code as it was"
    assert lab.column("recovered", "y") == ["nan"]

    lab.write("lib/stride.py", "STRIDE = 2")
    (lab.shared / "quick").touch()
    edits = {"echo 1 >": "echo 2 >", '"3s"': '"1h"', 'best = { max = "n" }': "", "first": "second"}
    for old, new in {**edits, f'"{lab.hosts[0]}"': f'"{lab.hosts[-1]}"'}.items():
        lab.edit(old, new)
    lab.go()
    assert [(row["i"], row["seen"]) for row in lab.csv("follower")] == [("1", "2"), ("3", "2"), ("5", "2")]
    assert lab.column("recovered", "y") == ["42"]
    assert (lab.results / "placed/out").read_text().strip() == lab.hosts[-1]
    assert (lab.results / "ranked/i=1/out").read_text() == "1\n"

    lab.edit("second", "first")
    lab.edit(f'"{lab.hosts[-1]}"', f'"{lab.hosts[0]}"')
    lab.go("--only", "undone", "--only", "placed")
    assert (lab.results / "undone/i=7/out").read_text() == "first\n" and lab.tally() == ["7", "7", "8", "8"]
    assert (lab.results / "placed/out").read_text().strip() == lab.hosts[0] and lab.status("placed")["reused"] == 1
