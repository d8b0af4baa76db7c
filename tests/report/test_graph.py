import itertools
import re
import shutil
import subprocess
from collections import Counter
from xml.etree import ElementTree

import pytest

import roost
from roost.errors import RoostError

SVG = "{http://www.w3.org/2000/svg}"
ODD_FILE = '<b>"&amp;\\N.dag'


def test_nested_steps_lie_between_their_experiment_and_what_follows_it(here):
    here.experiment("[steps.a]\nrun = 'true'\nsweep.i = [1, 2, 3]", "inner.toml")
    here.experiment("""
        [steps]
        first = { run = "true" }
        inner = { experiment = "inner.toml", after = ["first"] }
        made = { experiment = "@first/made.toml" }
        last = { run = "true", table = "@made/points.csv", after = ["inner"] }
    """)
    assert here.roost("graph", "exp.toml").stdout.splitlines() == [
        "●    first    1 task",
        "│",
        "├─●  inner    runs inner.toml; after first",
        "│ │",
        "│ ●  inner/a  3 tasks; after inner",
        "│ │",
        "● │  made     runs @first/made.toml; after first",
        "│ │",
        "●─╯  last     tasks not known yet; after inner/a, made",
    ]
    assert '"inner/a" -> "last";' in here.roost("graph", "exp.toml", "--format", "dot").stdout
    assert not here.results.exists()


@pytest.fixture
def odd(tmp_path):
    (tmp_path / ODD_FILE).touch()
    return roost.Experiment({"steps": {"old": {"dag": ODD_FILE}}}, folder=tmp_path)


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def test_text_stays_text_in_svg(odd):
    assert texts(odd.graph("svg")) == ["old", f"runs {ODD_FILE}"]


@pytest.mark.system
def test_text_stays_text_through_graphviz(odd):
    assert shutil.which("dot"), "install the Debian package graphviz"
    assert texts(subprocess.check_output(["dot", "-Tsvg"], input=odd.graph("dot"), text=True)) == [
        "old",
        f"runs {ODD_FILE}",
    ]


def test_a_fan_of_200_is_a_block_of_separate_boxes(tmp_path):
    middle = {f"m{i}": {"run": "true", "after": ["first"]} for i in range(198)}
    steps = {"first": {"run": "true"}, **middle, "last": {"run": "true", "after": list(middle)}}
    experiment = roost.Experiment({"steps": steps}, folder=tmp_path)
    svg = ElementTree.fromstring(experiment.graph("svg"))
    boxes = [each for each in svg.iter(f"{SVG}rect") if each.get("class") == "box"]
    boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in boxes]
    assert len(boxes) == 200
    assert max(int(svg.get("width")), int(svg.get("height"))) < 2000
    for (x, y, width, height), (other_x, other_y, _, _) in itertools.pairwise(sorted(boxes)):
        assert other_x > x + width or other_y > y + height
    assert max(map(len, experiment.graph().splitlines())) < 100


def test_long_arrows_all_arrive_in_a_picture_that_grows_with_the_steps(tmp_path):
    def strokes(count):
        steps = {f"s{i}": {"run": "true", "after": sorted({f"s{i - 1}", f"s{i // 2}"})} for i in range(1, count)}
        experiment = roost.Experiment({"steps": {"s0": {"run": "true"}, **steps}}, folder=tmp_path)
        paths = ElementTree.fromstring(experiment.graph("svg")).iter(f"{SVG}path")
        drawn = {path.get("class"): path.get("d") for path in paths}
        arrows = drawn["arrow"] + drawn["arrow far"]
        ends = Counter((int(x) + 6, int(y)) for x, y in re.findall(r"[ L](\d+) (\d+)(?=M|$)", arrows))
        heads = [(int(x), int(y)) for x, y in re.findall(r"M(\d+) (\d+)", drawn["head"])]
        assert [ends[head] for head in heads] == [len(step["after"]) for step in steps.values()]
        return arrows.count("M")

    assert strokes(1200) < 6 * strokes(300)


def test_an_unknown_format_is_refused(odd):
    with pytest.raises(RoostError, match="text, svg or dot"):
        odd.graph("png")
