"""Dask, running a graph of shell commands on workers that are HTCondor jobs. Files pass between them as bytes."""

import json
import operator
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from dask_jobqueue import HTCondorCluster
from distributed import Client

_LARGE_GRAPH = 20_000  # Dask takes a minute to order one, so it gets a map for each step


def execute(command: str, names: list[str], makes: list[str], *contents: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in zip(names, contents, strict=True):
            Path(folder, name).write_bytes(content)
        printed = subprocess.check_output(command, shell=True, cwd=folder)
        return {name: Path(folder, name).read_bytes() for name in makes} if makes else int(printed)


def as_one_graph(client: Any, tasks: list[Any]) -> Any:
    graph: dict[str, Any] = {}
    for name, command, reads, makes in tasks:
        graph[name] = (execute, command, list(reads), makes, *(f"{task}.{file}" for task, file in reads.values()))
        graph |= {f"{name}.{file}": (operator.getitem, name, file) for file in makes}
    return client.get(graph, [name for name, _, _, makes in tasks if not makes])


def as_maps(client: Any, tasks: list[Any]) -> Any:
    """For chains that are all alike."""
    depth = next(number for number, (*_, makes) in enumerate(tasks, 1) if not makes)
    made = list(range(len(tasks) // depth))
    for _, command, reads, makes in tasks[:depth]:

        def link(files: Any, command: str = command, reads: Any = reads, makes: Any = makes) -> Any:
            return execute(command, list(reads), makes, *(files[file] for _, file in reads.values()))

        made = client.map(link, made)
    return client.gather(made)


def main(work: dict[str, Any]) -> None:
    cluster = HTCondorCluster(
        n_workers=work["hosts"],
        cores=work["cores"],
        processes=1,
        nanny=False,
        memory="4GB",
        disk="1GB",
        interface="eth0",
        scheduler_options={"dashboard_address": None},
        worker_extra_args=["--no-dashboard"],
        job_extra_directives={
            "should_transfer_files": "yes",
            "transfer_executable": "false",
            "transfer_output_files": '""',
        },
    )
    with cluster, Client(cluster) as client:
        answers = (as_maps if len(work["tasks"]) > _LARGE_GRAPH else as_one_graph)(client, work["tasks"])
        Path("answers.json").write_text(json.dumps({"finished": time.monotonic(), "answers": list(answers)}))


if __name__ == "__main__":
    main(json.loads(Path("task.json").read_text()))
