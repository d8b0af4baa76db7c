import contextlib
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.errors import RoostError
from roost.spec.keys.amounts import parse_duration, parse_size
from roost.spec.keys.schema import STAGE_KEYS, STEP_KEYS
from roost.spec.lines import key_lines
from roost.spec.load import load_dict
from roost.spec.snapshot import Snapshot


def test_a_message_has_the_file_the_line_the_key_and_the_mend(folder):
    message = folder.refusal(folder.step, 'cpus = 2\nmemory = "2 gigs"')
    assert message == 'exp.toml:3: steps.a.memory: "2 gigs" is not a size. Write it like "2GB".'


# The keys start on line 2.
@pytest.mark.parametrize(
    ("keys", "place", "words"),
    [
        ('memroy = "1GB"', "2: steps.a.memroy", "Did you mean 'memory'?"),
        ("memory = 2000", "2: steps.a.memory", '"2GB"'),
        ('memory = "0GB"', "2: steps.a.memory", "more than 0"),
        ("timeout = 90", "2: steps.a.timeout", '"90s"'),
        ("cpus = true", "2: steps.a.cpus", "whole number"),
        ("retries = -1", "2: steps.a.retries", "from 0"),
        ('allow_failures = "120%"', "2: steps.a.allow_failures", '"5%"'),
        ('keep_scratch = "yes"', "2: steps.a.keep_scratch", '"never" or "failed"'),
        ('on = "Submit"', "2: steps.a.on", '"submit"'),
        ('prelude = "import os"', "2: steps.a.prelude", "top of the file"),
        ('env.catalog = "c.db"', "2: steps.a.env.catalog", "top of the file"),
        ('sweep.prelude = "x"', "2: steps.a.sweep.prelude", "top of the file"),
        ('sweep.memory = "1GB"', "2: steps.a.sweep.memory", "step's own heading"),
        ("condor.retries = 2", "2: steps.a.condor.retries", "step's own heading"),
        ("ok_exit = [3]", "2: steps.a.ok_exit", "Move it into run"),
        ("run = []", "2: steps.a.run", "empty"),
        ('run = [\n"a",\n{ shel = "b" },\n]', "4: steps.a.run[2].shel", "Did you mean 'shell'?"),
        ('run = { shell = "a", call = "m.py:f" }', "2: steps.a.run", "exactly one"),
        ('run = { call = "lib/model:f" }', "2: steps.a.run.call", "model.py:train"),
        ('run = { call = "m.py:f" }\ncolumns = ["x"]', "3: steps.a.columns", "dict that it returns"),
        ('run = { shell = "a", recover = true }', "2: steps.a.run.recover", "Add on_error"),
        ('run = ["a", { shell = "b", name = "1" }]', "2: steps.a.run[2].name", "Rename"),
        ('run = { shell = "a", turnstile = "nfs" }', "2: steps.a.run.turnstile", "[turnstiles]"),
        ('run = { shell = "a", always = true }\ncolumns = ["x"]', "3: steps.a.columns", "always"),
        ('run = { shell = "a", columns = ["y"] }\ncolumns = ["x"]', "3: steps.a.columns", "of its own"),
        ('columns = "score"', "2: steps.a.columns", '["score", "error"]'),
        ('columns = ["a=b"]', "2: steps.a.columns[1]", "without ="),
        ('columns = ["_host"]', "2: steps.a.columns[1]", "starts with _"),
        ('columns = ["x", "x"]', "2: steps.a.columns", "two columns"),
        ('columns = ["x"]\nsweep.x = [1]', "3: steps.a.sweep.x", "one of the step's columns"),
        ('columns = ["score"]\nbest = { min = "scor" }', "3: steps.a.best", "Did you mean 'score'?"),
        ("sweep.PATH = [1]", "2: steps.a.sweep.PATH", "use env"),
        ("sweep.LD_PRELOAD = [1]", "2: steps.a.sweep.LD_PRELOAD", "use env"),
        ("sweep.learning-rate = [1]", "2: steps.a.sweep.learning-rate", "shell variable"),
        ('sweep."a," = [[1, 2]]', '2: steps.a.sweep."a,"', "shell variable"),
        ('env.IFS = ":"', "2: steps.a.env.IFS", "in bash"),
        ('pass_env = ["ROOST_HOST"]', "2: steps.a.pass_env[1]", "ROOST_"),
        ('env.x = "1"\nsweep.x = [1]', "3: steps.a.sweep.x", "also in env"),
        ('sweep.x = [1]\nsweep."x,y" = [[1, 2]]', '3: steps.a.sweep."x,y"', "also given by sweep"),
        ("each_host = true\nsweep.host = [1]", "3: steps.a.sweep.host", "each_host"),
        ('rounds = { shell = "a", max = 2 }\nsweep.round = [1]', "3: steps.a.sweep.round", "rounds adds"),
        ('rounds = { shell = "a" }', "2: steps.a.rounds", "max is missing"),
        ("sweep.x = 3", "2: steps.a.sweep.x", "[1, 2, 4]"),
        ("sweep.x = []", "2: steps.a.sweep.x", "no values"),
        ('sweep.x = [\n1,\n"1",\n]', "4: steps.a.sweep.x[2]", "repeats item 1"),
        ('sweep.x = ["a\\u0000"]', "2: steps.a.sweep.x[1]", "NUL"),
        (f'sweep.x = ["{"é" * 60_000}"]', "2: steps.a.sweep.x[1]", "input file"),
        ('sweep."x,y" = [[1, 2], [3]]', '2: steps.a.sweep."x,y"[2]', "list of 2"),
        ("sweep.x = { from = 1, too = 2 }", "2: steps.a.sweep.x.too", "Did you mean 'to'?"),
        ("sweep.x = { from = 3, to = 1 }", "2: steps.a.sweep.x", "Make step negative"),
        ("sweep.x = { from = 1, to = 3, step = 0 }", "2: steps.a.sweep.x", "step of 0"),
        ("sweep.x = { from = 1, to = inf }", "2: steps.a.sweep.x.to", "finite"),
        ("sweep.x = { from = 1, to = 2, step = 1e-999999999 }", "2: steps.a.sweep.x", "too extreme"),
        ("sweep.x = { from = 1, to = 3, step = 1, count = 3 }", "2: steps.a.sweep.x", "Remove one"),
        ("sweep.x = { from = 0, to = 1, count = 3, log = true }", "2: steps.a.sweep.x", "log scale"),
        ('sweep.x = { glob = "*.none" }', "2: steps.a.sweep.x", "matches nothing"),
        ('sweep.x = { python = "1 +" }', "2: steps.a.sweep.x.python", "not a Python expression"),
        ('sweep.x = { python = "np.arange(3)" }', "2: steps.a.sweep.x", "'np' is not defined"),
        ("sweep.x = { python = \"'abc'\" }", "2: steps.a.sweep.x", "not a list"),
        ('sweep.size = [1]\nonly_if = "sise > 0"', "3: steps.a.only_if", "Did you mean 'size'?"),
        ('table = "none.csv"', "2: steps.a.table", "No such file"),
        ('sweep.seed = [1]\ninputs = [\n"a",\n"$sead.dat"]', "5: steps.a.inputs[2]", "Did you mean 'seed'?"),
        ('on = "$host"', "2: steps.a.on", "not a parameter"),
        ('dataset = "d"\nfiles_per_task = 2\noutputs = ["$file"]', "4: steps.a.outputs[1]", "first_file"),
        ("files_per_task = 2", "2: steps.a.files_per_task", "Add dataset"),
        ('outputs = ["../x"]', "2: steps.a.outputs[1]", "inside the task's folder"),
        ('outputs = ["/tmp/x"]', "2: steps.a.outputs[1]", "inside the task's folder"),
        ('outputs = ["./results.csv"]', "2: steps.a.outputs", "roost writes its own"),
        ('merge = { file = "h", shell = "cat" }', "2: steps.a.merge", "nothing to merge"),
        ('best = { min = "x" }\nmerge = { file = "h", shell = "cat" }', "3: steps.a.merge", "can't go with best"),
        ('dataset = "d"\neach_host = true', "3: steps.a.each_host", "can't go with dataset"),
        ('each_host = true\non = "submit"', "3: steps.a.on", "can't go with each_host"),
        ('dataset = "d"\nrounds = { shell = "a", max = 1 }', "3: steps.a.rounds", "can't go with dataset"),
        ('experiment = "x.toml"\ncpus = 2', "3: steps.a.cpus", "takes only after, skip, vars"),
        ('inputs = ["@a/x"]', "1: steps.a", "a -> a"),
        ('inputs = ["@a/../x"]', "2: steps.a.inputs[1]", "one named step"),
        ('condor.rank = "1\\nqueue"', "2: steps.a.condor.rank", "one line"),
        ("condor.rank = '1 \\'", "2: steps.a.condor.rank", "backslash"),
        ("condor.queue = 3", "2: steps.a.condor.queue", "Use sweep"),
        ("condor.RequestCpus = 3", "2: steps.a.condor.RequestCpus", "step's cpus"),
        ('condor."+RequestMemory" = 3', '2: steps.a.condor."+RequestMemory"', "step's memory"),
        ('condor.transfer_input_files = "x"', "2: steps.a.condor.transfer_input_files", "inputs"),
        ("condor.getenv = true", "2: steps.a.condor.getenv", "pass_env"),
        ('condor.universe = "grid"', "2: steps.a.condor.universe", "container"),
        ("condor = { rank = 1, Rank = 2 }", "2: steps.a.condor.Rank", "twice"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_step(folder, keys, place, words):
    message = folder.refusal(folder.step, keys)
    assert message.startswith(f"exp.toml:{place}: ")
    assert words in message


@pytest.mark.parametrize(
    ("text", "start", "words"),
    [
        ("", " steps is missing", "[steps.NAME]"),
        ("[step.a]", "1: step: unknown key", "'steps'"),
        ('run = "a"', "1: run:", "[steps.NAME]"),
        ("[steps.a]\ncpus = 1", "1: steps.a:", "nothing to run"),
        ('[steps."a b"]', '1: steps."a b":', "letters, digits"),
        ('steps.a.run = "x"\nsteps.A.run = "x"', "2: steps.A:", "only by case"),
        ('[vars]\nprelude = "x"\n[steps.a]', "2: vars.prelude:", "top of the file"),
        ('[defaults]\n\ncpus = 0\n[steps.a]\nrun = "x"', "3: defaults.cpus:", "whole number"),
        ('defaults.on = "$h"\nsteps.a.run = "x"', "1: defaults.on (for step a):", "$h"),
        ('vars.x = 1\nsteps.a.run = "x"\nsteps.a.sweep.x = [1]', "3: steps.a.sweep.x:", "also a var"),
        ('steps.a.experiment = "x"\nsteps.a.vars.n = "$m"', "2: steps.a.vars.n:", "$m is not"),
        ('defaults.run = "x"\nsteps.first = {}\nsteps.b.after = ["frist"]', "3: steps.b.after[1]:", "'first'"),
        ('defaults.run = "x"\nsteps.a.after = "b"\nsteps.b.for_each = "a"', "2: steps.a.after:", "a -> b -> a"),
        ('defaults.run = "x"\nsteps.a.dag = "d"\nsteps.b.for_each = "a"', "3: steps.b.for_each:", "no tasks"),
        ('defaults.run = "x"\nsteps.a = {}\nsteps.b.for_each = "a/best"', "3: steps.b.for_each:", "no winners"),
        (
            '[defaults]\nrun = "x"\ncolumns = ["y"]\n[steps]\na = {}\nb.for_each = "a"',
            "6: steps.b.for_each:",
            "columns",
        ),
        ('defaults.run = "x"\nsteps.a.columns = ["PATH"]\nsteps.b.for_each = "a"', "3: steps.b.for_each:", "PATH"),
        ("[steps.a]\nmemory = 2GB", "2: this is not valid TOML", "text in quotes"),
        ("x = [007]", "1: this is not valid TOML", '"007"'),
        ("x = True", "1: this is not valid TOML", "lower case"),
        ('x = "c:\\d"', "1: this is not valid TOML", "single quotes"),
        ("x = \u201ca\u201d", "1: this is not valid TOML", "straight quotes"),
        ("x = { a = 1,\nb = 2 }", "1: this is not valid TOML", "one line"),
        ("x = 1\nx = 2\n", "2: this is not valid TOML", "only once"),
        ("x = " + "[" * 5000, " a value is nested too deeply", "Simplify"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_file(folder, text, start, words):
    message = folder.refusal(folder.load, text)
    assert message.startswith(f"exp.toml:{start}")
    assert words in message


def test_names_that_may_come_later_are_not_refused(folder):
    steps = folder.load("""
        [steps.a]
        run = { call = "m.py:f" }
        [steps.b]
        for_each = "a"
        inputs = ["$anything"]
        run = "true"
        [steps.c]
        skip = true
        table = "gone.csv"
        outputs = ["$column", "results.csv", "$$5"]
        run = "true"
    """).steps
    assert steps["b"].inputs == ("$anything",)


def test_lines_are_found_past_anything_that_looks_like_a_key():
    text = '''\
prelude = """
[steps.fake]
x = \\""" # ]
"""
[ steps . "a.b" ]  # [no]
when = 1979-05-27 07:32:00
list = [ # it's
  [1, "]"], { k = \'\'\'a
b\'\'\'\' },
  3.5,
]
[[steps.c.run]]
shell = ""
[[steps.c.run]]
'shell' = "#"
'''
    assert tomllib.loads(text)
    lines = key_lines(text)
    assert ("steps", "fake") not in lines
    assert [lines["steps", "a.b", "list", index] for index in range(3)] == [8, 8, 10]
    assert [lines["steps", "c", "run", index, "shell"] for index in range(2)] == [13, 15]


WORDS = st.sampled_from([*STEP_KEYS, *STAGE_KEYS, "from", "to", "count", "log", "min", "max", "file", "a", "x,y"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "a", "@a", "$x", "1GB", "m.py:f"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(list(STEP_KEYS)), ANYTHING, max_size=2))
def test_any_step_loads_or_is_explained(keys):
    with contextlib.suppress(RoostError):
        spec = load_dict({"steps": {"a": {}, "b": keys}, "defaults": {"run": "true"}}, Path("/"), {}, Snapshot())
        assert list(spec.steps) == ["a", "b"]


def test_units():
    assert [parse_size(text) for text in ("500MB", "500 mib", "2G", "0.5kb", "7B")] == [500 << 20] * 2 + [2**31, 512, 7]
    assert [parse_duration(text) for text in ("90s", "1h 30m", "2 days", "250ms")] == [90, 5400, 172800, 0.25]
    for parse, texts in ((parse_size, ["5", "GB", "-1GB", "1,5GB"]), (parse_duration, ["5", "1:30", "1h30", "3 w"])):
        for text in texts:
            with pytest.raises(ValueError, match="Write it like"):
                parse(text)
