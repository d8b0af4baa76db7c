import itertools
import json
import time
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.common.values import Spelt, objects_in, point_of, texts_in
from roost.spec.literals import float_text, tagged
from roost.spec.load import load_dict
from roost.spec.points.proposals import proposed_csv, proposed_points
from roost.spec.points.sweep import Points, sweep_points
from roost.spec.snapshot import Snapshot

AWKWARD = ["red fox", '5" nail', "o'clock", "a,b", "c:\\d\\", "a=b", "$HOME", "two\nlines", ""]


def points_of(**keys):
    spec = load_dict({"steps": {"a": {"run": "true", **keys}}}, Path("/"), {}, Snapshot())
    return sweep_points(spec, spec.steps["a"], Path("/"))


def test_awkward_text_is_kept(folder):
    assert folder.texts(f"sweep.x = {json.dumps(AWKWARD)}") == AWKWARD


def test_spellings_and_types_are_kept(folder):
    points = folder.points(
        'sweep.x = [0.00002, 1.10, "007", "12_34", 4, 1_000.5, 1e3, true, 2024-03-01, [1, 2]]'
    ).points
    expected = ["f0.00002", "f1.10", "s007", "s12_34", "i4", "f1000.5", "f1e3", "btrue", "s2024-03-01", "j[1, 2]"]
    assert points == [f"x={value}" for value in expected]
    assert folder.points('sweep."n, r" = [[4, 0.25], [8, 0.5]]').points == ["n=i4\0r=f0.25", "n=i8\0r=f0.5"]


@pytest.mark.parametrize(
    ("form", "texts"),
    [
        ("from = 0.1, to = 0.3, step = 0.1", "0.1 0.2 0.3"),
        ("from = 1, to = 6, step = 2", "1 3 5"),
        ("from = 1, to = -1, step = -1", "1 0 -1"),
        ("from = -0.5, to = 0.5, step = 0.25", "-0.5 -0.25 0.0 0.25 0.5"),
        ("from = 1.10, to = 1.2, step = 0.05", "1.10 1.15 1.20"),
        ("from = 1e-5, to = 3e-5, step = 1e-5", "0.00001 0.00002 0.00003"),
        ("from = 0, to = 10, count = 3", "0 5 10"),
        ("from = 0, to = 1, count = 3", "0.0 0.5 1.0"),
        ("from = 0.10, to = 0.4, count = 4", "0.10 0.2 0.3 0.4"),
        ("from = 2, to = 2, count = 1", "2"),
        ("from = 1, to = 16, count = 5, log = true", "1 2 4 8 16"),
        ("from = 0.00001, to = 0.01, count = 4, log = true", "0.00001 0.0001 0.001 0.01"),
        ("from = -1, to = -100, count = 3, log = true", "-1 -10 -100"),
        ('python = "range(5, 0, -2)"', "5 3 1"),
        ('python = "(n / 50000 for n in (1, 2))"', "0.00002 0.00004"),
        ("python = \"{'b', 'c', 'a'}\"", "a b c"),
    ],
)
def test_ranges(folder, form, texts):
    assert folder.texts(f"sweep.x = {{ {form} }}") == texts.split()


def test_a_count_that_repeats_values_is_refused(folder):
    assert "values repeat" in folder.refusal(folder.points, "sweep.x = { from = 1.0, to = 1.00, count = 2 }")


def test_globs_are_sorted_and_leave_out_results(folder):
    for name in ("d/b.dat", "d/a b.dat", "d/.hidden.dat", "top.dat", "exp.results/.roost/x", "exp.results/a/out.dat"):
        folder.write(name)
    assert folder.texts('sweep.x = { glob = "**/*.dat" }') == ["d/a b.dat", "d/b.dat", "top.dat"]
    assert folder.texts('sweep.x = { glob = "exp.results/**/*.dat" }') == ["exp.results/a/out.dat"]


