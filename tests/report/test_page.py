import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost.report.scales import Scale
from tests.lab import eventually
from tests.report.made_up import Page, error, task


def written(lab):
    path = lab.roost("report", "exp.toml").stdout.strip()
    return Page((lab.folder / path).read_text())


def test_a_real_run_with_nested_steps_and_failures(here):
    here.experiment("[steps.a]\nsweep.i = [1, 2, 3]\nrun = 'echo $((i * i))'\ncolumns = ['square']", "inner.toml")
    here.experiment("""
        [steps]
        inner = { experiment = "inner.toml" }
        files = { run = "head -c 2048 /dev/zero > out; head -c 1048576 /dev/zero > raw", outputs = ["out"] }
        broken = { sweep.i = [1, 2, 3], run = "echo no luck >&2; exit $((i / 3 + 1))" }
        later = { run = "true", after = ["broken"] }
    """)
    here.go(expect=1)
    page = written(here)
    assert page.texts("h1") == ["exp failed"]
    assert page.all("section")[0].get("id") == "trouble"
    assert [cause.split(":")[0] for cause in page.texts(".cause")] == ["2 tasks", "1 task"]
    assert page.texts("pre") == ["no luck"] * 2
    assert page.texts(".badge", page.all("#steps")[0])[:3] == ["failed", "blocked", "done"]
    assert "1 i=1 4 9 i=3" in page.texts(".columns")[0]
    assert len(page.all(".task")) == 7
    assert "2 KB 0 B 1 MB" in page.texts("#bytes")[0]


def test_before_a_run_and_during_one(here):
    here.experiment("[steps.a]\nsweep.i = [1, 2]\nrun = 'until [ $i = 1 -o -e @SHARED@/go ]; do sleep 0.05; done'")
    assert "Nothing has run yet" in written(here).texts(".notice")[0]
    process = here.start()
    eventually(lambda: here.status("a").get("done"))
    page = written(here)
    (here.shared / "go").touch()
    here.finish(process)
    assert "still going" in page.texts(".notice")[0]
    assert len(page.all(".task")) == 1


def test_a_path_that_cannot_be_written(here):
    here.experiment("[steps.a]\nrun = 'true'")
    assert "Can't write" in here.roost("report", "exp.toml", "-o", "absent/page.html", expect=2).stderr


def test_values_that_cannot_be_drawn_are_counted(made_up, report):
    values = [-1.7e308, 1.7e308, 5, math.nan, math.inf, -math.inf, 10**400, None, "text"]
    tasks = [task({"i": i}, {"y": value, "void": math.nan, "word": "a"}) for i, value in enumerate(values)]
    made_up.step("a", [*tasks, task({"i": 9})])
    page = report()
    assert page.texts(".columns")[0].endswith(
        "y -1.7e308 i=0 5 1.7e308 i=1 2 absent, 1 NaN, 1 +inf, 1 -inf, 1 too large, 1 not numeric void 9 NaN, 1 absent"
    )
    assert [dot.get("cy") for dot in page.all(".dot")] == ["160", "0", "80"]
    assert "7 rows without a finite value" in page.html
    assert "peak memory not measured" in page.html


@pytest.mark.parametrize(
    ("values", "labels", "is_even"),
    [
        ([1e-4, 1e-3, 1e-2, 1e-1], ["0.0001", "0.1", "x (log)"], True),
        (range(1, 40), ["10", "30", "x"], True),
        (["b", "a", ""], ["b", "a", '""'], True),
        ([1, 2, math.inf], ["1", "inf"], True),
        ([2**70, 2**70 + 1, 10**400], ["x"], True),
        ([10**12 + i for i in range(9)], ["x - 1000000000000"], True),
        ([0, 1, 1000], ["x"], False),
    ],
)
def test_each_kind_of_parameter_gets_a_fitting_axis(made_up, report, values, labels, is_even):
    made_up.step("a", [task({"x": value}, {"y": 1}) for value in values])
    page = report()
    assert set(labels) <= set(page.texts("text", page.all(".scatter")[0]))
    places = [int(dot.get("cx")) for dot in page.all(".dot")]
    gaps = [places[i + 1] - places[i] for i in range(len(values) - 1)]
    assert (min(gaps) > 0 and max(gaps) - min(gaps) <= 2) == is_even


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2), st.booleans())
def test_any_range_has_a_few_distinct_ticks_on_the_axis(ends, log):
    low, high = sorted(ends)
    ticks = Scale(low, high, log and 0 < low < high / 30).ticks()
    assert 1 <= len({text for _, text in ticks}) == len(ticks) <= 8
    assert all(-1e-9 <= place <= 1 + 1e-9 for place, _ in ticks)


def test_runs_days_apart_are_both_readable(made_up, report):
    made_up.step("a", [task({"i": 0}, seconds=36000), task({"i": 1}, at=5 * 86400, seconds=2)])
    page = report()
    assert [float(bar.get("width")) > 100 for bar in page.all(".task")] == [True, True]
    assert page.texts(".gap") == ["idle for 4.6 days"]


def test_among_many_hosts_one_with_a_failure_keeps_its_row(made_up, report):
    tasks = [task({"i": i}, host=f"ep{i % 300}", at=i // 300) for i in range(900)]
    made_up.step("a", [*tasks, task({"i": -1}, host="zz", seconds=0, error=error("exit code 1"))])
    rows = report().texts(".host")
    assert len(rows) == 40
    assert any(row.endswith("1 failed zz") for row in rows)
    assert rows[-1] == "786 tasks 262 at once 262 other hosts"


def test_200_steps_make_a_small_page_that_says_what_it_leaves_out(made_up, report):
    for step in range(200):
        tasks = [task({"i": i}, dict.fromkeys("abcd", i), at=step * 5 + i) for i in range(5)]
        made_up.step(f"s{step}", tasks, after=[f"s{step - 1}"] * bool(step))
    page = report()
    assert len(page.all(".node")) == 200
    assert len(re.findall("Not plotted.*: c, d", page.html)) == 200
    assert "194 other steps" in page.texts(".legend")[0]
    assert len(page.html) < 2_000_000
