"""Nothing of one call reaches the next, whether each is fresh or their module is reused."""

import pytest

both_ways = pytest.mark.parametrize("reuse", ["", "run.reuse = true\n"], ids=["fresh", "reused"])


def run_calls(lab, source, extra=""):
    lab.write("m.py", source)
    lab.experiment(f"[vars]\nlisted = [0]\n[steps.a]\nsweep.i = [1, 2, 3, 4]\nrun.call = 'm.py:f'\n{extra}")
    lab.go("-j1")
    return [row["value"] for row in lab.rows("a")]


@both_ways
def test_a_list_var_is_fresh_each_time(here, reuse):
    assert run_calls(here, "def f(i, listed):\n    listed.append(i)\n    return len(listed)", reuse) == [2] * 4


@both_ways
def test_a_call_may_leave_a_process_behind(here, reuse):
    source = "import os, subprocess\ndef f():\n    subprocess.Popen(['sleep', '99'])\n    return ' '.join(os.listdir())"
    assert run_calls(here, source, reuse) == ["m.py"] * 4


@both_ways
def test_what_compiled_code_prints_is_in_its_own_tasks_log(here, reuse):
    run_calls(here, "import ctypes\ndef f(i): return ctypes.CDLL(None).printf(b'from C %d', i)", reuse)
    assert here.roost("logs", "exp.toml", "a", "i=3").stdout.endswith("-- stdout\nfrom C 3\n")


def test_a_spreadsheets_booleans_are_booleans_and_its_dressed_numbers_are_refused(here):
    here.write("m.py", "def f(x, on): return x * 2 if on else 0")
    here.write("t.csv", "x,on\n1.5,TRUE\n-3,False\n")
    here.experiment("[steps.a]\ntable = 't.csv'\nrun.call = 'm.py:f'")
    here.go()
    assert here.rows("a") == [{"x": 1.5, "on": True, "value": 3.0}, {"x": -3, "on": False, "value": 0}]
    here.edit("-3", "\N{MINUS SIGN}3", "t.csv")
    assert "t.csv:3: x:" in here.go(expect=2).stderr
    here.edit("1.5", "\N{FULLWIDTH DIGIT ONE}\N{FULLWIDTH FULL STOP}\N{FULLWIDTH DIGIT FIVE}", "t.csv")
    assert "t.csv:2: x:" in here.go(expect=2).stderr
    here.edit("run.call = 'm.py:f'", "run = 'true'")
    assert "not a plain number" in here.roost("check", "exp.toml").stderr


@pytest.mark.parametrize("reuse", ["false", "true"])
def test_stages_in_different_folders_each_import_their_own_helpers(here, reuse):
    for name in "ab":
        here.write(f"{name}/helpers.py", f"NAME = '{name}'")
        late = "__import__('helpers').NAME"
        here.write(f"{name}/m.py", f"import helpers\ndef f(): return {{'{name}': helpers.NAME + {late}}}")
    stages = ", ".join(f"{{ call = '{name}/m.py:f', reuse = {reuse} }}" for name in "ab")
    here.experiment(f"[steps.a]\nsweep.i = [1, 2]\ninputs = ['a', 'b']\nrun = [{stages}]")
    here.go("-j1")
    assert here.rows("a") == [{"i": i, "a": "aa", "b": "bb"} for i in (1, 2)]


@both_ways
def test_a_module_that_differs_from_task_to_task_is_imported_afresh(here, reuse):
    for i in range(1, 5):
        here.write(f"versions/{i}/settings.py", f"SCALE = {i * 10}")
    inputs = f"inputs = ['{here.folder}/versions/$i/settings.py']"
    assert run_calls(here, "from settings import SCALE\ndef f(): return SCALE", reuse + inputs) == [10, 20, 30, 40]


def test_text_that_no_table_can_hold_fails_only_its_task(here):
    assert run_calls(here, "def f(i): return chr(0xD800) if i == 2 else 'é'", "allow_failures = 1") == ["é"] * 3
    assert "surrogates" in here.rows("a", "--all")[1]["_error"]


