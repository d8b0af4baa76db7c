"""Small jobs on every host of the pool, each run as an experiment of its own."""

import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from roost.backends.condor.tools import own_folder
from roost.common.values import texts_in
from roost.control.submitting import submit_attached
from roost.errors import StepFailed
from roost.plan.run import Options, Origin
from roost.store.journal import replay
from roost.store.layout import Layout


@contextmanager
def temporary_experiment(steps: Mapping[str, Any], files: Sequence[Path]) -> Iterator[tuple[Origin, Layout]]:
    """In the user's own folder, which the schedd's host must see."""
    own_folder().mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="job-", dir=own_folder().resolve(), ignore_cleanup_errors=True) as folder:
        for file in files:
            shutil.copy(file, folder)
        yield Origin(None, folder, {"steps": steps}), Layout(Path(folder, "experiment.results"))


def on_every_host(script: Path, arguments: Sequence[str]) -> dict[str, str]:
    """What a Python script prints on each host."""
    command = shlex.join(["python3", script.name, *arguments]) + " > printed"
    step = {"each_host": True, "inputs": [script.name], "run": command, "outputs": ["printed"], "host_wait": "1m"}
    with temporary_experiment({"job": step}, [script]) as (origin, layout):
        status = submit_attached(origin, layout, Options(), None, lambda warning: None)
        if not status.ok:
            raise StepFailed(f"Not every host could be reached, so nothing was recorded.\n{status!r}")
        job = layout.step("job")
        hosts = [texts_in(point)["host"] for point in replay(job.journal).points]
        return {host: (job.results / f"host={host}/printed").read_text() for host in hosts}
