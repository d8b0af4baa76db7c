"""DAGs as an experienced user writes them by hand."""

import math

from benchmarks.places import Place, Sample, expect
from benchmarks.sweep import Sweep

_JOB = """
should_transfer_files = yes
request_cpus = 1
request_memory = 100MB
request_disk = 300MB
"""
_UNTHROTTLED = "DAGMAN_MAX_SUBMITS_PER_INTERVAL = 1000\nDAGMAN_MAX_JOBS_IDLE = 0\n"


def bunches(sweep: Sweep, place: Place, jobs: int | None = None, common_files: bool = False) -> Sample:
    """One node that splits the tasks, stages fused, between a fixed number of jobs: by default a job each."""
    size = math.ceil(sweep.count / (jobs or sweep.count))
    jobs = math.ceil(sweep.count / size)
    last = f"$((($1 + 1) * {size}))"
    loop = f"i=$(($1 * {size}))\nwhile [ $((i += 1)) -le {last} ] && [ $i -le {sweep.count} ]; do\n"
    place.write("bunch.sh", f"#!/bin/sh\n{loop}  {sweep.script} || exit\ndone\n", executable=True)
    inputs = f"{'transfer_common_input' if common_files else 'transfer_input_files'} = {','.join(sweep.inputs)}"
    job = f"executable = bunch.sh\narguments = $(Process)\noutput = $(Process).out\n{inputs}{_JOB}queue {jobs}\n"
    place.write("bunch.sub", job)
    sample = _run(place, ["JOB all bunch.sub"])
    sweep.check(answer for number in range(jobs) for answer in place.read(f"{number}.out").split())
    return sample


def node_per_stage(sweep: Sweep, place: Place) -> Sample:
    """Each stage of each task is a job, so the files between them pass through the access point."""
    dag = []
    for number, stage in enumerate(sweep.stages):
        place.write(f"stage{number}.sh", f"#!/bin/sh\ni=$1\n{stage}\n", executable=True)
        job = [f"executable = stage{number}.sh", "arguments = $(i)", "initialdir = task$(i)", "output = out"]
        job += [f"transfer_input_files = {sweep.handed_on[number - 1]}"] if number else []
        place.write(f"stage{number}.sub", "\n".join(job) + f"{_JOB}queue\n")
        for i in sweep.points:
            dag += [f"JOB s{number}_{i} stage{number}.sub", f'VARS s{number}_{i} i="{i}"']
            dag += [f"PARENT s{number - 1}_{i} CHILD s{number}_{i}"] if number else []
    place.time("mkdir", *(f"task{i}" for i in sweep.points))
    sample = _run(place, dag)
    sweep.check(place.read(f"task{i}/out") for i in sweep.points)
    return sample


def _run(place: Place, dag: list[str]) -> Sample:
    place.write("dagman.config", _UNTHROTTLED)
    place.write("hand.dag", "\n".join(["CONFIG dagman.config", *dag, ""]))
    sample = place.time("sh", "-c", "condor_submit_dag hand.dag && condor_wait hand.dag.dagman.log")
    expect("EXITING WITH STATUS 0" in place.read("hand.dag.dagman.out"), "the DAG failed: see hand.dag.dagman.out")
    return sample