@both_ways
def test_such_text_in_an_exception_is_shown_escaped(here, reuse):
    assert run_calls(here, "def f(i): raise ValueError(chr(0xD800))", reuse + "allow_failures = 4") == []
    assert here.column("a", "_error", "missing.csv") == [r"stage 1: ValueError: \ud800"] * 4


def install(lab, **modules):
    """Libraries that note each import of theirs. Returns the key with which tasks find them."""
    for name, source in modules.items():
        lab.write(f"site-packages/{name}.py", f"import os\nos.system('echo {name} >> @SHARED@/imports')\n{source}")
    return f"env.PYTHONPATH = '{lab.folder}/site-packages'\n"


def imports(lab, name):
    return (lab.shared / "imports").read_text().split().count(name)


def test_libraries_stay_imported_but_keep_no_state(here):
    extra = install(here, top="import random\nseen = []\nrng = random.Random()\nfixed = random.Random(1)", late="")
    source = """
        import top
        def f(i):
            import late
            top.seen.append(i)
            return [len(top.seen), top.rng.random(), top.fixed.random()]
    """
    counts, unseeded, seeded = zip(*run_calls(here, source, extra), strict=True)
    assert counts == (1, 1, 1, 1) and len(set(unseeded)) == 4 and len(set(seeded)) == 1
    assert imports(here, "top") == imports(here, "late") == 2  # by the first task, and then for all the others


def test_numpys_streams_differ_unless_they_are_seeded(here):
    extra = install(here, lib="import numpy\nrng = numpy.random.default_rng()\nfixed = numpy.random.default_rng(1)")
    source = """
        import lib, numpy
        own = numpy.random.default_rng(42)
        def f(): return [numpy.random.rand(), lib.rng.random(), lib.fixed.random(), own.random()]
    """
    assert [len(set(draws)) for draws in zip(*run_calls(here, source, extra), strict=True)] == [4, 4, 1, 1]
    assert imports(here, "lib") == 2


@pytest.mark.parametrize(
    ("library", "source", "extra", "expected"),
    [
        ("X = os.environ['X']", "import os\nos.environ['X'] = 'top'\nimport lib", "", ["top"] * 4),
        ("X = os.environ['X']", "import lib", "env.X = '$i'", list("1234")),
        ("X = open('own').read()", "import lib", "", list("1234")),
        ("from settings import X", "import lib", "", list("1234")),
        ("X = 'installed'", "import lib, settings as lib", "", list("1234")),
        ("import random\nrandom.seed(5)", "import lib, random\nlib.X = random.randrange(100)", "", [79] * 4),
        (
            "import threading, time\nT = threading.Thread(target=time.sleep, args=[99], daemon=True)\nT.start()",
            "import lib\nlib.X = lib.T.is_alive()",
            "",
            [True] * 4,
        ),
    ],
    ids=["set by the module", "set by env", "a file", "a module", "a namesake", "a seed", "a thread"],
)
def test_a_library_finds_on_import_what_it_would_in_a_fresh_python(here, library, source, extra, expected):
    for i in range(1, 5):
        here.write(f"{i}/own", str(i))
        here.write(f"{i}/settings.py", f"X = '{i}'")
    extra = f"{install(here, lib=library)}{extra}\n"
    if "os.environ" not in library:
        extra += f"inputs = ['{here.folder}/$i/*']"
    assert run_calls(here, f"{source}\ndef f(): return lib.X", extra) == expected


def test_a_function_may_set_a_variable_for_a_library_that_it_imports(here):
    extra = install(here, lib="THREADS = os.environ['OMP_NUM_THREADS']", user="from lib import THREADS")
    source = """
        import os
        def f(i):
            os.environ["OMP_NUM_THREADS"] = str(i)
            import user
            return user.THREADS
    """
    assert run_calls(here, source, extra) == list("1234")


def test_a_neighbour_comes_before_the_standard_library(here):
    here.write("json.py", "MINE = True")
    assert run_calls(here, "import json\ndef f(): return json.MINE", "inputs = ['json.py']") == [True] * 4


