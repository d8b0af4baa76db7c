"""Version 0.1.0 read a column with a gap as text."""

import shutil
from pathlib import Path

import roost


def test_a_change_of_type_reruns_only_calls(here):
    here.copy_in(Path(__file__).parent / "1-tables")
    shutil.move(here.folder / "results", here.results)
    assert here.column("twice", "value") == ["22", "NANA", "1010"]
    forecasts = {each.step: each.to_run for each in roost.load(here.folder / "exp.toml").check()}
    assert (forecasts["shell"], forecasts["twice"], forecasts["sound"]) == (0, 3, 0)
    here.go()
    ran = {step["name"]: step["done"] - step["reused"] for step in here.status()["steps"]}
    assert ran == {"shell": 0, "child": 0, "from_results": 0, "twice": 3, "sound": 0}
    assert here.column("twice", "value") == ["4", "", "20"]
    for step in ("shell", "child", "from_results"):
        assert [(row["dose"], row["paired"]) for row in here.rows(step)] == [(2, True), (None, False), (10, None)]
    assert (here.results / "shell/sample=b,dose=NA,paired=false/out").read_text() == "NA\n"
