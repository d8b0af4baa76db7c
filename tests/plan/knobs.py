"""An experiment with a knob for each thing that a user can add, change or remove."""

import json
from pathlib import Path

# The first setting of each is the usual one. None leaves a key out.
KNOBS = {
    "sweep": [[1, 2, 3], [3, 1], [4, 1, 2, 3]],
    "second axis": [None, ["p"], ["p", "q"]],
    "table": ["w\n5\n", "w\n5\n6\n", "w\nfive\n"],
    "only_if": ["allowed(i)", None, "i != 2"],
    "prelude": [9, 3, 4],
    "filter module": [0, 1],
    "var": [1, 3],
    "--set": [None, 2],
    "script": ["0", "2", "typo)"],
    "own input": ["true", "false", ": another"],
    "more inputs": [None, "extra"],
    "env": [None, "1", "2"],
    "pass_env": [None, "3", "4"],
    "setup": [None, "true"],
    "stages": [1, 2],
    "handler": [None, "echo 0 | tee out", "echo 7 | tee out"],
    "ok_exit": [None, [0, 3]],
    "columns": [["score"], ["score", "twice"]],
    "outputs": [["out"], ["out", "sub"], ["out", "sub/*"]],
    "best": [{"max": "score"}, None, {"min": "score"}, {"max": "score", "keep": 2}],
    "merge": ["cat", None, "tac"],
    "allow_failures": [1, None],
    "resources": [{}, {"memory": "1GB", "timeout": "1h", "retries": 1}, {"disk": "1MB", "max_runners": 1}],
    "keep_scratch": [None, "always"],
    "on": [None, "submit"],
    "function": ["i * 2", "i * 3", "1 // (i - 1)"],
    "for_each": ["merged", "ranked"],
    "group_by": [["i"], ["score"], ["w", "i"]],
    "join_on": [None, ["i"]],
    "after": [True, False],
    "effect": [1, 2, 3],
    "step name": ["copied", "renamed", None],
    "inner name": ["mc", "montecarlo"],
    "inner var": [None, 5],
    "nested": [True, False],
    "proposer": ["call", "shell", None],
    "proposer module": [1, 2],
    "proposer data": [0, 3],
    "rounds": [3, 1, 4],
    "round 0": [[1], None, [2, 1]],
}
# These may work by their effects, or follow a step that may.
NOT_FREE_TO_UNDO = {"effect", "follower", "inner_follower"}

SCORE = """
sh "ok$i" || exit 3
mkdir sub
score=$(( (i * factor + OFFSET + ${E:-0} + ${TOKEN:-0}) % 5 ))
echo "$score $i ${mode:-} $(ls -d extr[a] 2> /dev/null || true)" | tee out > sub/out
"""
MODEL = """
def f(i, world):
    y = FORMULA
    with open(f"{world}/ran", "a") as ran:
        print("called", file=ran)
    return {"y": y}
"""
PRELUDE = """
def allowed(i):
    from cut import SHIFT
    return i != BARRED and i != 2 * SHIFT
"""
PROPOSER = """
import importlib
from pathlib import Path

STRIDE = importlib.import_module("lib.stride").STRIDE

def propose(rows):
    last = rows[-1] if rows else {"i": 0, "score": int(Path("start").read_text())}
    following = last["i"] + STRIDE + (last["score"] + int(Path("start").read_text())) % 2
    return [{"i": i} for i in (following, following - 1) if 0 < i < 7]
"""
SHELL_PROPOSER = "printf 'i\\n%s\\n' $(( ($(tail -n +2 results.csv | cksum | cut -d' ' -f1) + factor) % 6 + 1 ))"


def counted(name, command):
    """Each success leaves a line in the file `ran`, in the folder that the var `world` names."""
    return f'{command}\necho {name} >> "$world/ran"'


def write_experiment(folder: Path, state: dict) -> None:
    files = {
        "exp.toml": _toml(_document(state)),
        "inner.toml": _toml(_inner(state)),
        "score.sh": SCORE.replace("OFFSET", state["script"]),
        "table.csv": state["table"],
        "extra": "",
        "cut.py": f"SHIFT = {state['filter module']}",
        "search.py": PROPOSER,
        "start": str(state["proposer data"]),
        "lib/stride.py": f"STRIDE = {state['proposer module']}",
        "model.py": MODEL.replace("FORMULA", state["function"]),
        **{f"ok{i}": state["own input"] if i == 1 else "true" for i in range(7)},
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + "\n" + state.get("comment", "") if name == "score.sh" else text)


