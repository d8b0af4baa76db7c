import textwrap
from pathlib import Path

import pytest

from roost.common.values import texts_in
from roost.errors import RoostError
from roost.spec.load import load_file
from roost.spec.points.sweep import sweep_points
from roost.spec.snapshot import Snapshot


class Folder:
    """An experiment's folder, which is also the working folder so that messages say exp.toml."""

    def __init__(self, path):
        self.path = path
        self.results = path / "exp.results"

    def write(self, name, content=""):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())

    def load(self, text, snapshot=None, **overrides):
        self.write("exp.toml", textwrap.dedent(text).lstrip("\n"))
        return load_file(Path("exp.toml"), overrides, snapshot or Snapshot())

    def step(self, keys, top=""):
        """Load a file with the one step `a`, whose keys start on line 2 if there is no `top`."""
        text = textwrap.dedent(keys).strip("\n")
        run = "" if "run =" in text else "run = 'true'"
        spec = self.load(f"{top}\n[steps.a]\n{text}\n{run}\n")
        return spec, spec.steps["a"]

    def points(self, keys, top="", seeds=None):
        return sweep_points(*self.step(keys, top), self.results, seeds)

    def texts(self, keys, name="x", top=""):
        return [texts_in(point)[name] for point in self.points(keys, top).points]

    def refusal(self, action, *arguments, **options):
        with pytest.raises(RoostError) as caught:
            action(*arguments, **options)
        return str(caught.value)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)
