"""Nothing of one call reaches the next, although they share an interpreter."""


def run_calls(lab, source, extra=""):
    lab.write("m.py", source)
    lab.experiment(f"[vars]\nlisted = [0]\n[steps.a]\nsweep.i = [1, 2, 3, 4]\nrun.call = 'm.py:f'\n{extra}")
    lab.go("-j1")
    return [row["value"] for row in lab.rows("a")]


def test_a_list_var_is_fresh_each_time(here):
    assert run_calls(here, "def f(i, listed):\n    listed.append(i)\n    return len(listed)") == [2] * 4


def test_a_call_may_leave_a_process_behind(here):
    source = "import os, subprocess\ndef f():\n    subprocess.Popen(['sleep', '99'])\n    return ' '.join(os.listdir())"
    assert run_calls(here, source) == ["m.py"] * 4


def test_what_compiled_code_prints_is_in_its_own_tasks_log(here):
    run_calls(here, "import ctypes\ndef f(i): return ctypes.CDLL(None).printf(b'from C %d', i)")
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


def test_stages_in_different_folders_each_import_their_own_helpers(here):
    for name in "ab":
        here.write(f"{name}/helpers.py", f"NAME = '{name}'")
        late = "__import__('helpers').NAME"
        here.write(f"{name}/m.py", f"import helpers\ndef f(): return {{'{name}': helpers.NAME + {late}}}")
    here.experiment(
        "[steps.a]\nsweep.i = [1, 2]\ninputs = ['a', 'b']\nrun = [{call = 'a/m.py:f'}, {call = 'b/m.py:f'}]"
    )
    here.go("-j1")
    assert here.rows("a") == [{"i": i, "a": "aa", "b": "bb"} for i in (1, 2)]


def test_a_module_that_differs_from_task_to_task_is_imported_afresh(here):
    for i in range(1, 5):
        here.write(f"versions/{i}/settings.py", f"SCALE = {i * 10}")
    inputs = f"inputs = ['{here.folder}/versions/$i/settings.py']"
    assert run_calls(here, "from settings import SCALE\ndef f(): return SCALE", inputs) == [10, 20, 30, 40]


def test_text_that_no_table_can_hold_fails_only_its_task(here):
    assert run_calls(here, "def f(i): return chr(0xD800) if i == 2 else 'é'", "allow_failures = 1") == ["é"] * 3
    assert "surrogates" in here.rows("a", "--all")[1]["_error"]


def test_such_text_in_an_exception_is_shown_escaped(here):
    assert run_calls(here, "def f(i): raise ValueError(chr(0xD800))", "allow_failures = 4") == []
    assert here.column("a", "_error", "missing.csv") == [r"stage 1: ValueError: \ud800"] * 4
