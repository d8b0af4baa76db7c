"""Tasks whose jobs were taken away. That uses no retry, but tries that get nowhere can't go on for ever."""

from collections import defaultdict

from roost.common import failure
from roost.common.failure import Failure
from roost.humanize import duration
from roost.scheduler.state.runner import Runner, RunnerState, Share
from roost.scheduler.state.step import StepTasks
from roost.store.records import FIRST_TRY, RetryState

_MOST_OVERRUNS = 3
_MOST_STALLS = 25
_NEARLY_ALL = 0.75  # of a job's life
_LONGEST_SILENCE = 13  # times the usual one: just under the time for which HTCondor tries to reconnect


def on_evicted(step: StepTasks, share: Share, cause: str, time_limit: float) -> None:
    """Deal with the attempts that were under way. `time_limit` is the job's age, if it was ended for that."""
    now, alike = step.context.now, defaultdict[RetryState, list[int]](list)
    step.last_eviction = cause
    if time_limit and share.runner.state is RunnerState.WAVE and len(share.held) > max(1, share.capacity):
        step.largest_wave = max(1, share.capacity)  # it doesn't say which of its tasks took the time
        return
    for attempt in _under_way(share):
        ran_for = now - share.running.get(attempt, now)
        if time_limit:
            step.longest_task = max(step.longest_task, ran_for)
        had_whole_job = bool(time_limit) and (not share.finished or ran_for >= _NEARLY_ALL * time_limit)
        before = step.ledger.retries.get(share.held[attempt], FIRST_TRY)
        after = before._replace(evictions=before.evictions + 1, stalls=0, overruns=0)
        if attempt not in share.saved_at:
            overruns = before.overruns + 1 if had_whole_job else before.overruns
            after = after._replace(stalls=before.stalls + 1, overruns=overruns)
        if problem := _why_hopeless(after, cause, time_limit):
            step.fail_attempt(share, attempt, Failure(failure.TIMEOUT, problem, 124))
        else:
            alike[after].append(attempt)
    for retry, attempts in alike.items():
        step.release(share, attempts, "evicted", cause + ("" if retry.stalls else "; a checkpoint was saved"), retry)


def _under_way(share: Share) -> list[int]:
    """Unless its runner has said farewell, its last report may be out of date."""
    reported = [attempt for attempt in share.running if attempt in share.held]
    if share.runner.state is RunnerState.STOPPED:
        return reported
    return list(dict.fromkeys([*reported, *share.held]))[: max(1, share.capacity, len(reported))]


def _why_hopeless(retry: RetryState, cause: str, time_limit: float) -> str | None:
    if retry.overruns >= _MOST_OVERRUNS:
        what = f"it outlasted the site's limit of about {duration(time_limit)} on a job {retry.overruns} times"
    elif retry.stalls >= _MOST_STALLS:
        what = f"it was evicted {retry.stalls} times"
    else:
        return None
    mend = "Have it save its work with `checkpoint`, or ask the site for longer jobs with `condor`"
    return f"{what}, without saving a new checkpoint. The last time, {cause.rstrip('.')}. {mend}"


def worth_waiting_for(share: Share, silent_for: float, silence: float) -> set[int]:
    """A silent runner may only have lost its link. An attempt is waited for as long as its unsaved work took."""
    if silent_for > _LONGEST_SILENCE * silence:
        return set()
    return {attempt for attempt, seconds in unsaved_work(share).items() if seconds > silent_for}


def unsaved_work(share: Share) -> dict[int, float]:
    """In seconds, for each attempt that was under way when its runner was last heard."""
    return {
        attempt: share.runner.heard_at - share.saved_at.get(attempt, began)
        for attempt, began in share.running.items()
        if attempt in share.held
    }


def wait_for_silent_runner(runner: Runner, steps: dict[str, StepTasks], now: float, silence: float) -> bool:
    """Returns whether it is still waited for. If so, its other tasks move, and it gets no more."""
    silent_for = now - runner.heard_at
    if runner.state is RunnerState.ADOPTED:  # all that is known is how long its job may have run
        return silent_for < min(runner.heard_at - runner.started_at, _LONGEST_SILENCE * silence)
    kept = {name: worth_waiting_for(share, silent_for, silence) for name, share in runner.shares.items()}
    if not any(kept.values()):
        return False
    if runner.is_serving:
        runner.become(RunnerState.CLOSING)
    for name, share in runner.shares.items():
        if moving := [attempt for attempt in share.held if attempt not in kept[name]]:
            reason = f"its runner was silent for {duration(silent_for)}"
            steps[name].take_back(share, len(moving), reason)
            steps[name].release(share, moving, "moved", reason)
    return True
