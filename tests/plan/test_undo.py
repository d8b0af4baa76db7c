"""Every success is kept until `roost clean`, and comes back wherever that is safe."""

import itertools
import os
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

import roost
from roost.plan.plan import Plan
from roost.plan.reruns.adoption import adopt
from roost.plan.run import Options, Origin, Run, new_context
from roost.store import archive, journal
from roost.store.layout import Layout
from roost.store.records import Result
from roost.store.superseded import superseded_bytes

FILE = """
    [vars]
    k = 1
    [steps.a]
    sweep.i = [1, 2]
    run = '@TALLY@; mkdir d; echo "$k$i" | tee d/f out'
    columns = ["n"]
    outputs = ["out", "d"]
"""


def ran(lab, *flags, **options):
    lab.go(*flags, **options)
    return lab.tally(clear=True)


def test_clean_frees_what_an_undo_would_have_brought_back(here):
    here.experiment(FILE)
    step = Layout(here.results).step("a")
    assert ran(here) == ["1", "2"] and superseded_bytes(step) == 0
    first = here.tree()
    assert ran(here, "--set", "k=2000") == ["1", "2"]
    assert superseded_bytes(step) == step.archive.stat().st_size + 4 * len("11\n")
    assert "0 would run" in here.roost("check", "exp.toml").stdout
    assert ran(here) == [] and here.tree() == first
    assert superseded_bytes(step) == step.archive.stat().st_size + 4 * len("20001\n")
    here.roost("clean", "exp.toml")
    assert superseded_bytes(step) == 0 and here.tree() == first
    assert ran(here, "--set", "k=2000") == ["1", "2"]


def test_a_run_with_nothing_to_do_reads_no_history(here):
    here.experiment(FILE)
    here.go("--set", "k=2")
    ran(here)
    Layout(here.results).step("a").archive.write_text("damaged" * 100)
    assert ran(here) == []
    assert "roost clean" in here.go("--set", "k=3", expect=1).text
    assert ran(here) == []


def test_a_newer_archive_is_refused(here):
    here.experiment(FILE)
    here.go("--set", "k=2")
    here.go()
    with closing(sqlite3.connect(Layout(here.results).step("a").archive)) as database:
        database.execute("PRAGMA user_version = 3")
    assert "newer roost" in here.go("--set", "k=2", expect=1).text


def test_rerun_stops_older_successes_from_coming_back(here):
    here.experiment(FILE)
    here.go("--set", "k=2")
    here.go()
    here.go("--rerun", "a")
    here.tally(clear=True)
    assert ran(here, "--set", "k=2") == ["1", "2"]


def test_accept_keeps_only_what_was_valid_before_the_edit(here):
    here.experiment(FILE)
    here.go()
    here.edit("k = 1", "k = 2")
    here.go("--limit", "1")
    here.edit("mkdir", "mkdir ")
    here.tally(clear=True)
    assert ran(here, "--accept", "a") == ["2"] and here.column("a", "n") == ["21", "22"]
    here.edit("mkdir ", "mkdir")
    assert ran(here, "--limit", "1") == [] and (here.results / "a/i=1/out").read_text() == "21\n"


@pytest.mark.parametrize("k", ["2", "fails"])
def test_a_task_that_may_work_by_its_effects_runs_again_only_if_it_has_run_since(here, k):
    here.write("send", 'roost-cp sent @SHARED@/"sent$i"')
    here.experiment("""
        [vars]
        k = 1
        [steps.silent]
        sweep.i = [1, 2]
        run = '@TALLY@; [ "$k" != fails ]'
        [steps.copies]
        sweep.i = [3, 4]
        inputs = ["send"]
        run = '@TALLY@; echo "$k" > sent; sh send; [ "$k" != fails ]; echo 1'
        columns = ["n"]
        [steps.awaited]
        sweep.i = [5, 6]
        run = '@TALLY@; [ "$k" != fails ]; echo 1'
        columns = ["n"]
        [steps.last]
        after = ["awaited"]
        skip = true
        run = "true"
    """)
    here.go()
    here.go("--set", f"k={k}", "--limit", "1", expect=None)
    here.tally(clear=True)
    assert "may work by its effects" in here.roost("check", "exp.toml").stdout
    assert ran(here) == ["1", "3", "5"]
    assert (here.shared / "sent3").read_text() == "1\n"


def test_an_undo_brings_back_the_rounds_of_a_random_proposer(here):
    here.write("lib/draw.py", "import random\ndef draw(): return random.getrandbits(40)")
    here.write("p.py", "from lib.draw import draw\ndef propose(rows): return [{'i': draw()}]")
    here.experiment(FILE + "rounds = { call = 'p.py:propose', max = 3 }")
    here.go()
    first = here.tree()
    here.go("--set", "k=2")
    here.edit("40", "41", "lib/draw.py")
    here.go()
    assert here.tree() != first
    here.edit("41", "40", "lib/draw.py")
    here.tally(clear=True)
    assert ran(here) == [] and here.tree() == first


def test_a_winner_that_fails_to_make_its_outputs_again_keeps_its_success(here):
    here.experiment(FILE.replace("mkdir", "[ ! -e @SHARED@/broken ]; mkdir") + "best.max = 'n'")
    here.go()
    here.edit("best.max", "best.min")
    assert "1 would run (outputs that best dropped" in here.roost("check", "exp.toml").stdout
    (here.shared / "broken").touch()
    here.go(expect=1)
    (here.shared / "broken").unlink()
    here.edit("best.min", "best.max")
    here.tally(clear=True)
    assert ran(here) == [] and here.column("a", "n") == ["11", "12"]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("following", [1, 2])
def test_an_undo_may_be_killed_at_any_write(here, monkeypatch, following):
    here.experiment(FILE.replace("[1, 2]", "[1]"))
    experiment, trees = roost.load(here.folder / "exp.toml"), {}
    for k in (1, 2):
        experiment.run(set={"k": k})
        trees[k] = here.tree()
    shutil.copytree(here.results, here.folder / "saved")
    here.tally(clear=True)

    def mortal(function, writes, last):
        def write(*arguments):
            if next(writes) >= last:
                raise Killed
            return function(*arguments)

        return write

    for last in itertools.count():
        shutil.rmtree(here.results)
        shutil.copytree(here.folder / "saved", here.results)
        writes = itertools.count()
        with monkeypatch.context() as patch, suppress(Killed):
            for owner, name in ((journal.Journal, "write"), (archive.Archive, "keep"), (os, "rename")):
                patch.setattr(owner, name, mortal(getattr(owner, name), writes, last))
            run = Run(
                Origin(str(experiment.file), str(here.folder)),
                here.results,
                Options(),
                new_context(here.results, False),
            )
            with closing(journal.Journal(run.layout.step("a").journal)) as opened:
                opened.start(run.id)
                adopt(run, Plan(run, run.steps[0], list), opened)
        experiment.run(set={"k": following})
        assert here.tree() == trees[following] and here.tally() == []
        if next(writes) <= last:
            break
    assert last > 5


def test_a_long_past_is_not_read_to_judge_a_task(tmp_path):
    step = Layout(tmp_path).step("a")
    step.state.mkdir(parents=True)
    versions = [archive.Past("i=i1", f"edit{n:03}", n, Result(f"edit{n:03}", *[0] * 9, None)) for n in range(100)]
    failure = archive.Past("i=i1", "typo", 100, None)
    with archive.Archive(step) as kept:
        kept.keep([*versions, failure], {})
        found = kept.past_of("i=i1", "edit007::|on=node1")
    assert sorted(found) == [versions[7], versions[99], failure]
