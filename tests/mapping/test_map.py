"""`roost.map`, from scripts as users write them."""

import json
import os
import pickle
import re
import signal
import sys
import threading

import numpy
import pandas
import pytest

import roost
from tests.lab import eventually


def script(lab, text, expect=0):
    """`go` is roost.map where the lab runs things, and `ran` counts a call."""
    lab.write("script.py", OPENING.replace("@SUBMIT@", str(bool(lab.pool))) + text)
    return lab.command(lab.pool.python if lab.pool else sys.executable, "script.py", expect=expect)


OPENING = """
import functools, os, tempfile, roost
go = functools.partial(roost.map, submit=@SUBMIT@, jobs=2)
def ran(i): os.close(tempfile.mkstemp(prefix=f"{i}.", dir="@SHARED@")[0])
"""

ANY_VALUES = """
import dataclasses, fractions, helpers
from tools.units import metres

@dataclasses.dataclass
class Found:
    size: object

@functools.cache
def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def make(offset):
    def f(i, given=None):
        import late
        ran(i)
        assert given is None or isinstance(given, Found)
        return [
            {"sum": helpers.scaled(fibonacci(10)) + offset + late.ONE + metres(2), "i": i},
            Found(fractions.Fraction(1, 3)),
            {"pair": (1, b"2"), "_odd": {3}, "text": "a\\0b", "found": Found(given)},
            None,
        ][i]
    return f

rows = go(make(100), [{"i": 0}, {"i": 1}, {"i": 2, "given": Found(1j)}, {"i": 3}])
assert [row["i"] for row in rows] == [0, 1, 2, 3] and rows[1]["value"] == Found(fractions.Fraction(1, 3)), rows
assert [rows[2][name] for name in ("pair", "_odd", "text", "found")] == [(1, b"2"), {3}, "a\\0b", Found(Found(1j))]
assert set(rows[3].values()) == {3, None}
print(rows[0]["sum"])
"""


def write_modules(lab):
    lab.write("helpers.py", "SCALE = 2\ndef scaled(x): return SCALE * x\n")
    lab.write("tools/__init__.py", "from . import units\nFEET = 1000\n")
    lab.write("tools/units.py", "import tools\ndef metres(x): return x * tools.FEET\n")
    lab.write("late.py", "from later import ONE\n")
    lab.write("later.py", "ONE = 1\n")


def test_any_function_takes_and_gives_any_values(lab):
    write_modules(lab)
    assert script(lab, ANY_VALUES).text == "2211\n"
    assert lab.tally() == ["0", "1", "2", "3"]


def test_it_resumes_in_another_process_unless_something_that_it_uses_has_changed(here):
    write_modules(here)
    for source, edit, total, calls in [
        (ANY_VALUES, None, 2211, 4),
        ("# moved down\n" + ANY_VALUES, None, 2211, 0),
        (ANY_VALUES.replace("make(100)", "make(200)"), None, 2311, 4),
        (ANY_VALUES, None, 2211, 0),
        (ANY_VALUES, ("SCALE = 2", "SCALE = 20", "helpers.py"), 3201, 4),
        (ANY_VALUES, ("ONE = 1", "ONE = 11", "later.py"), 3211, 4),
    ]:
        if edit:
            here.edit(*edit)
        assert script(here, source).text == f"{total}\n"
        assert len(here.tally(clear=True)) == calls


FAILING = """
def ratio(i):
    return 12 // (i - 2)

def f(i):
    ran(i)
    return ratio(i) if not os.path.exists("@SHARED@/mended") else 0

try:
    print([row["value"] for row in go(f, [{"i": i} for i in range(4)], progress=True)])
except roost.MapError as error:
    print(error, [row["value"] for row in error.rows], sep="\\n")
"""


def test_a_failure_shows_its_traceback_and_only_it_runs_again(here):
    done = script(here, FAILING)
    assert done.stdout.startswith(f"1 of 4 calls of f failed. The first was i=2, on {here.hosts[0]}: ZeroDivisionError")
    assert 'script.py", line 6, in ratio\n    return 12 // (i - 2)\n' in done.stdout
    assert "_roost_map" not in done.stdout and done.stdout.endswith("[-6, -12, 12]\n")
    assert "4/4" in done.stderr and "1 failed" in done.stderr
    (here.shared / "mended").touch()
    done = script(here, FAILING)
    assert done.stdout == "[-6, -12, 0, 12]\n" and "3 from before" in done.stderr
    assert here.tally() == ["0", "1", "2", "2", "3"]


