"""Stopping a run and starting it again."""

from tests.lab import eventually

GATED = """
    [steps.a]
    sweep.i = { from = 1, to = 10 }
    inputs = ["offset"]
    run = '''
        trap 'echo 0; exit 0' TERM INT
        echo "waiting in $i"
        while [ "$i" -gt 6 ] && [ ! -e @SHARED@/open ]; do touch "@SHARED@/stuck$i"; sleep 0.1; done
        @TALLY@; echo $(( i + $(cat offset) ))'''
    columns = ["n"]
"""


def start_gated(lab):
    """Tasks 1 to 6 have finished, and the others wait for `open`."""
    lab.write("offset", "100")
    lab.experiment(GATED)
    process = lab.start()
    eventually(lambda: len(lab.tally()) == 6 and list(lab.shared.glob("stuck*")))
    return process


def resume(lab):
    (lab.shared / "open").touch()
    lab.go()
    assert lab.column("a", "n") == [str(100 + i) for i in range(1, 11)]
    assert lab.tally() == [str(i) for i in range(1, 11)], "no finished task ran again"


def test_cancel_loses_nothing_and_leaves_nothing(lab):
    process = start_gated(lab)
    assert "Another run holds" in lab.roost("run", "exp.toml", expect=2).text
    lab.roost("cancel", "exp.toml")
    lab.finish(process, expect=1 if lab.pool else 130)
    lab.assert_tidy()
    assert lab.status()["state"] == "interrupted"
    assert [row["i"] for row in lab.rows("a")] == [1, 2, 3, 4, 5, 6], "a task that is told to stop isn't done"
    assert not (lab.results / "a/results.csv").exists()
    resume(lab)


def test_a_run_keeps_the_file_it_started_with_and_can_be_followed(lab):
    process = start_gated(lab)
    lab.write("offset", "500")
    lab.edit("to = 10", "to = 3")
    i = next(lab.shared.glob("stuck*")).name.removeprefix("stuck")
    follower = lab.popen("roost", "logs", "exp.toml", "a", f"i={i}", "--follow")
    assert follower.stdout.readline() == f"waiting in {i}\n"
    (lab.shared / "open").touch()
    assert lab.finish(follower).stdout == f"{100 + int(i)}\n"
    lab.finish(process)
    assert lab.column("a", "n") == [str(100 + i) for i in range(1, 11)]
