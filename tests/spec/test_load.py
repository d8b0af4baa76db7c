import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from roost.errors import RoostError
from roost.spec.document import storable
from roost.spec.load import load_dict, load_file
from roost.spec.model import Allowance, Best, ForEach, Merge, Rounds, Stage
from roost.spec.points.sweep import sweep_points
from roost.spec.snapshot import Snapshot


def test_every_setting_reaches_the_model(folder):
    _, step = folder.step(
        """
        sweep.n = [1, 2]
        run = [
          "./make",
          { shell = "./fit", name = "fit", ok_exit = [0, 3], on_error = "true", recover = true, turnstile = "nfs" },
          { shell = "./tidy", always = true },
        ]
        columns = ["score", "val/loss"]
        inputs = "make"
        outputs = ["./plots/", "plots"]
        merge = { file = "h.root", shell = "hadd", associative = true }
        env = { PATH = "/opt/bin:$PATH", LEVEL = 1.10, FAST = true }
        pass_env = ["LD_LIBRARY_PATH"]
        memory = "1.5GB"
        timeout = "1h30m"
        allow_failures = "5%"
        host_wait = "0s"
        """,
        top="turnstiles.nfs = 2",
    )
    assert step.stages == (
        Stage("1", "./make"),
        Stage("fit", "./fit", None, ("score", "val/loss"), (0, 3), "true", True, False, "nfs"),
        Stage("3", "./tidy", always=True),
    )
    assert (step.inputs, step.outputs) == (("make",), ("plots", "h.root"))
    assert step.merge == Merge("h.root", "hadd", True)
    assert step.env == {"PATH": "/opt/bin:$PATH", "LEVEL": "1.10", "FAST": "true"}
    assert (step.memory, step.timeout, step.host_wait) == (3 * 2**29, 5400, 0)
    assert step.allow_failures == Allowance(percent=5)


def test_steps_follow_what_they_wait_for_and_otherwise_the_file(folder):
    spec = folder.load("""
        [steps.plot]
        for_each = "tune/best"
        inputs = ["@prepare/style"]
        run = "true"
        [steps.other]
        run = "true"
        [steps.tune]
        rounds = { call = "@prepare/tune.py:propose", max = 3 }
        run = { call = "./model.py:train" }
        inputs = ["model.py"]
        best = { max = "score", keep = 2 }
        [steps.prepare]
        run = { call = "lib/prepare.py:main" }
    """)
    assert list(spec.steps) == ["other", "prepare", "tune", "plot"]
    plot, tune = spec.steps["plot"], spec.steps["tune"]
    assert (plot.after, plot.reads, plot.for_each) == (("tune", "prepare"), ("prepare",), (ForEach("tune", True),))
    assert (tune.rounds, tune.best) == (Rounds("@prepare/tune.py:propose", None, 3), Best("score", True, 2))
    assert (tune.after, tune.inputs) == (("prepare",), ("model.py",))
    assert spec.steps["prepare"].inputs == ("lib/prepare.py",)


def test_defaults_merge_and_yield(folder):
    steps = folder.load("""
        [defaults]
        after = ["first"]
        on = "submit"
        memory = "1GB"
        columns = ["x"]
        env = { A = "1", B = "2" }
        condor = { Rank = "Mips", "+Project" = '"a"', nice_user = true }
        [steps.first]
        run = { call = "m.py:f" }
        [steps.second]
        each_host = true
        memory = "2GB"
        env.B = "3"
        condor = { rank = 1, MY.project = '"b"' }
        run = "true"
        [steps.nested]
        experiment = "inner.toml"
    """).steps
    assert (steps["first"].after, steps["first"].stages[0].columns) == ((), None)
    second = steps["second"]
    assert (second.on, second.memory, second.env) == (None, 2**31, {"A": "1", "B": "3"})
    assert second.condor == {"rank": "1", "+project": '"b"', "nice_user": "true"}
    assert (steps["nested"].after, steps["nested"].memory) == (("first",), None)


VARS = """
    [vars]
    n = 4
    label = "a"
    rate = 0.5
    sizes = [1, 2]
    twice = { python = "n * 2" }
    [steps.a]
    experiment = "inner.toml"
    vars = { n = "$twice", out = "run-${label}-$$", rate = 0.10, m = { python = "twice + 1" } }
"""


def test_vars_are_computed_and_passed_down(folder):
    spec = folder.load(VARS)
    assert spec.vars == {"n": "i4", "label": "sa", "rate": "f0.5", "sizes": "j[1, 2]", "twice": "i8"}
    assert spec.steps["a"].vars == {"n": "i8", "out": "srun-a-$", "rate": "f0.10", "m": "i9"}


@pytest.mark.parametrize(
    ("name", "given", "value"),
    [
        ("n", "?1.10", "f1.10"),
        ("label", "?007", "s007"),
        ("rate", "?007", "s007"),
        ("n", "?true", "btrue"),
        ("label", "?12", "s12"),
        ("label", "i12", "i12"),
        ("sizes", "?[3]", "j[3]"),
        ("twice", "?5", "i5"),
    ],
)
def test_overrides(folder, name, given, value):
    assert folder.load(VARS, **{name: given}).vars[name] == value


