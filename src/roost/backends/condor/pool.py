"""An HTCondor pool, as one step's steward uses it."""

from __future__ import annotations

import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from roost.backends.condor import tools
from roost.backends.condor.bundle import SOURCES, write_bundle
from roost.backends.condor.machines import take_census
from roost.backends.condor.paths import plain
from roost.backends.condor.runners import appetite_of, describe
from roost.backends.condor.tools import CondorError, literal
from roost.common.folders import remove
from roost.plan.inputs import digest_of
from roost.plan.run import Run
from roost.protocol.messages import CHIRP, WAVE, Message
from roost.spec.model import Step
from roost.steward.core.model import HELD, IDLE, RUNNING, Ask, Census, Job, Submit
from roost.steward.pools import Refused, last_words

_ROUTINE_EVENTS = {b"000", b"006", b"040"}  # submitted, size updated, files transferred
_OUT_OF_RESOURCES, _OUT_OF_DISK, _HELD_BY_USER = 34, 104, 1
_ATTRIBUTES = (
    "HoldReason",
    "HoldReasonCode",
    "HoldReasonSubCode",
    "RemoteHost",
    "LastRemoteHost",
    "RoostWave",
    "RoostAsk",
)


class CondorPool:
    is_local = False

    def __init__(self, run: Run, step: Step, dag: str, prompts: bool = True) -> None:
        self._prompts = prompts
        self.step = step
        self.layout = run.layout.step(step.name)
        tag = literal(digest_of(run.id, str(self.layout.state)))
        self._mine = f"RoostStep == {tag}"
        self._commands = {"+RoostRun": literal(run.id), "+RoostStep": tag, "+DAGManJobId": dag}
        image = run.spec.folder / step.condor.get("container_image", "")
        if os.path.isfile(image):  # HTCondor would look for a relative path in the job's own folder
            self._commands["container_image"] = f"{plain(image.parent)}/{image.name}"
        self._config: Message | None = None
        self._tracked: dict[str, str] = {}  # each job's wave, if it carries one
        self._removed: set[str] = set()
        self._events_read = 0
        self._asked_at = self._ask_at = self._event_at = 0.0
        self._adopted = False

    def census(self) -> Census:
        try:
            return take_census(self.step, appetite_of(self.step, self._config))
        except CondorError as error:
            raise Refused(str(error)) from None

    def open(self, config: Message, lock: int) -> None:
        self._config = config
        self._adopted = not (self.layout.jobs / "runner.pyz").exists()  # else an earlier steward may have left jobs
        write_bundle(self.layout.jobs / "runner.pyz")
        shutil.copyfile(SOURCES / "launch.sh", self.layout.jobs / "launch.sh")
        os.chmod(self.layout.jobs / "launch.sh", 0o755)
        self._ask_at = time.monotonic() + 30 * self._adopted

    def submit(self, submit: Submit) -> list[str]:
        assert self._config
        folder, wave = plain(self.layout.jobs), submit.wave and submit.wave.runner
        commands = {
            **self._commands,
            "executable": f"{folder}/launch.sh",
            "arguments": f"{WAVE} mail $(Cluster).$(Process) {wave}" if wave else f"{CHIRP} .. $(Cluster).$(Process) -",
            "initialdir": f"{folder}/{wave or ''}",
            "transfer_input_files": f"{folder}/runner.pyz" + ", mail" * bool(wave),
            "error": f"{folder}/$(Cluster).$(Process).err",
            "log": f"{folder}/events",
            "+RoostAsk": literal(json.dumps(submit.ask, default=sorted)),
            "+RoostWave": literal(wave or ""),
        }
        if wave or not (submit.ask.host and _may_stall_at_start()):
            commands["transfer_output_files"] = "mail/up" if wave else '""'
        description = describe(self.step, self._config, submit, commands)
        try:
            answer = tools.call("condor_submit", "-terse", "-", text=description, cwd=folder, prompts=self._prompts)
        except CondorError as error:
            self._ask_at = 0  # it may have gone through all the same
            raise Refused(str(error)) from None
        ranges = re.findall(r"^(\d+)\.(\d+) - \d+\.(\d+)", answer, re.MULTILINE)
        jobs = [f"{cluster}.{proc}" for cluster, first, last in ranges for proc in range(int(first), int(last) + 1)]
        self._tracked.update(dict.fromkeys(jobs, wave or ""))
        return jobs

    def jobs(self) -> Sequence[Job]:
        """The event log only says when to ask the queue, so its format doesn't matter."""
        now = time.monotonic()
        self._read_events()
        if now < self._ask_at:
            return []
        self._asked_at, self._ask_at = now, now + (1 if now < self._event_at + 1 else 30)  # the queue can lag the log
        try:
            ads = {tools.job_id(ad): ad for ad in tools.queued(self._mine, *_ATTRIBUTES)}
        except CondorError:
            self._ask_at = now + 5
            return []
        ads = {
            job: ad
            for job, ad in ads.items()
            if job not in self._removed and ad["JobStatus"] not in (tools.REMOVED, tools.COMPLETED)
        }
        gone = [self._gone(job) for job in self._tracked.keys() - ads.keys()]
        self._tracked = {job: ad.get("RoostWave", "") for job, ad in ads.items()}
        if not self._adopted:
            self._adopted = True
            for wave in {path.name for path in self.layout.jobs.iterdir() if path.is_dir()} - {*self._tracked.values()}:
                self._unpack(wave)
        return gone + [_job_of(job, ad) for job, ad in ads.items()]

    def remove(self, jobs: Sequence[str]) -> None:
        self._removed.update(jobs)
        for job in jobs:
            self._tracked.pop(job, None)
        with suppress(CondorError):  # `close` tries again
            tools.call("condor_rm", *jobs)

    def shrink(self, job: str, slots: int) -> None:
        """A job's share of a slot is fixed."""

    def is_contended(self) -> bool:
        return False

    def ring(self, job: str) -> None:
        """Runners poll."""

    def wait(self, quiet_for: float) -> None:
        time.sleep(min(0.1, 0.005 + quiet_for / 20))

    def close(self) -> None:
        with suppress(CondorError):  # runners leave by themselves once the beacon has stopped
            tools.clear_queue(self._mine, patience=5)

    def _read_events(self) -> None:
        path = self.layout.jobs / "events"
        with suppress(FileNotFoundError):
            if path.stat().st_size > self._events_read:
                with path.open("rb") as file:
                    file.seek(self._events_read)
                    codes = set(re.findall(rb"^(\d{3}) \(", file.read(), re.MULTILINE))
                    self._events_read = file.tell()
                if not codes or codes - _ROUTINE_EVENTS:
                    delay = 3.0 if codes - _ROUTINE_EVENTS == {b"001"} else 0.15
                    self._ask_at = min(self._ask_at, max(time.monotonic() + delay, self._asked_at + 0.5))
                    self._event_at = time.monotonic()

    def _gone(self, job: str) -> Job:
        if wave := self._tracked[job]:
            self._unpack(wave)
        return last_words(job, self.layout.jobs / f"{job}.err")

    def _unpack(self, wave: str) -> None:
        """Its messages join the others."""
        folder = self.layout.jobs / wave
        for letter in sorted((folder / "up").glob(f"{wave}.*")):
            letter.rename(self.layout.mail / "up" / letter.name)
        remove(str(folder))


