"""Intermediates reach their readers, never the results folder, and are made again when they are wanted."""

import signal

import pytest

import roost
from tests.lab import eventually

EVERY_KIND_OF_READER = """
    [steps.make]
    sweep.i = [1, 2, 3]
    run = '''
        head -c 3000000 /dev/urandom > big; : > empty; mkdir -p parts/none
        echo "$i" > parts/p1; echo "1$i" > parts/p2; ln -s p1 parts/link; echo "$i" > parts/note
        printf '#!/bin/sh\\necho 7\\n' > tool; chmod +x tool
        head -c 400000 /dev/urandom > kept
        cksum < big | cut -d' ' -f1'''
    columns = ["sum"]
    intermediates = ["big", "empty", "parts", "tool"]
    outputs = ["parts/note", "kept"]

    [steps.each]
    for_each = "make"
    sweep.j = [1, 2, 3]
    run = '''
        test -d make/parts/none -a ! -s make/empty -a -L make/parts/link
        echo $(cksum < make/big | cut -d' ' -f1) $(make/tool) $(cat make/parts/link) $(wc -c < make/kept)
        echo spoilt >> make/big'''
    columns = ["seen", "tool", "link", "kept"]

    [steps.across]
    sweep.k = [1, 2]
    inputs = ["@make/*/parts/p$k"]
    run = "cat make/*/parts/* | paste -sd+ > sum; echo $(( $(cat sum) ))"
    columns = ["total"]
    intermediates = ["sum"]

    [steps.whole]
    on = "submit"
    inputs = ["@make/i=2", "!tool"]
    run = "find make -type f | sort > listing; cksum < make/i=2/big | cut -d' ' -f1 > sum; cp make/i=2/big again"
    outputs = ["listing"]
    intermediates = ["sum", "again"]

    [steps.everywhere]
    each_host = true
    inputs = ["@whole/again", "@whole/sum", "@make/i=1/big"]
    run = 'echo $(cat whole/sum) $(cksum < whole/again | cut -d" " -f1) $(cksum < make/i=1/big | cut -d" " -f1)'
    columns = ["told", "again", "first"]

    [steps.group]
    for_each = "each"
    group_by = ["i"]
    run = 'echo $#'
    columns = ["members"]

    [steps.both]
    for_each = "across"
    group_by = ["k"]
    condor = { "+Kind" = '"other"' }
    run = 'echo $(( $(cat across/*/sum) ))'
    columns = ["total"]
"""
# `a` gives other bytes each time if the var `salt` is $RANDOM.
CHAIN = """
    [steps.a]
    sweep.i = [1, 2]
    run = 'echo a$i >> @SHARED@/ran; echo "$i SALT" > x'
    intermediates = ["x"]

    [steps.b]
    for_each = "a"
    run = 'echo b$i >> @SHARED@/ran; cat a/x > y'
    intermediates = ["y"]

    [steps.side]
    for_each = "a"
    run = 'echo side$i >> @SHARED@/ran; cat a/x > seen'
    outputs = ["seen"]

    [steps.c]
    for_each = "b"
    inputs = ["own$i"]
    run = 'echo c$i >> @SHARED@/ran; cat b/y > seen'
    outputs = ["seen"]
"""


def check_every_kind_of_reader(lab):
    lab.experiment(EVERY_KIND_OF_READER)
    lab.go()
    sums = {row["i"]: row["sum"] for row in lab.rows("make")}
    seen = [(row["i"], row["seen"], row["tool"], row["link"], row["kept"]) for row in lab.rows("each")]
    assert seen == [(i, sums[i], 7, i, 400000) for i in sums for _ in range(3)]
    assert lab.column("across", "total") == lab.column("both", "total") == ["6", "36"]
    listing = [f"make/i=2/{name}" for name in ("big", "empty", "kept", "parts/note", "parts/p1", "parts/p2")]
    assert (lab.results / "whole/listing").read_text().split() == listing
    everywhere = [(row["told"], row["again"], row["first"]) for row in lab.rows("everywhere")]
    assert everywhere == [(sums[2], sums[2], sums[1])] * len(lab.hosts)
    assert sorted(path.name for path in (lab.results / "make/i=1").rglob("*")) == ["kept", "note", "parts"]
    assert not (lab.results / ".roost/intermediates").exists()
    assert "made again" not in lab.roost("history", "exp.toml").text


def test_every_kind_of_reader_gets_them(lab):
    check_every_kind_of_reader(lab)
    assert lab.status("each")["traffic"]["in_place"] > 6 * 3_000_000
    assert "Read in place" in (lab.roost("report", "exp.toml") and (lab.results / "report.html").read_text())


def start_chain(lab, salt=""):
    lab.experiment(CHAIN.replace("SALT", salt))
    for i in (1, 2):
        lab.write(f"own{i}", "")
    lab.go()
    assert ran(lab) == ["a1", "a2", "b1", "b2", "c1", "c2", "side1", "side2"]


def ran(lab):
    path = lab.shared / "ran"
    names = sorted(path.read_text().split())
    path.write_text("")
    return names


