"""HyperQueue through its Python API: one job, with each task's output in a file."""

import json
import time
from pathlib import Path
from typing import Any

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


def main(task: dict[str, Any]) -> None:
    outputs = [Path(f"{i}.out").absolute() for i in range(1, task["count"] + 1)]
    with LocalCluster(worker_config=WorkerConfig(cores=task["cores"])) as cluster:
        job = Job()
        for output in outputs:
            job.program([*task["argv"], output.stem], stdout=str(output), stderr=None)
        client = cluster.client()
        client.wait_for_jobs([client.submit(job)])
    # Its client polls only once a second, so the clock stops when the last output was written.
    finished = max(output.stat().st_mtime for output in outputs) - time.time() + time.monotonic()
    answers = [output.read_text() for output in outputs]
    Path("answers.json").write_text(json.dumps({"finished": finished, "answers": answers}))


if __name__ == "__main__":
    main(json.loads(Path("task.json").read_text()))
