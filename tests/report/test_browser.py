"""The page in headless Chromium: `chromium` on PATH, or the program that $CHROMIUM names."""

import json
import os
import re
import shutil
import subprocess

import pytest

from tests.report.made_up import MARKUP, Page, error, task

pytestmark = pytest.mark.system

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1240,900 --dump-dom"
)
PROBE = """<script id="probe">
const all = selector => [...document.querySelectorAll(selector)], box = each => each.getBoundingClientRect();
const spills = (each, outer) => each.left < outer.left - 1 || each.right > outer.right + 1
    || each.top < outer.top - 1 || each.bottom > outer.bottom + 1;
document.body.dataset.found = JSON.stringify({
    clipped: all("svg text, svg path, svg circle").filter(each => spills(box(each), box(each.ownerSVGElement)))
        .map(each => each.outerHTML.slice(0, 200)),
    too_wide: document.documentElement.scrollWidth > innerWidth,
    background: getComputedStyle(document.documentElement).backgroundColor,
    cells: all(".scatter").map(chart => Math.min(...[...chart.querySelectorAll(".cells")].map(c => c.getBBox().y))),
});
</script>"""


@pytest.fixture
def browse(tmp_path):
    program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert program, "install the Debian package chromium"

    def browse(html, *flags):
        path = tmp_path / "shown.html"
        path.write_text(html + PROBE)
        flags = [
            *FLAGS.split(),
            *flags,
            f"--user-data-dir={tmp_path / 'profile'}",
            *["--no-sandbox"] * (os.geteuid() == 0),
        ]
        page = Page(subprocess.run([program, *flags, path.as_uri()], capture_output=True, check=True, text=True).stdout)
        page.found = json.loads(page.all("body")[0].get("data-found", "null"))
        return page

    return browse


def unguarded(page):
    """Without its policy, so that the probe runs, as would any markup that wasn't escaped."""
    return re.sub('<meta http-equiv="Content-Security-Policy".*?>', "", page.html)


def test_ten_tasks_full_of_markup(made_up, report, browse):
    tasks = [
        task({"i": i, "text": f"{i % 2}{MARKUP}\x1b\udc80"}, {MARKUP.replace("=", ""): i}, MARKUP, i) for i in range(9)
    ]
    *rest, row = task({"i": 9, "text": MARKUP}, host=MARKUP, error=error(MARKUP))
    row[5] = len(MARKUP)
    made_up.step("a", [*tasks, (*rest, row)], logs=MARKUP, error=MARKUP, note=MARKUP, avoided={MARKUP: MARKUP})
    html = report()
    page = browse(unguarded(html))
    assert page.texts("title")[0] == "exp: failed"
    assert [each.get("id") for each in page.all("script") + page.all("img")] == ["probe"]
    assert page.texts("pre") == [MARKUP]
    assert MARKUP in page.texts(".host")[0]
    assert (len(page.all(".task")), len(page.all(".dot"))) == (10, 18)
    assert (page.found["clipped"], page.found["too_wide"]) == ([], False)
    assert page.found["background"] == "rgb(246, 247, 249)"
    assert browse(html.html).found is None, "the page's policy lets a script run"
    assert "default-src 'none'" in html.html
    assert not re.search(r"url\(|@import|href=\"[^#]", html.html)


def test_100_000_tasks_in_the_dark(made_up, report, browse):
    made_up.sweep(100_000)
    html = report()
    assert len(html.html) < 400_000
    page = browse(unguarded(html), "--blink-settings=preferredColorScheme=0")
    assert page.texts("dd") == ["1", "99,999", page.texts("dd")[2], "110 MB", "977 MB"]
    assert len(page.all(".host")) == 12
    assert len(page.all(".failure", page.all(".timeline")[0])) == 1
    assert "100,000 finished tasks, binned" in page.texts("#timeline")[0]
    assert "most 15 min (mode=hybrid rate=0.001 seed=77)" in page.texts("#results")[0]
    assert page.found["cells"] == [0] * 6, "the one highest result is missing from a plot"
    assert (page.found["clipped"], page.found["too_wide"]) == ([], False)
    assert page.found["background"] == "rgb(17, 21, 28)"


def test_long_labels_fit_on_a_narrow_screen(made_up, report, browse):
    points = [{"method": f"simulated-annealing-{i % 5}", "id": 10**15 + i} for i in range(300)]
    made_up.step("a", [task(point, {"y": -1.23456e-5 - i * 3e-12}, at=i) for i, point in enumerate(points)])
    found = browse(unguarded(report()), "--window-size=500,900").found
    assert (found["clipped"], found["too_wide"]) == ([], False)
