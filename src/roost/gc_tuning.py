"""A million rows are no garbage, and Python's search for some among them doubles the time that they take."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_SELDOM = (200_000, 20, 100)


def collect_seldom() -> None:
    gc.set_threshold(*_SELDOM)


@contextmanager
def seldom_collected() -> Iterator[None]:
    """In a user's process, whose setting is put back by whichever thread changed it."""
    before = gc.get_threshold()
    is_ours = 0 < before[0] < _SELDOM[0]
    if is_ours:
        collect_seldom()
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(*before)
