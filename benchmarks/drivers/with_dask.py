"""Dask, with a future for each task: on local workers, or on workers that are HTCondor jobs."""

import json
import operator
import subprocess
import time
from pathlib import Path
from typing import Any

from distributed import Client, LocalCluster


def start_cluster(task: dict[str, Any]) -> Any:
    quiet = {"dashboard_address": None}
    if not task["hosts"]:
        return LocalCluster(n_workers=task["cores"], threads_per_worker=1, **quiet)
    from dask_jobqueue import HTCondorCluster

    return HTCondorCluster(
        n_workers=task["hosts"],
        cores=task["cores"],
        processes=1,
        nanny=False,
        memory="3GB",
        disk="1GB",
        interface="eth0",
        scheduler_options=quiet,
        worker_extra_args=["--no-dashboard"],
        job_extra_directives={"should_transfer_files": "yes", "transfer_executable": "false"},
    )


def main(task: dict[str, Any]) -> None:
    points = range(1, task["count"] + 1)
    report = {}
    with start_cluster(task) as cluster, Client(cluster) as client:
        if task["inputs"]:
            client.amm.stop()  # the memory manager would drop replicas as fast as they are made
            client.wait_for_workers(task["hosts"])
            report["started"] = time.monotonic()
            [name] = task["inputs"]
            data = client.scatter(Path(name).read_bytes(), broadcast=True, hash=False)

            def run(content: bytes) -> bytes:
                Path(name).write_bytes(content)
                return subprocess.check_output([*task["argv"], "0"])

            futures = [client.submit(run, data, workers=[worker], pure=False) for worker in client.nthreads()]
        elif task["argv"]:
            futures = client.map(subprocess.check_output, [(*task["argv"], str(i)) for i in points])
        else:
            futures = client.map(operator.neg, points)
        answers = [int(answer) for answer in client.gather(futures)]
        Path("answers.json").write_text(json.dumps({**report, "finished": time.monotonic(), "answers": answers}))


if __name__ == "__main__":
    main(json.loads(Path("task.json").read_text()))
