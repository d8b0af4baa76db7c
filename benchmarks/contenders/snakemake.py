"""Snakemake, with the options that its manual gives for workflows of many short jobs."""

import math
import re

from benchmarks import install
from benchmarks.places import CORES, Place, Sample, expect
from benchmarks.sweep import Sweep

_FAST = ["--scheduler=greedy", "--drop-metadata", "--nolock", "--max-jobs-per-timespan=100000/1s"]
_ALL = 'rule all:\n    input: expand("out/{{i}}", i=range(1, {count} + 1))\n    localrule: True\n'


def local(sweep: Sweep, place: Place) -> Sample:
    return _run(sweep, place, f"--cores={CORES}")


def on_htcondor(sweep: Sweep, place: Place, groups: int) -> Sample:
    """Its HTCondor plugin, with stages fused and the tasks shared between group jobs of one core each."""
    wrapper = f'#!/bin/sh\nHOME=$PWD exec {install.peer("snakemake")}/snakemake "$@"\n'
    place.write("wrapper.sh", wrapper, executable=True)
    executor = ["--executor=htcondor", "--shared-fs-usage=none", f"--jobs={groups}", "--cores=1"]
    grouping = ["--groups", "task=bunch", "--group-components", f"bunch={math.ceil(sweep.count / groups)}"]
    resources = ["--default-resources", "job_wrapper='wrapper.sh'", "request_memory='500MB'", "request_disk='500MB'"]
    return _run(sweep, place, *executor, *grouping, *resources, "--seconds-between-status-checks=1")


def plan(sweep: Sweep, place: Place) -> Sample:
    """A dry run, with a rule for each stage."""
    files = [*(f"{{i}}.{name}" for name in sweep.handed_on), "out/{i}"]
    rules = [_ALL.format(count=sweep.count)]
    for number, stage in enumerate(sweep.stages):
        rules.append(_rule(f"stage{number}", stage, files[number], needs=files[number - 1] if number else ""))
    place.write("Snakefile", "\n".join(rules))
    sample = place.time(install.peer("snakemake") / "snakemake", "--dry-run", "--quiet=rules", "--cores=1", *_FAST)
    jobs = sweep.count * len(sweep.stages) + 1
    expect(re.search(rf"total +{jobs}\b", sample.stdout + place.read(".stderr")), f"it did not plan {jobs} jobs")
    return sample


def _run(sweep: Sweep, place: Place, *options: str) -> Sample:
    place.write("Snakefile", _ALL.format(count=sweep.count) + _rule("task", sweep.script, "out/{i}"))
    sample = place.time(install.peer("snakemake") / "snakemake", "--quiet=all", *_FAST, *options)
    sweep.check(place.read(f"out/{i}") for i in sweep.points)
    return sample


def _rule(name: str, script: str, output: str, needs: str = "") -> str:
    literal = script.replace("{", "{{").replace("}", "}}")
    shell = f"i={{wildcards.i}}; exec >{{output}}; {literal}"
    return f"rule {name}:\n    input: {[needs] if needs else []}\n    output: {output!r}\n    shell: {shell!r}\n"
