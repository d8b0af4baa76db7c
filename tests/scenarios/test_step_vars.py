"""A step's own `vars`, and `key`."""

import json

import pytest

VARS = """
    [vars]
    size = 2

    [steps.a]
    vars = { scale = 10, top = "$size", name = "in.txt", twice = { python = "2 * size" } }
    sweep.i = { python = "range(1, twice)" }
    only_if = "i <= top"
    inputs = ["$name"]
    run = ['@TALLY@; echo $((i * scale)) > out', { call = "m.py:f" }]
    merge = { file = "out", shell = '{ cat "$@"; echo "$scale"; } > "$out"' }

    [steps.b]
    for_each = "a"
    vars.scale = 3
    run = 'echo $((product + scale))'
    columns = ["sum"]

    [steps.c]
    run = 'test -z "${scale:-}"'
"""


def test_vars_belong_to_their_step(here):
    here.experiment(VARS)
    here.write("in.txt", "")
    here.write("m.py", "def f(i, scale, size): return {'product': i * scale * size}")
    here.go()
    assert here.column("b", "sum") == ["23", "43"] and (here.results / "a/out").read_text() == "10\n20\n10\n"
    here.go("--set", "b.scale=4")
    assert here.column("b", "sum") == ["24", "44"] and here.tally() == ["1", "2"]
    assert json.loads((here.results / "b/provenance.json").read_text())["vars"] == {"size": 2, "scale": 4}
    here.go("--set", "a.scale=1", "--set", "a.top=2")
    assert here.column("b", "sum") == ["5", "7"] and here.status("c")["reused"] == 1
    for setting, message in [
        ("a.scael=1", "no var \"a.scael\" to set. Did you mean 'a.scale'?"),
        ("scale=1", "Did you mean"),
        ("a.scale=1,5", "this var is a number"),
    ]:
        assert message in here.go("--set", setting, expect=2).text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("vars.size = 1", "steps.a.vars.size: size is also under [vars]"),
        ("vars.i = 1\nsweep.i = [1]", "the parameter i is also a var"),
        ("vars.X = 1\nenv.X = 2", "X is also a var"),
        ('sweep.i = [1]\nkey = ["j"]', "steps.a.key: j is not a parameter"),
        ('sweep.i = [1, 2]\nsweep.j = [1]\nkey = "j"', "two tasks have j=1. They differ in i: add it"),
    ],
)
def test_slips_are_named(here, keys, message):
    here.experiment(f'[vars]\nsize = 2\n[steps.a]\nrun = "true"\n{keys}')
    assert message in here.go(expect=2).text


def test_key_names_folders_and_reruns_nothing(here):
    here.write("lanes.csv", "sample,i,reads\nx,1,long/path/a\nx,2,long/path/b\n")
    here.experiment("""
        [steps.a]
        table = "lanes.csv"
        key = ["sample", "i"]
        run = '@TALLY@; echo "$reads" > out; echo $((i * 7))'
        columns = ["code"]
        outputs = ["out"]

        [steps.inherits]
        for_each = "a"
        run = "cp a/out out"
        outputs = ["out"]

        [steps.own]
        for_each = "a"
        key = "code"
        run = "cp a/out out"
        outputs = ["out"]
    """)
    here.go()
    assert here.tree()["inherits/sample=x,i=2/out"] == here.tree()["own/code=14/out"] == b"long/path/b\n"
    here.edit('["sample", "i"]', '["i"]')
    here.go()
    outputs = {name for name in here.tree() if name.endswith("/out")}
    assert outputs == {
        f"{folder}/out" for folder in ["a/i=1", "a/i=2", "inherits/i=1", "inherits/i=2", "own/code=7", "own/code=14"]
    }
    assert here.tally() == ["1", "2"] and here.status("inherits")["reused"] == 2
    here.edit('key = "code"', 'key = "sample"')
    assert "two tasks have sample=x" in here.go(expect=2).text