@cache
def _may_stall_at_start() -> bool:
    """Whether a starter that has its inputs before the shadow knows so is told to ask again in 5 s.

    Without a list of outputs, a starter pauses for 1 s instead. That pays for a job whose host the step must wait for.
    """
    with suppress(CondorError):
        return tools.version()[0] >= 25
    return False


def _job_of(job: str, ad: tools.Ad) -> Job:
    host = str(ad.get("RemoteHost") or ad.get("LastRemoteHost") or "").rpartition("@")[2].lower()
    if ad["JobStatus"] != tools.HELD:
        state = IDLE if ad["JobStatus"] == tools.IDLE else RUNNING
        wanted, avoid, *needs = json.loads(ad["RoostAsk"])
        ask = Ask(wanted, frozenset(avoid), *needs)
        suspended, host = ad["JobStatus"] == tools.SUSPENDED, host if state == RUNNING else ""
        return Job(job, state, host, wave=ad.get("RoostWave", ""), ask=ask, suspended=suspended)
    code, reason = ad.get("HoldReasonCode"), str(ad.get("HoldReason", ""))
    out_of_memory = "memory" in reason.lower() or (
        code == _OUT_OF_RESOURCES and ad.get("HoldReasonSubCode") != _OUT_OF_DISK
    )
    host = "" if code == _HELD_BY_USER else host
    return Job(
        job, HELD, host, f"its job was held: {reason}", out_of_memory=out_of_memory, wave=ad.get("RoostWave", "")
    )
