"""What becomes of an attempt that has ended: a result, another try, or doubt about its host."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from roost.common import failure
from roost.common.failure import Failure
from roost.humanize import counted, size
from roost.protocol.rows import ATTEMPT, EXTRA, MICROS, PEAK, has_failed
from roost.scheduler.actions import Note
from roost.scheduler.outcomes.allowance import raise_allowance
from roost.scheduler.outcomes.evictions import on_evicted
from roost.scheduler.outcomes.retries import after_death, after_error
from roost.scheduler.state.backlog import Place
from roost.scheduler.state.bad_hosts import Streak
from roost.scheduler.state.runner import RunnerState, Share
from roost.scheduler.state.step import FIRST_WAVE_TURNS, StepTasks
from roost.store.records import FIRST_TRY, RetryState

_MAY_BE_THE_HOSTS_FAULT = (
    failure.EXIT,
    failure.EXCEPTION,
    failure.CRASH,
    failure.OUTPUTS,
    failure.COLUMNS,
    failure.DISK,
)
_MOST_HOSTS_TRIED = 3


class Loss(NamedTuple):
    """Why a runner's attempts ended."""

    cause: str
    unexplained: bool = False  # so that one of its tasks may be to blame
    out_of_memory: bool = False
    is_eviction: bool = False
    time_limit: float = 0.0  # its job's age, if the site ended it for that


def on_rows(step: StepTasks, share: Share, rows: Sequence[Any], skew: float) -> None:
    held, runner = share.held, share.runner
    rows = list({row[ATTEMPT]: row for row in rows if row[ATTEMPT] in held}.values())
    if not rows:
        return
    seconds = sum([row[MICROS] for row in rows]) / 1e6
    share.note_finished(len(rows), seconds, step.context.now)
    step.finished, step.task_seconds = step.finished + len(rows), step.task_seconds + seconds
    step.core_seconds += seconds * step.profile.need.cpus
    if runner.state is RunnerState.WAVE:
        step.wave_pace = share.pace
    failed = [row for row in rows if has_failed(row)]
    final = [row for row in rows if not has_failed(row)] if failed else rows
    succeeded = [held[row[ATTEMPT]] for row in final]
    final += [row for row in failed if not _tried_again(step, share, row)]
    if final:
        step.successes += len(succeeded)
        if step.reading.wanted:
            step.reading.end([held[row[ATTEMPT]] for row in final], runner.id)
        step.record({"is": "results", "runner": runner.id, "host": runner.host, "skew": skew, "rows": final}, "ended")
        step.fruitless.count = 0
        step.fruitless.failed_hosts.clear()
    if succeeded:
        step.longest_task = max(step.longest_task, max([row[MICROS] for row in final]) / 1e6)
        step.hosts.strikes.pop(runner.host, None)
        step.context.hosts.strikes.pop(runner.host, None)
        for streak in step.bad_hosts.on_successes(succeeded, runner.host):
            _ban_bad_host(step, streak)
    for streak in step.bad_hosts.due_another_trial():
        _start_another_trial(step, streak)


def requeue_lost(step: StepTasks, share: Share, loss: Loss) -> None:
    if loss.unexplained:
        for attempt in _suspects(step, share):
            _blame(step, share, attempt, loss)
    elif loss.is_eviction and share.held:
        on_evicted(step, share, loss.cause, loss.time_limit)
    step.release(share, [attempt for attempt in share.running if attempt in share.held], "evicted", loss.cause)
    is_wave = share.runner.state is RunnerState.WAVE
    step.release(share, list(share.held), "evicted" if is_wave else "moved", loss.cause)


def _tried_again(step: StepTasks, share: Share, row: Sequence[Any]) -> bool:
    """Deal with a failed attempt."""
    task, error, host = share.held[row[ATTEMPT]], row[EXTRA]["error"], share.runner.host
    before = step.ledger.retries.get(task, FIRST_TRY)
    if error["kind"] == failure.HOST_FAULT and step.hosts.strikes.add_and_check(host):
        step.ban(host, error["message"])
    retry = _try_on_another_host(step, task, before, host) if error["kind"] in _MAY_BE_THE_HOSTS_FAULT else None
    terms = "it is tried elsewhere, as the host may be to blame"
    if retry is None:
        step.bad_hosts.clear(task)
        had = (
            before.memory
            or (step.need_of(task) or step.profile.need).memory
            or max(row[PEAK] << 10, _memory_each(share))
        )
        retry = raise_allowance(step, share, task, had) if error["kind"] == failure.MEMORY else None
        retry = retry or after_error(before, error["kind"], host, step.policy.retries, had, step.hosts.most_memory(had))
        terms = _terms(step, before, retry) if retry else ""
    if retry:
        step.release(share, [row[ATTEMPT]], "retried", f"{error['message']}; {terms}", retry)
    return retry is not None


