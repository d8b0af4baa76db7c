"""The ways in which a command or a step ends early."""

from collections.abc import Iterable

_MOST_CHOICES = 80  # more than any table of the experiment file has keys


class RoostError(Exception):
    """Something the user can mend: a bad file, bad usage, or a pool that refuses. Exit status 2."""


class StepFailed(RoostError):
    """A step can't be completed, for a reason other than its tasks failing. Exit status 1."""


class Interrupted(Exception):
    """A steward has been asked to stop."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The mend for a misspelt name: the nearest known one, or else a list of them."""
    import difflib

    from roost.common.ordering import natural_key

    names = sorted(known, key=natural_key)
    if near := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean {near[0]!r}?"
    if not names:
        return "There are none."
    rest = f" and {len(names) - _MOST_CHOICES:,} more" if len(names) > _MOST_CHOICES else ""
    return f"Choose from: {', '.join(names[:_MOST_CHOICES])}{rest}."
