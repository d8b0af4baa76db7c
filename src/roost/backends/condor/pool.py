"""An HTCondor pool, as a run's steward uses it."""

import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress

from roost.backends.condor import endings, tools
from roost.backends.condor.bundle import SOURCES, write_packed_runner
from roost.backends.condor.containers import image_commands
from roost.backends.condor.dag import owned_attributes, owned_by
from roost.backends.condor.event_log import STARTED, EventLog
from roost.backends.condor.machines import Collector
from roost.backends.condor.run_queue import RunQueue
from roost.backends.condor.runners import describe
from roost.backends.condor.tools import CondorError, literal, plain
from roost.backends.last_words import last_words
from roost.common.folders import remove
from roost.common.resources import Resources
from roost.files import replacing
from roost.plan.inputs.step_software import runner_python
from roost.plan.run import Run
from roost.protocol.config import CHIRP, WAVE
from roost.scheduler.actions import Submit
from roost.scheduler.model import InputDisk, JobNews, JobRequest, JobState, PoolSnapshot, Profile
from roost.steward.pool import JobSettings, Refused, RefusedForGood

_PYTHON = "python.tar.gz"  # which launch.sh asks for on a host that has none
_ATTRIBUTES = (
    *endings.ATTRIBUTES,
    *("LastRejMatchReason", "RemoteHost", "LastRemoteHost", "RoostWave", "RoostRunner"),
)
# A submit requirement gives its reason after a failed commit. A full queue is refused earlier, in other words.
_AGAINST_RULES = re.compile(r"Failed to commit job submission.*ERROR|Parse error")
_STATES = {tools.IDLE: JobState.IDLE, tools.SUSPENDED: JobState.SUSPENDED}


def session_of(run: Run, dag_job: str) -> str:
    return f"{run.id}.{dag_job}"


