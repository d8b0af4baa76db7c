"""STEP/provenance.json: what it says, when it changes, and what it must never hold."""

import hashlib
import json
import os
import subprocess
import time

import pytest

import roost
from roost.version import VERSION
from tests.examples.test_manual import blocks

EXPERIMENT = """
    [vars]
    scale = 2.5

    [defaults]
    retries = 1

    [steps.a]
    sweep.i = [1, 2]
    inputs = ["data", "in$i"]
    run = "cat data/x in$i | wc -c"
    columns = ["size"]
    publish = "out"
"""


def read(lab, step="a"):
    return json.loads((lab.results / step / "provenance.json").read_text())


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def commit(lab):
    for words in (["init"], ["add", "exp.toml"], ["-c", "user.name=A", "-c", "user.email=a@b", "commit", "-m", "x"]):
        lab.command("git", *words)
    return lab.command("git", "rev-parse", "HEAD").stdout.strip()


def test_it_says_what_made_each_result(here):
    here.experiment(EXPERIMENT)
    for name in ("data/x", "in1", "in2", "in3"):
        here.write(name, name)
    first, began = commit(here), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    here.go("--set", "scale=3")
    made = read(here)
    assert (made["format"], made["experiment"], made["step"], made["tasks"]) == (1, "exp.toml", "a", 2)
    assert made["definition"]["run"] == "cat data/x in$i | wc -c" and made["definition"]["sweep"] == {"i": [1, 2]}
    assert (made["defaults"], made["vars"]) == ({"retries": 1}, {"scale": 3})
    assert made["inputs"] == [{"path": n, "size": len(n), "sha256": sha256(n)} for n in ("data/x", "in1", "in2")]
    [batch] = made["made_by"]
    assert batch["git"] == {"commit": first, "dirty": False} and batch["tasks"] == 2
    assert batch["roost"] == VERSION and began <= batch["started"] <= batch["finished"] <= made["written"]
    published = here.folder / "out/a/provenance.json"
    assert json.loads(published.read_text()) == made

    here.edit("[vars]", "# A remark\n[vars]")
    second, before = commit(here), (here.results / "a/provenance.json").stat()
    here.go("--set", "scale=3")
    assert (here.results / "a/provenance.json").stat().st_mtime_ns == before.st_mtime_ns

    here.edit("[1, 2]", "[1, 2, 3]")
    here.go("--set", "scale=3")
    assert [(batch["tasks"], batch["git"]) for batch in json.loads(published.read_text())["made_by"]] == [
        (2, {"commit": first, "dirty": False}),
        (1, {"commit": second, "dirty": True}),
    ]
    here.roost("report", "exp.toml")
    page = (here.results / "report.html").read_text()
    assert all(text in page for text in (first, f"{second}</code>, with uncommitted", sha256("in3"), "| wc -c"))

    here.go("--limit", "1")
    assert not (here.results / "a/provenance.json").exists()
    here.go()
    here.roost("clean", "exp.toml", "--results", "--yes")
    assert not here.results.exists()


def test_it_is_an_input_only_by_name_and_a_users_own_wins(here):
    here.experiment("""
        [steps.a]
        run = "touch x.json"
        outputs = ["x.json"]

        [steps.own]
        run = "echo mine > provenance.json"
        outputs = ["provenance.json"]

        [steps.merged]
        sweep.i = [1, 2]
        run = 'echo "$i" > provenance.json'
        merge = { file = "provenance.json", shell = 'cat "$@" > "$out"' }

        [steps.unnamed]
        sweep.file = { glob = "@a/*.json" }
        inputs = ["@a", "@a/*", "@own"]
        run = "test ! -e a/provenance.json && test -e own/provenance.json"

        [steps.named]
        inputs = ["@a/provenance.json", "@unnamed/**/provenance.json"]
        run = "grep -q touch a/provenance.json && test -e unnamed/provenance.json"
    """)
    for _ in range(2):
        here.go()
        assert here.column("unnamed", "file") == ["a/x.json"]
        assert (here.results / "own/provenance.json").read_text() == "mine\n"
        assert (here.results / "merged/provenance.json").read_text() == "1\n2\n"
    assert here.status("named")["reused"] == 1
    here.edit('outputs = ["provenance.json"]', "")
    here.go("--only", "own")
    assert read(here, "own")["step"] == "own"


