"""After any history of edits to streamed steps, results are a fresh run's, and agree on the bytes that they had.

For a longer search: ROOST_HISTORIES=200 pytest -k lineage
"""

import os
import random
import shutil

import pytest

import roost

KNOBS = {
    "lanes": [[1, 2], [1, 2, 3], [2]],
    "samples": [["p", "q"], ["q"], ["r", "p", "q"]],
    "kept": [False, True],  # `left` has outputs in place of intermediates
    **{step: ["1", "2"] for step in ("source", "left", "right", "paired", "grouped", "summed")},
}
FINAL = ("paired", "grouped", "summed")


def experiment(state):
    """Every file is lines of `SAMPLE LANE NOISE TRAIL`, where only the source's noise differs from run to run."""

    def passing(step, source):
        return f"cat {source} | sed 's/$/-{step}{state[step]}/' > out"

    source = f'echo "$sample $lane $RANDOM$RANDOM source{state["source"]}" > out'
    steps = {
        "source": {"sweep": {"sample": state["samples"], "lane": state["lanes"]}, "run": source},
        "left": {"for_each": "source", "run": passing("left", "source/out")},
        "right": {"for_each": "source", "run": passing("right", "source/out")},
        "paired": {"for_each": ["left", "right"], "run": passing("paired", "left/out right/out")},
        "grouped": {"for_each": "left", "group_by": ["sample"], "run": passing("grouped", "left/*/out")},
        "summed": {"inputs": ["@right/*/out"], "run": passing("summed", "right/*/out")},
    }
    for name, step in steps.items():
        step["outputs" if name in FINAL or (name == "left" and state["kept"]) else "intermediates"] = ["out"]
    return {"steps": steps}


def run(lab, state, name, **flags):
    """Returns the final files without their noise, which must be the same wherever it appears."""
    assert roost.Experiment(experiment(state), folder=lab.folder, dir=lab.folder / name).run(jobs=2, **flags)
    noises, files = {}, {}
    for path, data in lab.tree(lab.folder / name).items():
        if path.startswith(FINAL) and path.endswith("out") and not flags:
            lines = [line.split() for line in data.decode().splitlines()]
            for sample, lane, noise, _ in lines:
                assert noises.setdefault((sample, lane), noise) == noise, f"{path} was made from superseded bytes"
            files[path] = [(sample, lane, trail) for sample, lane, _, trail in lines]
    return files


@pytest.mark.parametrize("seed", range(int(os.environ.get("ROOST_HISTORIES", 2))))
def test_any_history_of_streamed_steps_gives_what_a_fresh_run_would(here, seed):
    chance, state = random.Random(seed), {knob: settings[0] for knob, settings in KNOBS.items()}
    run(here, state, "kept")
    for _ in range(4):
        state = {**state, **{knob: chance.choice(KNOBS[knob]) for knob in chance.sample(list(KNOBS), 3)}}
        flags = chance.choice([{}, {}, {"limit": 1}, {"rerun": chance.choice(["left", "right", *FINAL])}])
        print(state, flags)
        if flags:
            run(here, state, "kept", **flags)
        shutil.rmtree(here.folder / "fresh", ignore_errors=True)
        fresh = run(here, state, "fresh")
        assert run(here, state, "kept") == fresh and len(fresh) > 2
