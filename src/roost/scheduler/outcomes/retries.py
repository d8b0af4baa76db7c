"""Whether a task that didn't succeed runs again, and how."""

from roost.common import failure
from roost.store.records import RetryState

_MOST_MISHAPS = 4
_MOST_DEATHS = 4


def after_error(before: RetryState, kind: str, host: str, retries: int, had: int, most: int) -> RetryState | None:
    """None if the failure is final. The task `had` so much memory, and the largest machine has `most`."""
    elsewhere = before._replace(failed_on=(*before.failed_on, host))
    if kind == failure.MISSING_FILE:
        return before._replace(lacking=(*before.lacking, host)) if host not in before.lacking else None
    if kind == failure.INTERRUPTED:
        return before._replace(mishaps=before.mishaps + 1) if before.mishaps < _MOST_MISHAPS else None
    if kind in (failure.HOST_FAULT, failure.DISK) and before.mishaps < _MOST_MISHAPS and host not in before.failed_on:
        return elsewhere._replace(mishaps=before.mishaps + 1)
    if before.failures >= retries:
        return None
    if kind == failure.MEMORY:
        return before._replace(failures=before.failures + 1, memory=max(had, min(2 * had, most)))
    return elsewhere._replace(failures=before.failures + 1)


def after_death(before: RetryState, out_of_memory: bool) -> RetryState | None:
    """Its runner died under it. A first death is put down to the host, unless memory was the cause."""
    deaths = before.deaths + 1
    if deaths >= _MOST_DEATHS:
        return None
    return before._replace(deaths=deaths, alone=out_of_memory or deaths > 1)