def test_a_file_that_an_earlier_stage_rewrote_is_called_as_it_now_is(here):
    here.write("m.py", "def f(): return 0")
    stages = """['echo "def f(): return $((i / 3))" > m.py', { call = "m.py:f" }]"""
    here.experiment(f"[steps.a]\nsweep.i = [1, 2, 3, 4]\nrun = {stages}")
    here.go("-j1")
    assert here.column("a", "value") == ["0", "0", "1", "1"]


def test_annotations_are_what_the_file_says(here):
    assert run_calls(here, "def f(i: int): return f.__annotations__['i'] is int") == [True] * 4


def test_an_installed_module_needs_no_input_and_is_fresh_too(here):
    extra = install(here, mine="seen = []\ndef f(i):\n    seen.append(i)\n    return [len(seen), os.listdir()]")
    here.experiment(f"[steps.a]\nsweep.i = [1, 2, 3]\nrun.call = 'mine:f'\n{extra}")
    here.go("-j1")
    assert [row["value"] for row in here.rows("a")] == [[1, []]] * 3 and imports(here, "mine") == 3


@pytest.mark.parametrize(
    ("home", "call"),
    [("pkg", "pkg/m.py"), ("src/pkg", "pkg.m"), ("../pkg", "../pkg/m.py"), ("src/pkg", "src/pkg/m.py")],
)
def test_an_edit_to_a_package_reruns_what_imports_from_it(here, home, call):
    here.write(f"{home}/__init__.py", "")
    here.write(f"{home}/m.py", "from pkg.units import SCALE\ndef f(): return SCALE")
    here.experiment(f"[steps.a]\nrun.call = '{call}:f'")
    for scale in (1, 20):
        here.write(f"{home}/units.py", f"SCALE = {scale}")
        here.go()
        assert here.rows("a") == [{"value": scale}]


def test_a_file_that_needs_nothing_from_its_package_goes_alone(here):
    here.write("pkg/__init__.py", "")
    here.write("pkg/m.py", "import os\ndef f(): return os.listdir('pkg')")
    here.experiment("[steps.a]\nrun.call = 'pkg/m.py:f'")
    here.go()
    assert here.rows("a") == [{"value": ["m.py"]}]


def test_a_reused_module_is_imported_again_only_if_a_file_that_it_read_differs(here):
    for i in range(1, 5):
        here.write(f"{i}/model", "ab"[i > 2])
        here.write(f"{i}/sample", str(i))
    source = "model, seen = open('model').read(), []\ndef f(i):\n    seen.append(i)\n    return f'{model}{len(seen)}'"
    assert run_calls(here, source, f"run.reuse = true\ninputs = ['{here.folder}/$i/*']") == ["a1", "a2", "b1", "b2"]


def test_a_fresh_call_sees_nothing_of_a_reused_one(here):
    here.write(
        "m.py",
        """
        import json, os
        def spoil(): os.environ["X"] = json.x = "1"
        def f(): return hasattr(json, "x") or "X" in os.environ
        """,
    )
    here.experiment("[steps.a]\nsweep.i = [1, 2]\nrun = [{ call = 'm.py:spoil', reuse = true }, { call = 'm.py:f' }]")
    here.go("-j1")
    assert [row["value"] for row in here.rows("a")] == [False, False]


def test_a_crash_in_a_reused_call_fails_only_its_task_even_after_many_stages(here):
    here.write("m.py", "import os\ndef f(i): return os._exit(3) if i == 2 else i")
    stages = "':', " * 256 + "{ call = 'm.py:f', reuse = true, on_error = 'echo handled' }"
    here.experiment(f"[steps.a]\nsweep.i = [1, 2, 3]\nallow_failures = 1\nrun = [{stages}]")
    here.go("-j1")
    assert here.column("a", "value") == ["1", "3"]
    assert here.column("a", "_error", "missing.csv") == ["stage 257: its process ended with exit code 3"]
    assert "handled" in here.roost("logs", "exp.toml", "a", "i=2").stdout
