"""Why HTCondor took a job off its host: for its memory, for its time, or for something else."""

import re
import time
from contextlib import suppress
from pathlib import Path

from roost.backends.condor import tools
from roost.scheduler.model import JobNews, JobState

ATTRIBUTES = (
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "VacateReason"),
    *("NumJobStarts", "JobCurrentStartDate", "EnteredCurrentStatus", "ShadowBday"),
)
_BY_USER, _OUT_OF_RESOURCES = 1, 34
_BY_POLICY = (3, 21, 26)  # the job's own, its host's, and its schedd's
_TOO_LONG = (46, 47)
_OF_MEMORY, _OF_DISK = 102, 104  # subcodes
_LONGEST_LEAVING = 3600

# A site's policy has no code of its own, only its words, or else the text of its expression.
_SAYS_TIME = re.compile(
    r"wall.?(time|clock)|run.?time|time.?limit|duration|too long|\d ?(hours?|hrs?|days?|minutes?)\b"
    r"|(time\(\)|CurrentTime) *- *(EnteredCurrentStatus|Job\w*Start\w*)",
    re.IGNORECASE,
)
_SAYS_MEMORY = re.compile(
    r"memory( usage| use| limit)? (was |has )?exceed|(exceed\w*|over|out of|too much) (\w+ ){0,3}\w*memory"
    r"|more memory than|(MemoryUsage|ResidentSetSize)\w* *>",
    re.IGNORECASE,
)


def is_leaving(ad: tools.Ad) -> bool:
    """Whether it has been held or removed, and is still on its host, where its tasks may be saving."""
    if ad["JobStatus"] not in (tools.HELD, tools.REMOVED) or "ShadowBday" not in ad:
        return False
    return bool(time.time() < ad.get("EnteredCurrentStatus", 0) + _LONGEST_LEAVING)


def with_history(news: JobNews, ad: tools.Ad) -> JobNews:
    """For a job that isn't held."""
    if news.state is not JobState.IDLE:
        return news._replace(age=max(0.0, time.time() - ad.get("JobCurrentStartDate", time.time())))
    if not ad.get("NumJobStarts"):
        return news
    return news._replace(eviction=": ".join(filter(None, ["its job was evicted", ad.get("VacateReason")])))


def as_held(news: JobNews, ad: tools.Ad) -> JobNews:
    code, subcode, reason = ad.get("HoldReasonCode"), ad.get("HoldReasonSubCode"), str(ad.get("HoldReason", ""))
    host = "" if code == _BY_USER else news.host
    news = news._replace(state=JobState.HELD, host=host, cause=f"its job was held: {reason}", age=_age_when_stopped(ad))
    if code not in (_BY_USER, *_BY_POLICY):  # an administrator's script holds jobs as a user does
        out_of_memory = code == _OUT_OF_RESOURCES and subcode != _OF_DISK
        return news._replace(out_of_memory=out_of_memory, out_of_time=code in _TOO_LONG)
    if subcode == _OF_MEMORY:
        return news._replace(out_of_memory=True)
    return _by_its_words(news, reason)


def _age_when_stopped(ad: tools.Ad) -> float:
    stopped = ad.get("EnteredCurrentStatus", 0)
    return float(max(0, stopped - ad.get("JobCurrentStartDate", stopped)))


def _by_its_words(news: JobNews, reason: str) -> JobNews:
    """A policy that covers both is taken to be about time, which raises no task's memory."""
    out_of_time = bool(_SAYS_TIME.search(reason))
    return news._replace(out_of_time=out_of_time, out_of_memory=not out_of_time and bool(_SAYS_MEMORY.search(reason)))


class Removals:
    """A job that has been removed soon leaves the queue, and then only its event log says why."""

    def __init__(self, events: Path) -> None:
        self._events = events
        self._read = 0
        self._reasons: dict[str, str] = {}
        self._ages: dict[str, float] = {}

    def note_age(self, job: str, ad: tools.Ad) -> None:
        """Without the time that it then takes to leave."""
        self._ages[job] = _age_when_stopped(ad)

    def explained(self, news: JobNews) -> JobNews:
        with suppress(FileNotFoundError), self._events.open("rb") as file:
            file.seek(self._read)
            whole, end, _ = file.read().rpartition(b"...\n")
            self._read += len(whole + end)
            for cluster, process, reason in re.findall(rb"^009 \((\d+)\.(\d+)\..*\n\t(.*)", whole, re.MULTILINE):
                self._reasons[f"{int(cluster)}.{int(process)}"] = reason.decode(errors="replace").strip()
        if news.fault or not (reason := self._reasons.pop(news.id, "")):
            return news
        news = news._replace(cause=f"its job was removed: {reason}", age=self._ages.pop(news.id, 0.0))
        return _by_its_words(news, reason)
