"""roost installed from a git URL, away from the checkout. The pool's users have it from a wheel."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.system
def test_it_runs_the_first_example(here, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", f"git+{CHECKOUT.as_uri()}"], check=True)
    here.copy_in(CHECKOUT / "examples/simulation")
    for verb in ("run", "report", "compile"):
        here.command(tmp_path / "venv/bin/roost", verb, "exp.toml")
    assert "<svg" in (here.results / "plot/waits.svg").read_text()
