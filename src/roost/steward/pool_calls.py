"""Carrying out the scheduler's wishes on one pool, and turning the answers into events."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from roost.scheduler.actions import ListHosts, Submit
from roost.scheduler.events import Event, HostsListed, JobsChanged, JobsSubmitted
from roost.scheduler.model import JobNews
from roost.steward.background import Background, Lane, reraise
from roost.steward.pool import JobSettings, Pool, Refused, RefusedForGood

T = TypeVar("T")


class PoolCalls:
    def __init__(self, pool: Pool, background: Background, tell: Callable[[Event], None]) -> None:
        self.pool = pool
        self._background = background
        self._tell = tell
        self._is_asking = False
        self.has_answered = False  # until it has, the jobs that were queued before this steward are unknown

    def ask_for_news(self) -> None:
        if not self._is_asking and (self.pool.has_news() or not self.has_answered):
            self._is_asking = True
            self._call(Lane.QUEUE, self.pool.jobs, self._on_news)

    def list_hosts(self, action: ListHosts, settings: JobSettings) -> None:
        def ask() -> Event:
            try:
                return HostsListed(action.profile, self.pool.snapshot(action.profile, settings))
            except Refused as error:
                return HostsListed(action.profile, None, str(error))

        self._call(Lane.HOSTS, ask, self._tell)

    def submit(self, action: Submit, settings: JobSettings) -> None:
        def ask() -> Event:
            try:
                return JobsSubmitted(action, self.pool.submit(action, settings))
            except Refused as error:
                return JobsSubmitted(action, [], str(error), isinstance(error, RefusedForGood))

        self._call(Lane.QUEUE, ask, self._tell)

    def remove(self, jobs: Sequence[str]) -> None:
        self._call(Lane.QUEUE, lambda: self.pool.remove(jobs), lambda _: None)

    def _on_news(self, news: Sequence[JobNews]) -> None:
        self._is_asking, self.has_answered = False, True
        if news:
            self._tell(JobsChanged(news))

    def _call(self, lane: Lane, work: Callable[[], T], then: Callable[[T], None]) -> None:
        if self.pool.is_local:
            then(work())
        else:
            self._background.start(lane, work, then, reraise)