def test_seeds_then_table_then_sweep(folder):
    folder.write("t.csv", "z,b\n1,p\n2,q\n")
    seeds = Points(("m", "extra"), ["extra=j[1]\0m=i1", "m=i2"])
    result = folder.points(
        'table = "t.csv"\nsweep.a = [7, 8]\nonly_if = "extra or z == 2"', top='prelude = "0"', seeds=seeds
    )
    assert result.names == ("m", "extra", "z", "b", "a")
    assert result.points == [
        *(f"a=i{a}\0b=s{b}\0extra=j[1]\0m=i1\0z=i{z}" for z, b in ((1, "p"), (2, "q")) for a in (7, 8)),
        *(f"a=i{a}\0b=sq\0m=i2\0z=i2" for a in (7, 8)),
    ]


def test_steps_with_few_or_no_points(folder):
    assert folder.points("") == Points((), [""])
    assert folder.points('only_if = "n > 1"', top="vars.n = 1").points == []
    assert folder.points('rounds = { shell = "x", max = 2 }') == Points((), [])
    assert folder.points("sweep.x = [1]", seeds=Points(("m",), [])) == Points(("m", "x"), [])
    assert folder.points("sweep.x = [1]", seeds=Points((), [""])).points == ["x=i1"]


def test_seeds_are_checked(folder):
    assert "x is also" in folder.refusal(folder.points, "sweep.x = [1]", seeds=Points(("x",), ["x=i2"]))
    assert "twice" in folder.refusal(folder.points, "each_host = true", seeds=Points(("host",), ["host=sa"] * 2))


def test_only_if(folder):
    assert folder.texts('sweep.x = [2, 3, 4]\nonly_if = "all(x % d for d in range(2, x))  # prime"') == ["2", "3"]
    message = folder.refusal(folder.points, 'sweep.x = [1, 0]\nonly_if = "1 / x"')
    assert "exp.toml:3: steps.a.only_if: where x = 0: ZeroDivisionError" in message


@pytest.mark.parametrize(
    "keys",
    [
        "\n".join(f"sweep.{name} = {{ from = 1, to = 1000 }}" for name in "abcd"),
        "sweep.x = { from = 1, to = 1_000_000_000_000 }",
        "sweep.x = { from = 1e-12, to = 1, step = 1e-12 }",
        "sweep.x = { from = 1, to = 2, count = 1_000_000_000_000, log = true }",
        'sweep.x = { python = "range(10**12)" }',
        'sweep.x = { python = "range(10**6)" }\nsweep.y = { from = 1, to = 1e6 }\nonly_if = "x == y"',
    ],
)
def test_a_huge_sweep_is_refused_before_it_is_built(folder, keys):
    tracemalloc.start()
    start = time.process_time()
    try:
        assert "1,000,000,000,000 points" in folder.refusal(folder.points, keys)
        assert tracemalloc.get_traced_memory()[1] < 5 * 2**20
    finally:
        tracemalloc.stop()
    assert time.process_time() - start < 1


def test_a_million_points_are_quick():
    start = time.process_time()
    points = points_of(sweep={"seed": range(1000), "rate": range(100), "mode": list("abcdefghij")}).points
    assert time.process_time() - start < 3
    assert (len(points), points[-1]) == (10**6, "mode=sj\0rate=i99\0seed=i999")


VALUES = (
    st.integers() | st.floats(allow_nan=False) | st.booleans() | st.text(st.characters(min_codepoint=1), max_size=4)
)


@st.composite
def sweeps(draw):
    names = draw(st.lists(st.sampled_from(["a", "a1", "aB", "a_", "b", "Z"]), min_size=1, max_size=5, unique=True))
    axes = []
    while names:
        width = draw(st.integers(1, 2))
        group, names = names[:width], names[width:]
        rows = st.tuples(*[VALUES] * len(group))
        spelling = lambda row: tuple(tagged(value)[1:] for value in row)  # noqa: E731
        axes.append((group, draw(st.lists(rows, min_size=1, max_size=3, unique_by=spelling))))
    return axes