def _scoring(name, state):
    printed = 'echo "$score"' if len(state["columns"]) == 1 else 'echo "$score" $(( 2 * score ))'
    stage = {
        "shell": counted(name, f". ./score.sh; {printed}"),
        "columns": state["columns"],
        "ok_exit": state["ok_exit"],
    }
    if state["handler"]:
        stage.update(on_error=counted(name, state["handler"]), recover=True)
    return {
        "sweep": {"i": state["sweep"], "mode": state["second axis"]},
        "only_if": state["only_if"],
        "inputs": ["score.sh", "ok$i", *filter(None, [state["more inputs"]])],
        "env": state["env"] and {"E": state["env"]},
        "pass_env": state["pass_env"] and ["TOKEN"],
        "run": [stage, "echo more >> out"][: state["stages"]],
        **{key: state[key] for key in ("outputs", "allow_failures", "setup", "keep_scratch", "on")},
        **state["resources"],
    }


def _document(state):
    proposer = {"call": {"call": "search.py:propose"}, "shell": {"shell": SHELL_PROPOSER}}.get(state["proposer"])
    round_0 = state["round 0"] or (None if proposer else [1])
    parent, after = state["for_each"], ["effect"] if state["after"] else None
    rows = f"{parent}/best" if parent == "ranked" and state["best"] else parent
    steps = {
        "ranked": {**_scoring("ranked", state), "best": state["best"]},
        "merged": {
            **_scoring("merged", state),
            "table": "table.csv",
            "merge": state["merge"] and {"file": "out", "shell": f'cat "$@" | {state["merge"]} > "$out"'},
        },
        "tuned": {
            **_scoring("tuned", state),
            "sweep": round_0 and {"i": round_0},
            "rounds": proposer and {**proposer, "max": state["rounds"]},
        },
        "called": {
            "sweep": {"i": state["sweep"]},
            "only_if": state["only_if"],
            "run": {"call": "model.py:f"},
            "allow_failures": 1,
        },
        "effect": {"run": counted("effect", f'echo {state["effect"]} > "$world/state"')},
        # Without `after`, nothing says what it would find there.
        "follower": after and {"after": after, "run": counted("follower", 'cat "$world/state"'), "columns": ["seen"]},
        "inner": state["nested"]
        and {
            "experiment": "inner.toml",
            "after": ["effect"],
            "vars": {"world": "$world", "n": state["inner var"]},
        },
        "summed": {
            "inputs": ["@ranked", "@merged", *(["@inner/*/results.csv"] if state["nested"] else [])],
            "run": counted("summed", "find */ -type f | sort | xargs tail -n +1 > all"),
            "outputs": ["all"],
        },
        "grouped": {
            "for_each": "merged",
            "group_by": state["group_by"],
            "run": counted("grouped", 'cat merged/results.csv "${@/%//out}" > members; echo $#'),
            "columns": ["size"],
            "outputs": ["members"],
        },
        "paired": {
            "for_each": ["merged", "called"],
            "join_on": state["join_on"],
            "run": counted("paired", 'cat merged/out > both; echo "$y" >> both'),
            "outputs": ["both"],
        },
        state["step name"]: {
            "for_each": rows,
            "run": counted("copied", f"cat {parent}/out > copy"),
            "outputs": ["copy"],
        },
    }
    return {
        "prelude": PRELUDE.replace("BARRED", str(state["prelude"])),
        "vars": {"factor": state["var"], "world": ""},
        "steps": {name: step for name, step in steps.items() if name and step},
    }


def _inner(state):
    step = {"run": counted("inner_follower", 'echo $(( n + $(cat "$world/state") ))'), "columns": ["total"]}
    return {"vars": {"world": "", "n": 1}, "steps": {state["inner name"]: step}}


def _toml(document):
    return "\n".join(f"{key} = {_value(value)}" for key, value in document.items())


def _value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_value(each)}" for key, each in value.items() if each is not None) + "}"
    return "[" + ", ".join(map(_value, value)) + "]" if isinstance(value, list) else json.dumps(value)