class CondorPool:
    """Without `prompts`, a submission doesn't ask the schedd to start a negotiation."""

    is_local = False

    def __init__(self, run: Run, dag_job: str | None, queue: RunQueue, prompts: bool = True) -> None:
        self._prompts = prompts
        self._run = run
        self._layout = run.layout
        self._queue = queue
        self._collector = Collector()
        self._mine = f"{owned_by(dag_job)} && RoostRunner =!= undefined"
        self._attributes = owned_attributes(run, dag_job)
        self._tracked: dict[str, str] = {}  # each job's wave, if it carries one
        self._removed: set[str] = set()
        self._log = EventLog(run.layout.jobs / "events")
        self._ages: dict[str, float] = {}  # of the jobs that are leaving, when they were stopped
        self._asked_at = self._ask_at = self._event_at = 0.0
        self._has_adopted = False

    def snapshot(self, profile: Profile, settings: JobSettings, timeout: float = 60) -> PoolSnapshot:
        try:
            return self._collector.snapshot(profile.need, settings.condor, timeout)
        except CondorError as error:
            raise Refused(str(error)) from None

    def submit(self, submit: Submit, settings: JobSettings) -> list[str]:
        self._ship_runner()
        folder, wave = plain(self._layout.jobs), submit.wave.runner if submit.wave else ""
        commands = {
            **{f"+{name}": value for name, value in self._attributes.items()},
            "executable": f"{folder}/launch.sh",
            "arguments": f"{WAVE} mail $(Cluster).$(Process) {wave}" if wave else f"{CHIRP} .. $(Cluster).$(Process) -",
            "initialdir": f"{folder}/{wave}",
            "transfer_input_files": f"{folder}/runner.packed, mail" if wave else f"{folder}/runner.packed",
            "error": f"{folder}/$(Cluster).$(Process).err",
            "log": f"{folder}/events",
            "+RoostRunner": literal(json.dumps(submit.request, default=sorted)),
            "+RoostWave": literal(wave),
        }
        if wave:  # its mail comes home if it is evicted too, and not into the spool
            commands |= {"when_to_transfer_output": "ON_EXIT_OR_EVICT", "+SpoolOnEvict": "false"}
        commands |= image_commands(settings.condor, settings.folder)
        if wave and (folder / _PYTHON).exists():  # without Chirp, a host can't ask for it
            commands["transfer_input_files"] += f", {folder}/{_PYTHON}"
        if wave or not (submit.request.host and _may_stall_at_start()):
            commands["transfer_output_files"] = "mail/up" if wave else '""'
        description = describe(submit, settings.condor, commands)
        try:
            answer = self._queue.call(
                "condor_submit", "-terse", "-", text=description, cwd=folder, prompts=self._prompts
            )
        except CondorError as error:
            self._ask_at = 0  # it may have gone through all the same
            raise (RefusedForGood if _AGAINST_RULES.search(str(error)) else Refused)(str(error)) from None
        self._queue.remember_schedd()
        ranges = re.findall(r"^(\d+)\.(\d+) - \d+\.(\d+)", answer, re.MULTILINE)
        jobs = [f"{cluster}.{proc}" for cluster, first, last in ranges for proc in range(int(first), int(last) + 1)]
        self._tracked.update(dict.fromkeys(jobs, wave))
        return jobs

    def has_news(self) -> bool:
        if codes := self._log.new_codes():
            delay = 3.0 if codes == {STARTED} else 0.15
            self._event_at = time.monotonic()
            self._ask_at = min(self._ask_at, max(self._event_at + delay, self._asked_at + 0.5))
        return time.monotonic() >= self._ask_at

    def jobs(self) -> Sequence[JobNews]:
        now = time.monotonic()
        self._asked_at, self._ask_at = now, now + (1 if now < self._event_at + 1 else 30)  # the queue can lag the log
        try:
            queued = self._queue.jobs(*_ATTRIBUTES, where=self._mine)
        except CondorError:
            self._ask_at = now + 5
            return []
        ads = {job: ad for ad in queued if (job := tools.job_id(ad)) not in self._removed}
        leaving = {job for job, ad in ads.items() if endings.is_leaving(ad)}
        ended = (tools.REMOVED, tools.COMPLETED)
        ads = {job: ad for job, ad in ads.items() if job in leaving or ad["JobStatus"] not in ended}
        for job in leaving:
            self._ages[job] = endings.age_when_stopped(ads[job])
            self._ask_at = min(self._ask_at, now + 2)
        self._log.catch_up()
        gone = [self._gone(job) for job in self._tracked.keys() - ads.keys()]
        self._tracked = {job: ad.get("RoostWave", "") for job, ad in ads.items()}
        if not self._has_adopted:
            self._has_adopted = True
            gone += self._ended_unseen()
        staying = [_news_of(job, ad) for job, ad in ads.items() if job not in leaving]
        return gone + [self._with_its_mail(self._with_failed_start(news)) for news in staying]

    def _with_its_mail(self, news: JobNews) -> JobNews:
        """A wave that has been evicted can't start again, so it is as good as held."""
        if news.wave and news.eviction:
            news = news._replace(state=JobState.HELD, cause=news.eviction)
        if news.wave and news.state is JobState.HELD:
            self._unpack(news.wave)
        return news

    def remove(self, jobs: Sequence[str]) -> None:
        self._removed.update(jobs)
        for job in jobs:
            self._tracked.pop(job, None)
        with suppress(CondorError):  # `close` tries again
            self._queue.call("condor_rm", *jobs)

    def owns(self, job: str) -> bool:
        return job[:1].isdigit()

    def notify(self, job: str) -> None:
        """Runners poll."""

    def descriptors(self) -> list[int]:
        return []

    def close(self) -> None:
        with suppress(CondorError):  # runners leave by themselves once the heartbeat has stopped
            self._queue.clear(self._mine, patience=5)

    def _with_failed_start(self, news: JobNews) -> JobNews:
        if news.id not in self._log.failed_starts:
            return news
        host, cause = self._log.failed_starts.pop(news.id)
        return news._replace(state=JobState.HELD, host=host, cause=cause, fault=True, eviction="")

    def _ship_runner(self) -> None:
        folder = self._layout.jobs
        if not (folder / "runner.packed").exists():
            shutil.copyfile(SOURCES / "launch.sh", folder / "launch.sh")
            os.chmod(folder / "launch.sh", 0o755)
            write_packed_runner(folder / "runner.packed")
        pythons = (runner_python(run.spec) for run in self._run.with_nested())
        if not (folder / _PYTHON).exists() and (python := next(filter(None, pythons), "")):
            with suppress(FileNotFoundError), open(python, "rb") as source, replacing(folder / _PYTHON) as copy:
                shutil.copyfileobj(source, copy)

    def _gone(self, job: str) -> JobNews:
        if wave := self._tracked[job]:
            self._unpack(wave)
        news = last_words(job, self._layout.jobs / f"{job}.err")
        return endings.as_removed(news, self._log.removals.pop(job, ""), self._ages.pop(job, 0.0))

    def _ended_unseen(self) -> list[JobNews]:
        """Jobs that went while no steward was there. What matters is their waves' mail, and a lack of Chirp."""
        for wave in {path.name for path in self._layout.jobs.iterdir() if path.is_dir()} - {*self._tracked.values()}:
            self._unpack(wave)
        ended = [
            last_words(path.stem, path)
            for path in self._layout.jobs.glob("[0-9]*.err")
            if path.stem not in self._tracked
        ]
        return [news for news in ended if news.fault]

    def _unpack(self, wave: str) -> None:
        """Its messages join the others."""
        folder = self._layout.jobs / wave
        for file in sorted((folder / "up").glob("*-*-*"), reverse=True):  # intermediates, each one's first part last
            with suppress(FileNotFoundError):  # the run is over
                file.rename(self._layout.intermediates / file.name)
        for message in sorted((folder / "up").glob(f"{wave}.*")):
            message.rename(self._layout.mail / "up" / message.name)
        remove(str(folder))


def _may_stall_at_start() -> bool:
    """Whether a starter that has its inputs before the shadow knows so is told to ask again in 5 s.

    Without a list of outputs, a starter pauses for 1 s instead. That pays for a job whose host the step must wait for.
    """
    with suppress(CondorError):
        return tools.version() >= (25,)
    return False


def _why_idle(ad: tools.Ad) -> str:
    """The negotiator says "no match found" of a pool that is merely busy, too."""
    reason = str(ad.get("LastRejMatchReason", "")).strip()
    return "" if reason.startswith("no match found") else reason


def _news_of(job: str, ad: tools.Ad) -> JobNews:
    host = str(ad.get("RemoteHost") or ad.get("LastRemoteHost") or "").rpartition("@")[2].lower()
    (kind, need, width), inputs, wanted, avoid, *terms = json.loads(ad["RoostRunner"])
    request = JobRequest(Profile(kind, Resources(*need), width), InputDisk(*inputs), wanted, frozenset(avoid), *terms)
    news = JobNews(
        job, _STATES.get(ad["JobStatus"], JobState.RUNNING), host, wave=ad.get("RoostWave", ""), request=request
    )
    if ad["JobStatus"] == tools.HELD:
        return endings.as_held(news, ad)
    if news.state is JobState.IDLE:
        news = news._replace(host="", cause=_why_idle(ad))
    return endings.with_history(news, ad)