@pytest.fixture
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_frame_and_numpys_numbers(inside):
    frame = pandas.DataFrame({"Sample ID": ["007", "b"], "dose": [1.5, None], "n": [2, 3]}, index=[10, 20])
    rows = roost.map(lambda **row: {"seen": repr(row), "mean": numpy.mean([row["n"], 1])}, frame)
    assert rows.names == ["Sample ID", "dose", "n", "seen", "mean"]
    assert [eval(row["seen"]) for row in rows] == [
        {"Sample ID": "007", "dose": 1.5, "n": 2},
        {"Sample ID": "b", "dose": None, "n": 3},
    ]
    assert rows.to_pandas()["mean"].tolist() == [1.5, 2.0]
    [row] = roost.map(lambda x: numpy.full(3, x), [{"x": numpy.float64(0.5)}], reuse=True)
    assert row["value"].tolist() == [0.5] * 3
    assert len(list(inside.glob("roost-maps/*.results/map/results.csv"))) == 2


def test_points_keep_their_types_and_may_repeat(inside):
    values = [1, 1.0, True, "1", "", "NA", None, 1e-7, -0.0, 2**70, float("nan"), float("inf"), (1,), "é $x", 1, 1]
    values += [" padded ", "007", "nan", "#", "a\nb", "x" * 20_000]
    rows = roost.map(lambda x: {"seen": repr(x), "draw": numpy.random.random()}, [{"x": x} for x in values])
    assert [row["seen"] for row in rows] == list(map(repr, values))
    assert len({row["draw"] for row in rows}) == len(values)
    for text in (" padded ", "1.50"):  # with no other point, so that it goes through the table
        assert roost.map(lambda x_: x_, [{"x_": text}]) == [{"x_": text, "value": text}]
    assert roost.map(lambda: 5, [{}]) == [{"value": 5}] and roost.map(print, []) == []


def test_a_steps_keys_and_new_points(inside):
    (inside / "base.txt").write_text("10")

    def add(n):
        with open("base.txt") as base, open("out", "w") as out:
            out.write(str(int(base.read()) + n))
        return numpy.random.random()

    keys = {"inputs": "base.txt", "outputs": ["out"], "dir": "a $b [c]"}
    with pytest.raises(roost.MapError, match=r"only the files that inputs=\[...\] lists"):
        roost.map(add, [{"n": 1}], dir=keys["dir"])
    first = roost.map(add, [{"n": 1}], **keys)
    second = roost.map(add, [{"n": 2}, {"n": 1}], **keys)
    assert second[1:] == first and (inside / keys["dir"] / "map/n=2/out").read_text() == "12"
    assert roost.map(lambda n, k: n * k, [{"n": 2}], vars={"k": 3}) == [{"n": 2, "value": 6}]
    assert roost.map(add, [{"n": 1}], rerun=True, **keys) != first


def test_a_map_error_can_pass_between_processes(inside):
    with pytest.raises(roost.MapError) as caught:
        roost.map(lambda n: 6 // n, [{"n": 0}, {"n": 2}])
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value) and error.rows == [{"n": 2, "value": 3}]
    assert [log.task for log in error.experiment.logs("map")] == ["n=0"]


def test_clean_keeps_only_the_last_function(inside):
    def drawing(large):
        return lambda i: numpy.random.random() + len(large)

    for byte in b"ab":
        rows = roost.map(drawing(bytes([byte]) * 1000), [{"i": 1}], dir="out")
    rows.experiment.clean()
    assert len(list(inside.glob("out/.roost/maps/*"))) == 1
    assert roost.map(drawing(b"b" * 1000), [{"i": 1}], dir="out") == rows


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("function", "points", "keys", "message"),
    [
        ([{"x": 1}], abs, {}, "a function and then its points"),
        (lambda x: x, [1, 2], {}, "dicts of named values"),
        (lambda x: x, {"x": [1, 2]}, {}, "dicts of named values"),
        (lambda row: row, [{"x": 1}], {}, "needs row, but point 1 has x"),
        (abs, [{"x": 1}], {}, "only by position"),
        (lambda x: LOCK, [{"x": 1}], {}, "uses LOCK, which can't be sent to another process: cannot pickle"),
        (lambda x: x, [{"x": 1}, {"x": LOCK}], {}, "point 2 can't be sent"),
        (lambda x: x, [{"x": 1}], {"sweep": {}}, "takes no sweep"),
        (lambda x: x, [{"x": 1}], {"memroy": "1GB"}, "Did you mean 'memory'"),
        (lambda x: threading.Lock(), [{"x": 1}], {}, "what the function returned can't be sent back"),
    ],
)
def test_slips_are_named(inside, function, points, keys, message):
    with pytest.raises(roost.RoostError, match=message):
        roost.map(function, points, **keys)


