"""The experiments in the reference pages run, with stand-ins for the programs and data that they make up."""

import tomllib

import jsonschema
import openpyxl
import pytest

import roost
from roost.spec.keys.schema import json_schema
from tests.examples.test_manual import PAGES, ROOT, blocks

# These need a pool, a server, an image or a site's software. The recipes' page says how far each is tested.
ONLY_LOADED = ("https://", "s3://", "container", "software", "setup =", "dag =", "matlab")

PROGRAMS = {
    "ising": "echo spins",
    "calibrate": "echo 7; exit 2",
    "align": 'cat "$1" "$2"',
    "map": "true",
    "fit": "true",
    "relax": "echo 'Total energy = -1.5'; echo 'Status: converged'",
    "bin/bwa": 'echo "$3"',
    "bin/compare": 'cat "$1" "$2"',
    "bin/samtools": 'if [ "$1" = sort ]; then cat > "$3"; else cat "${@:3}" > "$2"; fi',
}
FILES = {
    "measure.py": "print(-1.5, 0.9)",
    "chart.py": "import shutil, sys; shutil.copy(sys.argv[1], 'phases.png')",
    "train.py": "",
    "solver.py": "def solve(cells, dt): return cells * dt",
    "model.py": "def train(rate): return {'loss': rate}\nfit = train\ndef predict(): return 1",
    "search.py": "def propose(rows): return [{'rate': 0.5}]",
    "analysis.toml": "[vars]\nsample = ''\nevents = 0\n[steps.count]\nrun = 'test $sample$events = signal1000'",
    "lanes.csv": "sample,lane,reads\na,1,a1.fq\na,2,a2.fq\n",
    "samples.csv": "sample,reads\na,a1.fq\n",
    **dict.fromkeys(["genome/g.fa", "genome.idx", "a1.fq", "a2.fq", "liver.fq", "lung.fq", "muons/1"], "data\n"),
    **dict.fromkeys(["archive/2024-03-01", "archive/2024-03-02", "nfs/raw/1.dat", "nfs/raw/2.dat"], "data\n"),
}
SMALLER = {"to = 1000 }": "to = 2 }"}
ABSOLUTE = ("/archive", "/nfs", "/scratch")


def parent(name, file):
    return f'[steps.{name}]\ntable = "lanes.csv"\nrun = "echo > {file}"\noutputs = ["{file}"]\n'


# What goes before a snippet that is only part of a file.
BEFORE = {
    "Joins": parent("tumour", "all.bam") + parent("normal", "all.bam"),
    "Groups": parent("map", "lane.bam"),
    "Reusing a module": "[steps.predict]\n",
}
SNIPPETS = {
    f"{page}: {block.section} {number}": BEFORE.get(block.section, "") + block.text
    for page in PAGES
    for number, block in enumerate(blocks(page))
    if block.language == "toml" and page not in ("tutorial", "sites")  # one is followed, and one has settings
}


def lay_out(here):
    for name, text in PROGRAMS.items():
        here.write(name, f"#!/bin/bash\n{text}\n", 0o755)
    for name, text in FILES.items():
        here.write(name, text)
    (here.folder / "scratch").mkdir()
    book = openpyxl.Workbook()
    book.active.title = "Run 2"
    for row in (["well", "dose"], ["", "mg"], ["1E2", 0.5]):
        book.active.append(row)
    book.save(here.folder / "plate.xlsx")


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet(here, monkeypatch, name):
    text = SNIPPETS[name]
    jsonschema.validate(tomllib.loads(text), json_schema())
    lay_out(here)
    roost.load(here.write("exp.toml", text))
    if any(word in text for word in ONLY_LOADED):
        return
    for old, new in (SMALLER | {f'"{path}': f'"{here.folder}{path}' for path in ABSOLUTE}).items():
        text = text.replace(old, new)
    here.write("exp.toml", text)
    if "dataset" in text:
        here.roost("data", "scan", "muons", "muons/*")
    monkeypatch.setenv("PATH", str(here.folder / "bin"), prepend=":")
    printed = here.go().text
    warnings = [line for line in printed.splitlines() if line.startswith("warning")]
    assert " done " in printed and all("/archive/" in line for line in warnings)  # that one is read in place on purpose


def test_the_readmes_experiment(here):
    here.write("generate", "#!/bin/sh\necho $2", 0o755)
    here.write("analyse.py", "import sys; print(open(sys.argv[1]).read())")
    here.experiment((ROOT / "README.md").read_text().partition("```toml\n")[2].partition("```")[0])
    here.go("--limit", "2")
    assert [row["score"] for row in here.csv("simulate", "results.partial.csv")] == ["1", "2"]