SECRETS = {"TOKEN": "correct-horse", "PIN": "90817263"}
GUARDED = """
    [vars]
    copy = ""
    pin = 0
    source = ""

    [steps.a]
    secrets = ["TOKEN"]
    inputs = ["token"]
    env.API_KEY = "battery-staple"
    run = 'echo "$TOKEN" >&2; : "https://ann:tr0ub4dor@example.org/x?sig=opensesame"; echo 5'
    columns = ["n"]

    [steps.b]
    pass_env = ["PIN"]
    allow_failures = 1
    run = 'echo "$PIN" >&2; exit 1'
"""
HIDDEN = [*SECRETS.values(), "battery-staple", "tr0ub4dor", "opensesame", "swordfish", sha256("correct-horse\n")]


def run_with_secrets(lab):
    lab.experiment(GUARDED)
    lab.write("token", "correct-horse\n")
    settings = ["copy=correct-horse", "pin=90817263", "source=s3://ann:swordfish@bucket/x"]
    lab.go(*(f"--set={setting}" for setting in settings), env=SECRETS)
    lab.roost("report", "exp.toml")


def test_no_secret_is_in_what_is_shown(here):
    run_with_secrets(here)
    assert read(here)["vars"] == {"copy": "[pass_env]", "pin": "[pass_env]", "source": "s3://bucket/x"}
    assert ': "https://example.org/x"; echo 5' in read(here)["definition"]["run"]
    for name in ("a/provenance.json", "b/provenance.json", "b/missing.csv", "report.html"):
        assert [secret for secret in HIDDEN if secret in (here.results / name).read_text()] == [], name


def test_a_colleague_can_read_the_results_of_a_pool_run_and_no_secret(there):
    there.experiment(GUARDED)
    head = commit(there)
    run_with_secrets(there)
    assert read(there)["made_by"][0]["git"] == {"commit": head, "dirty": False}
    folder = os.open(there.results, os.O_RDONLY)  # as if it were handed over, whatever the folders above allow
    try:
        words = ["find", ".", "-type", "f", "-readable", "-print", "-exec", "cat", "{}", ";"]
        colleague = {"user": "nobody", "group": "nogroup", "extra_groups": [], "preexec_fn": lambda: os.fchdir(folder)}
        seen = subprocess.run(words, capture_output=True, text=True, **colleague).stdout
    finally:
        os.close(folder)
    assert all(f"./{name}\n" in seen for name in ("a/results.csv", "a/provenance.json", "report.html"))
    assert [secret for secret in HIDDEN if secret in seen] == [] and "./.roost" not in seen


@pytest.mark.parametrize("table", [[{"x": 1}, {"x": 2}], {"file": [{"x": 1}, {"x": 2}]}])
def test_a_dict_with_rows_and_numbers_that_json_lacks(tmp_path, table):
    experiment = {"vars": {"limit": float("inf")}, "steps": {"a": {"table": table, "run": "true"}}}
    assert roost.Experiment(experiment, folder=tmp_path).run().ok
    made = json.loads((tmp_path / "experiment.results/a/provenance.json").read_text(), parse_constant=pytest.fail)
    assert "2 rows from Python" in str(made["definition"]["table"]) and made["vars"] == {"limit": "inf"}


def test_large_inputs_can_be_checked_as_the_manual_says(here):
    here.experiment('[steps.a]\ninputs = ["middling", "FILE"]\nrun = "true"')
    here.write("middling", os.urandom(2 << 20))
    here.write("FILE", os.urandom(5 << 20))
    here.go()
    [recipe] = blocks("provenance")
    inputs = {each["path"]: each for each in read(here)["inputs"]}
    assert inputs["middling"]["sha256"] == here.command("sha256sum", "middling").stdout[:64]
    assert inputs["FILE"]["sha256_of_pieces"] == here.command("sh", "-c", recipe.text).stdout[:64]
