"""Where a contender runs and is timed: a new folder on this machine, or on the pool's access point."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import install
from testpool import Pool, Process
from testpool.host import describe
from testpool.system import Word, write_public
from testpool.venv import SYSTEM_PYTHON

CORES = 2  # that every local contender gets
MIB = 2**20
PEAK = "peak MiB"  # of the largest single process
THROUGH_AP = "MiB through the access point"
FROM_AP = "MiB from it"
ON_NETWORK = "MiB on the network"
CYCLE_DELAY = 20  # the least seconds between two negotiations, with HTCondor's own timers
DRIVERS = Path(__file__).parent / "drivers"


class Failure(Exception):
    """A contender broke, or gave a wrong answer."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


@dataclass
class Sample:
    started: float  # on the monotonic clock, which every namespace shares
    finished: float
    figures: dict[str, float] = field(default_factory=dict)
    stdout: str = ""
    cpu_seconds: float = 0  # of the command, and every process that it waited for

    @property
    def seconds(self) -> float:
        return self.finished - self.started


class Place(ABC):
    python: Word  # one that has roost
    roost_verb: Sequence[str]  # runs an experiment here, to its end
    roost_method: str  # and so does this
    uses_api = False  # whether roost is driven from Python, not its command line

    def __init__(self, folder: Path, timeout: float) -> None:
        self.folder = folder
        self.timeout = timeout
        self.env = {"ROOST_CATALOG": str(folder / "catalog")}

    def write(self, name: str, text: str, executable: bool = False) -> None:
        write_public(self.folder / name, text)
        if executable:
            (self.folder / name).chmod(0o755)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def time(self, *argv: Word) -> Sample:
        """Run a command that must succeed."""
        return self.finish(self.start(*argv))

    def start(self, *argv: Word) -> "subprocess.Popen[str]":
        # The clock runs inside, so entering the namespaces is charged to nobody.
        meter = (DRIVERS / "meter.py").read_text()
        return self._popen([SYSTEM_PYTHON, "-ISc", meter, str(self.timeout), *argv])

    def finish(self, process: "subprocess.Popen[str]") -> Sample:
        try:
            reading, complaint = process.communicate()
        finally:
            process.kill()
        expect(process.returncode == 0, complaint.strip())
        usage = json.loads(reading)
        figures = {PEAK: usage["peak"] / MIB}
        return Sample(usage["started"], usage["finished"], figures, self.read(".stdout"), usage["cpu"])

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @abstractmethod
    def processes(self, started: "subprocess.Popen[str]") -> dict[str, list[Process]]:
        """What is running on behalf of a started command, by host."""

    @abstractmethod
    def _popen(self, argv: Sequence[Word]) -> "subprocess.Popen[str]": ...


class Here(Place):
    """Only loopback is reachable, since some peers listen on every interface, and no process outlives its command."""

    roost_verb, roost_method = ("run", "-j", str(CORES)), f"run(jobs={CORES})"

    def __init__(self, timeout: float) -> None:
        super().__init__(Path(tempfile.mkdtemp(prefix="roost-benchmark-", dir="/var/tmp")), timeout)
        venv = install.roost()
        self.python = venv.python
        self.env |= {"PATH": f"{venv.bin}:/usr/bin:/bin:/usr/sbin", "HOME": str(Path.home()), "LANG": "C.UTF-8"}

    def processes(self, started: "subprocess.Popen[str]") -> dict[str, list[Process]]:
        namespace = os.readlink(f"/proc/{started.pid}/ns/net")
        links = [link for link in Path("/proc").glob("[0-9]*/ns/net") if os.path.realpath(link).endswith(namespace)]
        return {"here": [process for link in links if (process := describe(int(link.parts[2])))]}

    def _popen(self, argv: Sequence[Word]) -> "subprocess.Popen[str]":
        isolate = ["unshare", "--net", "--uts", "--pid", "--kill-child", "--mount-proc"]
        enter = ["sh", "-c", 'ip link set lo up && hostname localhost && exec "$@"', "sh"]
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        command = [*isolate, *enter, *argv]
        return subprocess.Popen(command, cwd=self.folder, env=self.env, stdin=null, stdout=pipe, stderr=pipe, text=True)


class OnPool(Place):
    roost_verb, roost_method = ("submit", "--wait"), "submit(wait=True)"

    def __init__(self, pool: Pool, timeout: float) -> None:
        super().__init__(pool.workdir(), timeout)
        self.pool = pool
        self.python = pool.python

    def time(self, *argv: Word) -> Sample:
        before = self.pool.traffic()
        sample = super().time(*argv)
        after = self.pool.traffic()
        sent = {host: after[host]["sent"] - before[host]["sent"] for host in after}
        through = sent["ap"] + after["ap"]["received"] - before["ap"]["received"]
        sample.figures = {THROUGH_AP: through / MIB, FROM_AP: sent["ap"] / MIB, ON_NETWORK: sum(sent.values()) / MIB}
        return sample

    def processes(self, started: "subprocess.Popen[str]") -> dict[str, list[Process]]:
        return {host: self.pool.processes(host) for host in ["ap", *self.pool.hosts]}

    def _popen(self, argv: Sequence[Word]) -> "subprocess.Popen[str]":
        return self.pool.popen(argv, cwd=self.folder, env=self.env)


def let_negotiator_rest(place: Place) -> None:
    """A pool negotiates as it starts, and won't again so soon. A contender would pay for whatever is left of that."""
    if pool_of(place).site.stock:
        time.sleep(CYCLE_DELAY)


def pool_of(place: Place) -> Pool:
    assert isinstance(place, OnPool)
    return place.pool
