"""The ways in which a command or a step ends early."""

from __future__ import annotations

from collections.abc import Iterable


class RoostError(Exception):
    """Something the user can mend: a bad file, bad usage, or a pool that refuses. Exit status 2."""


class StepFailed(RoostError):
    """A step can't be completed, for a reason other than its tasks failing. Exit status 1."""


class Interrupted(Exception):
    """A steward has been asked to stop."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The mend for a misspelt name: the nearest known one, or else a short list of them."""
    import difflib

    names = sorted(known)
    if near := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean {near[0]!r}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"
