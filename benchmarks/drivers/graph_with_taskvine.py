"""TaskVine, running a graph of shell commands on workers that are HTCondor jobs. Files stay on them, as temporaries."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import ndcctools.taskvine as vine

JOBS = """
executable = {worker}
transfer_executable = false
should_transfer_files = yes
transfer_output_files = ""
environment = CATALOG_HOST=127.0.0.1
arguments = --single-shot --cores {cores} --memory 3000 --disk 8000 ap {port}
request_cpus = {cores}
queue {hosts}
"""


def main(work: dict[str, Any]) -> None:
    manager = vine.Manager(port=0, run_info_path="vine-logs")
    manager.tune("transient-error-interval", 1)
    manager.set_scheduler("files")
    jobs = JOBS.format(worker=Path(sys.executable).with_name("vine_worker"), port=manager.port, **work)
    subprocess.run(["condor_submit"], input=jobs, text=True, check=True)
    files: dict[tuple[str, str], Any] = {}
    answers: dict[int, int | None] = {}
    for name, command, reads, makes in work["tasks"]:
        task = vine.Task(command, cores=1)
        for here, (maker, there) in reads.items():
            task.add_input(files[maker, there], here)
        for file in makes:
            files[name, file] = manager.declare_temp()
            task.add_output(files[name, file], file)
        number = manager.submit(task)
        if not makes:
            answers[number] = None
    while not manager.empty():
        if (done := manager.wait(1)) and done.id in answers:
            answers[done.id] = int(done.std_output)
    Path("answers.json").write_text(json.dumps({"finished": time.monotonic(), "answers": list(answers.values())}))


if __name__ == "__main__":
    main(json.loads(Path("task.json").read_text()))