def test_an_edit_makes_them_again_as_far_back_as_needed(here):
    start_chain(here)
    here.go()
    assert ran(here) == []
    here.write("own2", "edited")
    forecasts = {each.step: each for each in roost.load(here.folder / "exp.toml").check()}
    assert [forecasts[step].to_run for step in ("a", "b", "side", "c")] == [1, 1, 0, 1]
    assert forecasts["a"].reasons == {"its intermediates are wanted again": 1}

    refusal = here.go("--only", "c", expect=2).text
    assert "intermediates of b" in refusal and ran(here) == [] and (here.results / "c/i=2/seen").exists()
    here.go()
    assert ran(here) == ["a2", "b2", "c2"]
    assert [here.status(step)["state"] for step in ("a", "b", "side", "c")] == ["done"] * 4
    assert "made again" in here.roost("history", "exp.toml", "a").text


@pytest.mark.parametrize(("salt", "reruns"), [("", []), ("$(date +%N)$RANDOM", ["later", "side2"])])
def test_a_step_after_their_maker_runs_again_only_for_other_bytes(here, salt, reruns):
    start_chain(here, salt)
    here.experiment(CHAIN.replace("SALT", salt) + "[steps.later]\nafter = ['a']\nrun = 'echo later >> @SHARED@/ran'")
    here.go()
    assert ran(here) == ["later"]
    for text in ("edited", "again"):
        here.write("own2", text)
        here.go()
        assert ran(here) == ["a2", "b2", "c2", *reruns]


def test_a_long_chain_is_planned_again_once_and_not_for_each_link(here):
    link = 'run = "echo >out"\nintermediates = ["out"]\n'
    chain = f"[steps.s0]\n{link}" + "".join(f'[steps.s{i + 1}]\nfor_each = "s{i}"\n{link}' for i in range(8))
    for word in ("first", "edited"):
        here.write("exp.toml", f'{chain}[steps.last]\nfor_each = "s8"\nrun = "echo {word} s8/*"')
        here.go()
    happenings = [each.what for each in roost.load(here.folder / "exp.toml").history("s8")]
    assert happenings.count("made again") == 1
    assert happenings.count("step ended") == 3


def test_other_bytes_supersede_all_that_was_made_from_the_old(here):
    start_chain(here, salt="$(date +%N)$RANDOM")
    before = here.tree()
    here.write("own2", "edited")
    here.go()
    assert ran(here) == ["a2", "b2", "c2", "side2"]
    after = here.tree()
    assert after["c/i=2/seen"] == after["side/i=2/seen"] != before["side/i=2/seen"]
    assert after["c/i=1/seen"] == before["c/i=1/seen"]


def test_replay_makes_them_privately(here):
    start_chain(here, salt="$(date +%N)$RANDOM")
    before = here.tree()
    here.roost("replay", "exp.toml", "c", "i=2")
    assert ran(here) == ["a2", "b2", "c2"] and here.tree() == before
    assert next((here.results / ".kept/.replay").rglob("seen")).read_text().startswith("2 ")
    here.go()
    assert ran(here) == []


def test_they_outlast_ctrl_c(here):
    here.experiment("""
        [steps.a]
        run = 'echo a >> @SHARED@/ran; head -c 5000000 /dev/urandom > x'
        intermediates = ["x"]
        [steps.b]
        inputs = ["@a/x"]
        run = 'touch @SHARED@/begun; until [ -e @SHARED@/open ]; do sleep 0.1; done; wc -c < a/x'
        columns = ["size"]
    """)
    process = here.start()
    eventually((here.shared / "begun").exists)
    process.send_signal(signal.SIGINT)
    here.finish(process, expect=130)
    (here.shared / "open").touch()
    here.go()
    assert ran(here) == ["a"] and here.column("b", "size") == ["5000000"]
    assert not (here.results / ".roost/intermediates").exists()


def test_an_altered_one_is_made_again(here):
    here.experiment("""
        [steps.a]
        run = 'echo a >> @SHARED@/ran; echo right > x'
        intermediates = ["x"]
        [steps.vandal]
        inputs = ["@a/results.csv"]
        run = '''
            if [ ! -e @SHARED@/done ]; then
                for file in @SHARED@/../tmp/*/*/held/*; do echo wrong > "$file"; done; touch @SHARED@/done
            fi; touch mark'''
        outputs = ["mark"]
        [steps.b]
        inputs = ["@a/x", "@vandal/mark"]
        run = 'cat a/x > seen'
        outputs = ["seen"]
    """)
    here.go()
    assert ran(here) == ["a", "a"] and (here.results / "b/seen").read_text() == "right\n"


def test_they_are_dropped_as_their_readers_finish(here):
    here.experiment("""
        [steps.a]
        sweep.i = { from = 1, to = 40 }
        run = 'sleep 0.05; echo "$i" > x'
        intermediates = ["x"]
        [steps.b]
        for_each = "a"
        run = 'sleep 0.05; ls @SHARED@/../tmp/*/*/held | wc -l'
        columns = ["held"]
    """)
    here.go()
    assert int(here.column("b", "held")[-1]) < 40


def test_a_missing_one_fails_its_task(here):
    here.experiment("[steps.a]\nrun = 'true'\nintermediates = ['x']\n[steps.b]\ninputs = ['@a/x']\nrun = 'true'")
    assert "it left no output 'x'" in here.go(expect=1).text
