"""The runner as it ships, under the oldest Python that hosts may have."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import roost
from roost.backends.condor.bundle import write_bundle

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def python39():
    python = os.environ.get("ROOST_PYTHON39") or shutil.which("python3.9")
    assert python, "set ROOST_PYTHON39 to a Python 3.9"
    assert subprocess.check_output([python, "-V"], text=True).startswith("Python 3.9.")
    return python


def test_every_module_imports_with_only_the_standard_library(python39, tmp_path):
    write_bundle(tmp_path / "runner.pyz")
    shipped = [name for name in zipfile.ZipFile(tmp_path / "runner.pyz").namelist() if name.endswith(".py")]
    modules = ", ".join(name.removesuffix(".py").replace("/", ".") for name in shipped if "__" not in name)
    code = f"import sys; sys.path.insert(0, 'runner.pyz'); import {modules}; print(roost.runner.main.__file__)"
    assert "runner.pyz" in subprocess.check_output([python39, "-I", "-S", "-c", code], cwd=tmp_path, text=True)


def test_a_run_with_every_kind_of_stage(python39, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", python39)
    (tmp_path / "model.py").write_text("import sys\ndef f(i): return {'minor': sys.version_info[1], 'score': 1 / i}\n")
    stages = [
        {"shell": 'echo "$i" | cat > a; roost-cp a out', "turnstile": "t"},
        {"call": "model.py:f", "on_error": "true"},
        "/bin/true",
    ]
    step = {"sweep": {"i": list(range(9))}, "run": stages, "outputs": ["out"], "best": {"max": "score"}}
    step |= {"setup": "export A=1", "cache_dir": str(tmp_path / "cache"), "timeout": "1m", "memory": "200MB"}
    experiment = roost.Experiment({"turnstiles": {"t": 2}, "steps": {"a": step}}, folder=tmp_path)
    assert experiment.run(jobs=2).step("a").failed == 1
    assert experiment.results("a") == [{"i": i, "minor": 9, "score": 1 / i} for i in range(1, 9)]
    assert [path.read_text() for path in Path(experiment.folder).glob("a/*/out")] == ["1\n"]
