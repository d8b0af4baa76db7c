import os
import shutil
import sys
from contextlib import ExitStack, closing
from itertools import accumulate

import pytest

from tests.runner.scripted_steward import ScriptedSteward, until


@pytest.fixture(params=["ours", pytest.param("3.9", marks=pytest.mark.system)])
def start(request, tmp_path):
    python = sys.executable
    if request.param == "3.9":
        python = os.environ.get("ROOST_PYTHON39") or shutil.which("python3.9")
        assert python, "set ROOST_PYTHON39 to a Python 3.9"
    with ExitStack() as stack:
        yield lambda **keys: stack.enter_context(
            closing(ScriptedSteward(tmp_path / os.urandom(4).hex(), python, **keys))
        )


class Gates:
    """Tasks that note their starts and ends in one file, and wait to be let through."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "trace").touch()

    def command(self, step):
        note = f'{step}$i $CUDA_VISIBLE_DEVICES" >> {self.folder}/trace'
        wait = f"until [ -e {self.folder}/{step}$i -o -e {self.folder}/all ]; do sleep 0.01; done"
        return f'echo "start {note}; sleep 0.02; {wait}; echo "end {note}'

    def open(self, *tasks):
        for task in tasks:
            (self.folder / task).touch()

    def trace(self):
        return [line.split() for line in (self.folder / "trace").read_text().splitlines()]

    def started(self, count):
        """The tasks that have started, once there are so many."""
        until(lambda: sum(line[0] == "start" for line in self.trace()) >= count)
        return [line[1] for line in self.trace() if line[0] == "start"]

    def peak(self, **weights):
        signs = {"start": 1, "end": -1}
        return max(accumulate(signs[line[0]] * weights.get(line[1][0], 0) for line in self.trace()))


@pytest.fixture
def gates(tmp_path):
    return Gates(tmp_path)