def test_an_override_feeds_computed_vars_and_must_exist(folder):
    assert folder.load(VARS, n="?10").vars["twice"] == "i20"
    assert "Did you mean 'label'?" in folder.refusal(folder.load, VARS, lable="?x")


def test_generated_files_become_inputs_from_the_results(folder):
    spec = folder.load("""
        [steps.gen]
        run = "true"
        [steps.use]
        sweep.f = { glob = "@gen/*.dat" }
        inputs = ["$f", "${f}.index", "$fx", "cal/$f"]
        sweep.fx = ["a"]
        run = "true"
        [steps.again]
        for_each = "use"
        inputs = ["$f"]
        run = "true"
    """)
    use, again = spec.steps["use"], spec.steps["again"]
    assert use.inputs == ("@$f", "@${f}.index", "$fx", "cal/$f")
    assert (again.inputs, again.reads) == (("@$f",), ("gen",))
    assert "matches nothing" in folder.refusal(sweep_points, spec, use, folder.results)
    folder.write("exp.results/gen/x.dat")
    assert sweep_points(spec, use, folder.results).points == ["f=sgen/x.dat\0fx=sa"]


def test_python_data_loads_and_survives_json(folder):
    sweep = {"i": range(1, 6, 2), "x": np.array([0.00002]), "p": (Path("a/b"),), "m,k": [("a", np.int64(1))]}
    data = {"vars": {"top": float("inf")}, "steps": {"a": {"sweep": sweep, "run": "true", "inputs": [Path("f")]}}}
    spec = load_dict(data, folder.path, {}, Snapshot())
    points = sweep_points(spec, spec.steps["a"], folder.results).points
    assert points == [f"i=i{i}\0k=i1\0m=sa\0p=sa/b\0x=f0.00002" for i in (1, 3, 5)]
    again = load_dict(json.loads(json.dumps(storable(spec.source.data), allow_nan=False)), folder.path, {}, Snapshot())
    assert (again.steps, again.vars) == (spec.steps, spec.vars)


def test_a_files_document_keeps_spellings(folder):
    spec, _ = folder.step("sweep.x = [1.10, 1e3, 0.5, 2024-03-01]")
    again = load_dict(json.loads(json.dumps(storable(spec.source.data))), folder.path, {}, Snapshot())
    assert again.steps == spec.steps


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"steps": {"a": {"run": object()}}}, "experiment: steps.a.run: this object can't be passed"),
        ({"steps": {"a": {"run": "true", "sweep": {("a", "b"): []}}}}, "is not text"),
        ({"steps": {"a": {"run": "true", "sweep": {"x": range(10**12)}}}}, "1,000,000,000,000 points"),
        ([], "experiment: [] is not a table"),
    ],
)
def test_bad_python_data(folder, data, message):
    assert message in folder.refusal(load_dict, data, folder.path, {}, Snapshot())


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_other_editors_files_give_the_same_steps(folder, ending):
    text = "[steps.a]\nrun = '''\necho a\necho b\n'''\n"
    clean = folder.load(text)
    folder.write("other.toml", "\ufeff" + text.replace("\n", ending))
    assert load_file(Path("other.toml"), {}, Snapshot()).steps == clean.steps


def test_unreadable_files(folder):
    assert "none.toml: No such file" in folder.refusal(load_file, Path("none.toml"), {}, Snapshot())
    folder.write("old.toml", "\n# caf\xe9".encode("latin-1"))
    assert "old.toml:2: this is not UTF-8" in folder.refusal(load_file, Path("old.toml"), {}, Snapshot())
    folder.write("big.toml", "#" * (16 * 2**20 + 1))
    assert "limit of 16 MiB" in folder.refusal(load_file, Path("big.toml"), {}, Snapshot())


def test_a_plain_file_loads_only_what_it_needs(folder):
    folder.step("sweep.x = [1, 2]")
    code = (
        "import sys, pathlib, roost.spec.load, roost.spec.snapshot;"
        "roost.spec.load.load_file(pathlib.Path('exp.toml'), {}, roost.spec.snapshot.Snapshot()); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "roost.spec.load" in loaded
    assert not {"csv", "decimal", "difflib", "roost.spec.lines", "roost.spec.lint.steps"} & set(loaded)


def test_a_nested_file_may_use_the_outer_turnstiles(folder):
    folder.write("inner.toml", 'steps.a.run = { shell = "true", turnstile = "nfs" }')
    assert load_file(Path("inner.toml"), {}, Snapshot(), {"nfs": 2}).steps["a"].stages[0].turnstile == "nfs"


@pytest.mark.parametrize(
    ("original", "typed", "value"),
    [("true", "False", "bfalse"), ("1", "1_000", "i1000"), ("1.5", "inf", "finf"), ("1", "auto", "sauto")],
)
def test_an_override_keeps_its_vars_kind(folder, original, typed, value):
    assert folder.load(f"[vars]\nv = {original}\n[steps.a]\nrun = 'true'", v=f"?{typed}").vars["v"] == value


@pytest.mark.parametrize(("original", "typed"), [("true", "no"), ("1", "1,5"), ("1", ""), ("[1]", "3")])
def test_an_override_that_would_be_misread_is_refused(folder, original, typed):
    with pytest.raises(RoostError, match="this var is"):
        folder.load(f"[vars]\nv = {original}\n[steps.a]\nrun = 'true'", v=f"?{typed}")