MEND = f'software={{"conda": ["python=3.{sys.version_info[1]}"], "pip": ["numpy=={numpy.__version__}"]'


def test_a_python_that_lacks_a_library_is_named_with_the_mend(inside):
    bare = inside / "bare"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    bare.chmod(0o755)

    def importing(x):
        import numpy as inner

        return inner.sqrt(x)

    with pytest.raises(roost.MapError, match=r"Python on \S+ can't load <lambda>: .*No module named 'numpy'") as caught:
        roost.map(lambda x: numpy.sqrt(x), [{"x": 4}], interpreter=str(bare))
    assert MEND in str(caught.value)
    with pytest.raises(roost.MapError, match="The Python there lacks numpy") as caught:
        roost.map(importing, [{"x": 4}], interpreter=str(bare))
    assert MEND in str(caught.value)


@pytest.mark.system
def test_another_python_is_named_with_the_mend(inside):
    with pytest.raises(roost.MapError, match=r"can't load <lambda>: it has Python 3\.9, and the function is") as caught:
        roost.map(lambda x: numpy.sqrt(x), [{"x": 4}], interpreter=os.environ.get("ROOST_PYTHON39", "python3.9"))
    assert MEND in str(caught.value)


@pytest.mark.system
@pytest.mark.on_demand
def test_the_mend_works(inside, monkeypatch):
    def root(x):
        return f"{numpy.sqrt(x)} {numpy.__version__} {sys.prefix}"

    monkeypatch.setenv("XDG_CACHE_HOME", str(inside / "cache"))
    with pytest.raises(roost.MapError) as caught:
        roost.map(root, [{"x": 4}], interpreter=os.environ.get("ROOST_PYTHON39", "python3.9"))
    [row] = roost.map(root, [{"x": 4}], software=json.loads(str(caught.value).partition("software=")[2]))
    assert row["value"].startswith(f"2.0 {numpy.__version__} ") and not row["value"].endswith(sys.prefix)
    [provenance] = inside.glob("roost-maps/*/map/provenance.json")
    assert f"numpy=={numpy.__version__}" in [
        each["pin"] for each in json.loads(provenance.read_text())["software"]["pip"]
    ]


WAITING = """
import sys, time
TOTAL = int(sys.argv[1])
def f(i):
    ran(i)
    while not os.path.exists("@SHARED@/go"):
        time.sleep(0.1)
    return TOTAL // i

try:
    go(f, [{"i": 0}, {"i": 1}])
except roost.MapError as error:
    print(error, error.rows, sep="\\n")
"""


def test_a_map_on_the_pool_outlives_its_process_and_is_picked_up(there):
    there.write("script.py", OPENING.replace("@SUBMIT@", "True") + WAITING)
    first = there.popen(there.pool.python, "script.py", "12")
    eventually(there.tally)
    os.killpg(first.pid, signal.SIGKILL)
    assert "is still running" in there.command(there.pool.python, "script.py", "13", expect=1).stderr
    again = there.popen(there.pool.python, "script.py", "12")
    (there.shared / "go").touch()
    said = there.finish(again).stdout
    assert re.match(r"1 of 2 calls of f failed. The first was i=0, on ep\d\.pool\.test: ZeroDivisionError", said)
    assert "in f\n    return TOTAL // i\n" in said and said.endswith("[{'i': 1, 'value': 12}]\n")
    assert there.tally().count("1") == 1
    there.assert_tidy()


def test_a_value_that_every_point_has_is_read_once():
    from roost.mapping.bundle import Bundle

    readings = []

    class Large:
        def __reduce__(self):
            readings.append(self)
            return list, ()

    shared = Large()
    bundle = Bundle(lambda i, model: i, "f", [{"i": i, "model": shared} for i in range(20)], ())
    assert len(readings) == len({point.cells["map_point"] for point in bundle.points}) == 1
