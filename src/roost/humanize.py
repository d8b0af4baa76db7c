"""Quantities as people say them."""

from collections.abc import Iterable

from roost.common.ordering import natural_key
from roost.common.values import texts_in


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(count: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1024:
            decimals = 1 if count < 10 and count % 1 > 0.05 else 0
            return f"{count:.{decimals}f} {unit}"
        count /= 1024
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def listed(names: Iterable[str], most: int = 5) -> str:
    ordered = sorted(names, key=natural_key)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most:,} more" if len(ordered) > most else "")


def task_name(point: str, labels: Iterable[str]) -> str:
    """As `roost logs` takes it."""
    import shlex

    texts = texts_in(point)
    return " ".join(f"{name}={shlex.quote(texts[name])}" for name in labels if name in texts)