@given(sweeps(), st.booleans())
def test_a_sweep_equals_nested_loops(axes, filtered):
    names = [name for group, _ in axes for name in group]
    sweep = {",".join(group): rows if len(group) > 1 else [row[0] for row in rows] for group, rows in axes}
    expected = [
        dict(zip(names, itertools.chain(*rows), strict=True)) for rows in itertools.product(*(rows for _, rows in axes))
    ]
    expected = [point for point in expected if point[names[-1]] or not filtered]
    result = points_of(sweep=sweep, only_if=names[-1] if filtered else "True")
    assert result.names == tuple(names)
    assert result.points == [point_of({name: tagged(value) for name, value in point.items()}) for point in expected]
    assert [objects_in(point) for point in result.points] == expected


DECIMALS = st.builds(lambda digits, place: Decimal(digits).scaleb(place), st.integers(-9999, 9999), st.integers(-8, 2))


@given(DECIMALS, DECIMALS.filter(bool), st.integers(0, 20), st.sampled_from(["0", "0.5", "0.999"]))
def test_ranges_are_exact(start, step, steps, beyond):
    form = {"from": start, "to": start + step * (steps + Decimal(beyond)), "step": step}
    points = points_of(sweep={"x": {key: Spelt(str(number)) for key, number in form.items()}}).points
    assert [Decimal(texts_in(point)["x"]) for point in points] == [start + step * index for index in range(steps + 1)]


@given(st.floats(allow_nan=False))
def test_a_floats_spelling_is_exact(number):
    assert float(float_text(number)) == number


ROUNDS = 'rounds = { shell = "x", max = 9 }\ncolumns = ["score"]'


def test_proposals_are_distinct(folder):
    rows = [{"x": np.float64(2e-5), "kind": "a"}, {"kind": "a", "x": 0.00002}, {"x": 1}, {"x": "1"}]
    assert proposed_points(*folder.step(ROUNDS), rows) == Points(("x", "kind"), ["kind=sa\0x=f0.00002", "x=i1"])
    assert proposed_points(*folder.step(ROUNDS), []).points == []


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (3, "list of dicts"),
        ({}, "list of dicts"),
        ({"x": object()}, "can't be passed"),
        ({"x": 1, "PATH": "a"}, "PATH"),
        ({"x": 1, "score": 2}, "columns"),
        ({"x": 1, "round": 2}, "rounds adds"),
    ],
)
def test_bad_proposals(folder, row, words):
    message = folder.refusal(proposed_points, *folder.step(ROUNDS), [row])
    assert message.startswith("exp.toml:2: steps.a.rounds: ")
    assert words in message


def test_printed_proposals(folder):
    loaded = folder.step(ROUNDS)
    assert proposed_csv(*loaded, b"x\n1.10\n0\n4\n4\n").points == ["x=f1.10", "x=i0", "x=i4"]
    assert proposed_csv(*loaded, b"\n").points == proposed_csv(*loaded, b"x\n").points == []
    assert "output:2" in folder.refusal(proposed_csv, *loaded, b"x\n1,2\n")
    assert "could not fit" in folder.refusal(proposed_csv, *loaded, b"could not fit\n")


def test_steps_that_filter_one_table_read_its_rows_once(folder, monkeypatch):
    from roost.spec.points import table as step_table

    readings, table_in = [], step_table.table_in
    monkeypatch.setattr(step_table, "table_in", lambda *given: readings.append(given) or table_in(*given))
    folder.write("t.csv", "i,name\n" + "".join(f"{i},n{i}\n" for i in range(5)))
    steps = "".join(f'[steps.s{i}]\ntable = "t.csv"\nonly_if = "i == {i}"\nrun = "true"\n' for i in range(5))
    spec = folder.load(steps + '[steps.other]\ntable = { file = "t.csv", use = ["name"] }\nrun = "true"')
    *filtered, other = (sweep_points(spec, step, folder.results) for step in spec.steps.values())
    assert [each.points for each in filtered] == [[f"i=i{i}\0name=sn{i}"] for i in range(5)]
    assert (other.names, len(other.points)) == (("name",), 5)
    assert len(readings) == 2
