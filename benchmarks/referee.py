"""Runs a contest fairly: every attempt in a new folder, on a clean pool, with the contenders taking turns."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from benchmarks.contest import Contender, Contest
from benchmarks.install import Unavailable
from benchmarks.places import Failure, Here, OnPool, Place, Sample
from testpool import Pool


@dataclass
class Record:
    """How one contender did."""

    samples: list[Sample] = field(default_factory=list)
    unavailable: str = ""
    failure: str = ""

    @property
    def median(self) -> Sample | None:
        """With an even number of runs, the slower of the middle two."""
        ranked = sorted(self.samples, key=lambda sample: sample.seconds)
        return ranked[len(ranked) // 2] if ranked and not self.failure else None


@dataclass(frozen=True)
class Referee:
    plays: Callable[[str], bool]
    repeat: int
    patience: float  # a contender that has had this many seconds is not run again
    timeout: float

    def hold(self, contest: Contest) -> dict[str, Record]:
        records = {name: Record() for name in contest.contenders if self.plays(name)}
        spent = dict.fromkeys(records, 0.0)
        with ExitStack() as cleanup:
            pool = cleanup.enter_context(Pool(**contest.site)) if contest.site and records else None
            for _ in range(self.repeat):
                for name, record in records.items():
                    if record.failure or record.unavailable or spent[name] > self.patience:
                        continue
                    if pool:
                        pool.reset()
                    began = time.monotonic()
                    place = OnPool(pool, self.timeout) if pool else Here(self.timeout)
                    _attempt(contest.contenders[name], place, record)
                    spent[name] += time.monotonic() - began
        return records


def _attempt(contender: Contender, place: Place, record: Record) -> None:
    try:
        sample = contender(place)
        sample.stdout = ""  # it may be very large
        record.samples.append(sample)
    except Unavailable as error:
        record.unavailable = str(error)
    except (Failure, OSError, ValueError, KeyError) as error:  # the last three: its results are missing or misshapen
        reason = error if isinstance(error, Failure) else repr(error)
        record.failure = f"{reason}\nIts files are in {place.folder}"
        return
    place.remove()
    os.sync()  # so that the next contender doesn't pay for this one's writes
