"""How much of a step's work a runner should hold."""

import math
from typing import NamedTuple

from roost.protocol.polling import gathering_time
from roost.scheduler.state.runner import Share
from roost.scheduler.state.step import StepTasks

_REPORTS_A_BUNCH = 6
_REPORTING_LAG = 0.5
_LARGEST_BUNCH = 20_000
_GROWTH = 16  # a bunch is at most this many times what the runner has done, in case later tasks are longer
_LONGEST_SITTING_OUT = 10.0


class Workload(NamedTuple):
    left: int  # a step's unfinished tasks
    rate: float  # at which all its runners finish them


def workload_of(step: StepTasks, now: float) -> Workload:
    serving = [share for share in step.shares.values() if share.runner.is_serving]
    return Workload(step.unfinished, sum(_rate_of(share, now) for share in serving))


def _rate_of(share: Share, now: float) -> float:
    """Tasks a second. When every slot has a task that is taking long, that counts before they end."""
    if share.pace is None or not (slots := share.slots):
        return 0.0
    overdue = now - max(share.running.values()) if len(share.running) >= slots else 0.0
    return slots / max(share.pace, overdue - _REPORTING_LAG)


def top_up(share: Share, workload: Workload, now: float, runners: int) -> int:
    """How many tasks to give it to keep in hand."""
    rate, slots = _rate_of(share, now), share.slots
    if not rate:
        return 0
    seconds = _REPORTS_A_BUNCH * gathering_time(runners)
    bunch = max(slots, min(int(rate * seconds), _GROWTH * share.finished, _LARGEST_BUNCH))
    # Whole turns of its slots, so that none begins a task that would end after everyone else's.
    fair_part = slots * math.floor(workload.left * rate / max(workload.rate, rate) / slots + 1e-6)
    wanted = min(slots + bunch, fair_part) - len(share.held)
    return wanted if 2 * wanted >= min(bunch, fair_part) else 0


def sits_out(share: Share, workload: Workload, now: float) -> bool:
    """Near the end, a slow runner's task would finish after the others had done all the rest."""
    rate = _rate_of(share, now)
    if share.pace is None or not rate or now >= sits_out_until(share):
        return False
    others = workload.rate - rate
    return others > 3 * rate and workload.left / others < share.pace * 0.7


def sits_out_until(share: Share) -> float:
    return share.finished_at + min(share.pace or 0, _LONGEST_SITTING_OUT)
