import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from roost.spec.load import load_file
from roost.spec.points.sweep import sweep_points
from roost.spec.snapshot import Snapshot

EXPERIMENT = """
    prelude = '''
    import random
    with open("runs", "a") as file:
        file.write("x")
    def small(n):
        return n < top
    '''
    [vars]
    top = 2
    salt = { python = "random.random()" }
    [steps.a]
    table = "t.csv"
    sweep.f = { glob = "*.dat" }
    sweep.r = { python = "[random.random()]" }
    only_if = "n <= top"
    run = "true"
    [steps.b]
    sweep.n = [1, 2, 3]
    only_if = "small(n)"
    run = "true"
"""


def test_a_stored_snapshot_gives_the_same_experiment_without_the_world(folder):
    folder.write("t.csv", "n\n1\n2\n3\n")
    folder.write("one.dat")
    first = folder.load(EXPERIMENT)
    stored = json.dumps(first.snapshot.reads)
    for name in ("t.csv", "one.dat", "exp.toml"):
        os.remove(name)

    later = load_file(Path("exp.toml"), {}, Snapshot(json.loads(stored)))
    points = sweep_points(later, later.steps["a"], folder.results)
    assert len(points.points) == 2
    assert points == sweep_points(first, first.steps["a"], folder.results)
    assert later.vars == first.vars
    assert Path("runs").read_text() == "x"

    assert sweep_points(later, later.steps["b"], folder.results).points == ["n=i1"]
    assert Path("runs").read_text() == "xx"


def test_each_experiment_has_its_own_folder_and_modules(folder):
    for number in range(8):
        folder.write(f"e{number}/helpers.py", f"N = {number}")
        folder.write(f"e{number}/n.txt", str(number))
        folder.write(
            f"e{number}/exp.toml",
            """prelude = "import helpers, time; time.sleep(0.005)"
            vars.n = { python = "[helpers.N, int(open('n.txt').read())]" }
            steps.a.run = "true" """,
        )
    path = list(sys.path)
    with ThreadPoolExecutor(8) as pool:
        specs = list(pool.map(lambda number: load_file(Path(f"e{number}/exp.toml"), {}, Snapshot()), range(8)))
    assert [spec.vars["n"] for spec in specs] == [f"j[{number}, {number}]" for number in range(8)]
    assert (Path.cwd(), sys.path) == (folder.path, path)
    assert not list(folder.path.glob("*/__pycache__"))


def test_numpy_rows_vary_together(folder):
    points = folder.points('sweep."x,y" = { python = "np.eye(2, dtype=int)" }', top='prelude = "import numpy as np"')
    assert points.points == ["x=i1\0y=i0", "x=i0\0y=i1"]


def test_prints_stay_out_of_standard_output(folder, capsys):
    folder.step("", top="prelude = 'print(1)'")
    assert capsys.readouterr() == ("", "1\n")


def test_a_failing_prelude_shows_its_line(folder):
    message = folder.refusal(folder.step, "", top="prelude = '''\nx = 0\n1 / x\n'''")
    assert message.startswith("exp.toml:1: prelude: ZeroDivisionError")
    assert message.endswith("line 2 of the prelude: 1 / x")
    assert "SystemExit" in folder.refusal(folder.step, "", top="prelude = 'raise SystemExit(3)'")
    assert "SyntaxError" in folder.refusal(folder.step, "", top="prelude = 'def'")
