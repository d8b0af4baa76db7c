"""TaskVine: on one local worker, or spreading an input between workers that are HTCondor jobs."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import ndcctools.taskvine as vine

WORKER = str(Path(sys.executable).with_name("vine_worker"))
JOBS = """
executable = {worker}
transfer_executable = false
should_transfer_files = yes
arguments = --single-shot --cores {cores} --memory 2000 --disk 2000 --feature host$(Process) ap {port}
request_cpus = {cores}
queue {hosts}
"""


def main(task: dict[str, Any]) -> None:
    manager = vine.Manager(port=0, run_info_path="vine-logs")
    manager.tune("worker-source-max-transfers", 1)  # a doubling tree: the fastest when links are the limit
    manager.tune("transient-error-interval", 1)
    report = {}
    if task["hosts"]:
        jobs = JOBS.format(worker=WORKER, port=manager.port, **task)
        subprocess.run(["condor_submit"], input=jobs, text=True, check=True)
        while manager.stats.workers_connected < task["hosts"]:
            manager.wait(1)
        report["started"] = time.monotonic()
    else:
        subprocess.Popen([WORKER, "--single-shot", "--cores", str(task["cores"]), "localhost", str(manager.port)])

    inputs = {name: manager.declare_file(name, cache="workflow", peer_transfer=True) for name in task["inputs"]}
    outputs = {}

    def gather() -> None:
        while not manager.empty():
            if done := manager.wait(5):
                outputs[done.id] = done.std_output

    for i in range(1, task["count"] + 1):
        job = vine.Task(shlex.join([*task["argv"], str(i)]), cores=1)
        for name, file in inputs.items():
            job.add_input(file, name)
            job.add_feature(f"host{i - 1}")
        manager.submit(job)
        if inputs and i == 1:
            gather()  # else the others ask the first worker before it has the file, and it is dismissed for failing
    gather()
    answers = [outputs[number] for number in sorted(outputs)]
    Path("answers.json").write_text(json.dumps({**report, "finished": time.monotonic(), "answers": answers}))


if __name__ == "__main__":
    main(json.loads(Path("task.json").read_text()))
