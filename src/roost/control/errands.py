"""Small jobs on every host of the pool, each run as an experiment of its own."""

from __future__ import annotations

import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from roost.api import Experiment
from roost.backends.condor.paths import own_folder
from roost.errors import StepFailed


@contextmanager
def errand(steps: Mapping[str, Any], files: Sequence[Path]) -> Iterator[Experiment]:
    """An experiment in a folder of its own, which is stopped and deleted afterwards."""
    own_folder().mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="errand-", dir=own_folder()) as folder:
        for file in files:
            shutil.copy(file, folder)
        experiment = Experiment({"steps": steps}, folder=folder)
        try:
            yield experiment
        finally:
            experiment.cancel()


def on_every_host(script: Path, arguments: Sequence[str]) -> dict[str, str]:
    """What a Python script prints on each host."""
    command = shlex.join(["python3", script.name, *arguments]) + " > printed"
    step = {"each_host": True, "inputs": [script.name], "run": command, "outputs": ["printed"], "host_wait": "1m"}
    with errand({"errand": step}, [script]) as experiment:
        status = experiment.submit(wait=True)
        if not status.ok:
            raise StepFailed(f"Not every host could be reached, so nothing was recorded.\n{status!r}")
        hosts = [row["host"] for row in experiment.results("errand")]
        return {host: (experiment.folder / f"errand/host={host}/printed").read_text() for host in hosts}