def _memory_each(share: Share) -> int:
    return share.runner.allocation.memory // max(1, share.capacity)


def _terms(step: StepTasks, before: RetryState, retry: RetryState) -> str:
    is_counted = retry.failures > before.failures
    terms = f"retry {retry.failures} of {step.policy.retries}" if is_counted else "this uses no retry"
    if retry.memory > before.memory:
        terms += f", with {size(retry.memory)} of memory"
    return terms + (", and it runs alone" if retry.alone else "")


def _try_on_another_host(step: StepTasks, task: int, before: RetryState, host: str) -> RetryState | None:
    """A free try, where this host may be to blame."""
    tried = (*before.failed_on, host)
    is_suspected = host in step.hosts.banned or step.bad_hosts.on_failure(task, host)
    if not is_suspected or len(set(tried)) > _MOST_HOSTS_TRIED:
        return None
    if not step.hosts.has_another(step.places.homes(task), tried):
        return None
    if host not in step.hosts.banned:
        step.bad_hosts.trials.setdefault(task, host)
    return before._replace(failed_on=tried)


def _failures_in(step: StepTasks, streak: Streak) -> dict[int, str]:
    """The streak's tasks whose failure on that host still stands, with its message."""
    results = {task: step.ledger.result(task) for task in streak.tasks}
    return {
        task: each.error["message"]
        for task, each in results.items()
        if each and each.error and each.host == streak.host
    }


def _forget(step: StepTasks, tasks: list[int], host: str, reason: str) -> None:
    if tasks:
        step.record({"is": "forget", "points": [step.ledger.points[task] for task in tasks]}, reason)
        step.context.actions.append(Note("retried", reason, step.name, host, tasks=tasks))


def _start_another_trial(step: StepTasks, streak: Streak) -> None:
    for task in _failures_in(step, streak):
        homes = step.places.homes(task)
        if step.hosts.has_another(homes, [streak.host]):
            step.bad_hosts.trials[task] = streak.host
            _forget(step, [task], streak.host, "it is tried elsewhere, as the host has yet to finish any task")
            step.reading.begin([task])
            step.backlog.add(Place(homes, avoid=frozenset([streak.host]), need=step.need_of(task)), [task])
            return


def _ban_bad_host(step: StepTasks, streak: Streak) -> None:
    failures = _failures_in(step, streak)
    example = f" ({next(iter(failures.values()))})" if failures else ""
    count = counted(len(streak.tasks), "task")
    step.ban(streak.host, f"{count} in a row failed there{example}, and one then worked elsewhere")
    _forget(step, list(failures), streak.host, "the host turned out to be to blame")
    step.queue(list(failures), first=True)


def _suspects(step: StepTasks, share: Share) -> list[int]:
    if share.runner.state is RunnerState.WAVE:
        return _suspects_in_wave(step, share)
    # The runner's last report may be out of date, so the attempts next in line are suspects too.
    next_in_line = list(share.held)[: 2 * share.capacity]
    return [attempt for attempt in dict.fromkeys([*share.running, *next_in_line]) if attempt in share.held]


def _suspects_in_wave(step: StepTasks, share: Share) -> list[int]:
    """A wave that dies says nothing of how far it got, so waves shrink until one has few enough to suspect."""
    held = list(share.held)
    if len(held) <= FIRST_WAVE_TURNS * max(1, share.capacity):
        step.largest_wave = None
        return held
    step.largest_wave = len(held) // 4
    return []


def _blame(step: StepTasks, share: Share, attempt: int, loss: Loss) -> None:
    host, memory = share.runner.host, share.runner.allocation.memory
    before = step.ledger.retries.get(share.held[attempt], FIRST_TRY)
    error = Failure(failure.MEMORY, f"it outgrew its job's memory on {host}: {loss.cause}")
    had = before.memory or _memory_each(share)
    retry: RetryState | None
    if loss.out_of_memory and (raised := raise_allowance(step, share, share.held[attempt], had)):
        retry = raised
    elif loss.out_of_memory and before.alone:
        retry = after_error(before, error.kind, host, step.policy.retries, memory, step.hosts.most_memory(memory))
    else:
        error = Failure(failure.CRASH, f"its runner died each time it ran, last on {host}: {loss.cause}")
        retry = after_death(before, loss.out_of_memory)
    if retry:
        step.release(
            share, [attempt], "retried", f"its runner was lost: {loss.cause}; {_terms(step, before, retry)}", retry
        )
    else:
        step.fail_attempt(share, attempt, error)
