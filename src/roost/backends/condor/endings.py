"""Why HTCondor took a job off its host: for its memory, for its time, or for something else."""

import re
import time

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
    news = news._replace(state=JobState.HELD, host=host, cause=f"its job was held: {reason}", age=age_when_stopped(ad))
    if code not in (_BY_USER, *_BY_POLICY):  # an administrator's script holds jobs as a user does
        out_of_memory = code == _OUT_OF_RESOURCES and subcode != _OF_DISK
        return news._replace(out_of_memory=out_of_memory, out_of_time=code in _TOO_LONG)
    if subcode == _OF_MEMORY:
        return news._replace(out_of_memory=True)
    return _by_its_words(news, reason)


def as_removed(news: JobNews, reason: str, age: float) -> JobNews:
    """For a job that has gone. Only the event log has the reason, if there is one."""
    if news.fault or not reason:
        return news
    return _by_its_words(news._replace(cause=f"its job was removed: {reason}", age=age), reason)


def age_when_stopped(ad: tools.Ad) -> float:
    """Without the time that it then takes to leave."""
    stopped = ad.get("EnteredCurrentStatus", 0)
    return float(max(0, stopped - ad.get("JobCurrentStartDate", stopped)))


def _by_its_words(news: JobNews, reason: str) -> JobNews:
    """A policy that covers both is taken to be about time, which raises no task's memory."""
    out_of_time = bool(_SAYS_TIME.search(reason))
    return news._replace(out_of_time=out_of_time, out_of_memory=not out_of_time and bool(_SAYS_MEMORY.search(reason)))
