"""Sizes and durations as people write them. The unit is required: tools disagree on what a bare number means."""

from __future__ import annotations

import math
import re

from roost.spec.literals import shown

_NUMBER = r"[0-9]{1,20}(?:\.[0-9]+)?|\.[0-9]+"
_SECONDS = {
    word: seconds
    for words, seconds in [
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    ]
    for word in words.split()
}


def parse_size(text: str) -> int:
    """Bytes. As in HTCondor, MB and MiB both mean 2**20. Raises ValueError with a message for the user."""
    found = re.fullmatch(rf"({_NUMBER})\s*(?:b|([kmgtp])(?:i?b?))", text.strip().lower())
    if not found:
        raise ValueError(f'{shown(text)} is not a size. Write it like "2GB".')
    return math.ceil(float(found[1]) * (1 << 10 * " kmgtp".index(found[2] or " ")))


def parse_duration(text: str) -> float:
    """Seconds, from text like "90s" or "1h30m". Raises ValueError with a message for the user."""
    part = rf"({_NUMBER})\s*([a-z]++)\s*"
    tidy = text.strip().lower()
    parts = re.findall(part, tidy) if re.fullmatch(f"(?:{part})+", tidy) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f'{shown(text)} is not a duration. Write it like "90s", "5m" or "1h30m".')
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)
