"""The order of names in which numbers count as numbers."""

from __future__ import annotations

import re

_NUMBER = r"""(?x)(
    (?<==) -?[0-9]+ (?:\.[0-9]+)? (?:e[-+]?[0-9]+)? (?=[,/]|\Z)  # a value in a task's folder name: x=-1e-05
  | (?<![0-9]\.) [0-9]+\.[0-9]+ (?!\.?[0-9])                     # a decimal, but no part of 1.2.10
  | [0-9]+
)"""


def natural_key(name: str) -> tuple[list[str | float], str]:
    """Sorts part2 before part10, and t0.25 before t0.5."""
    parts = re.split(_NUMBER, name)
    key: list[str | float] = []
    for text, number in zip(parts[::2], parts[1::2]):
        # The added digit keeps a number's usual place among letters and punctuation.
        key += (text + "0", int(number) if number.isdigit() and len(number) < 300 else float(number))
    key.append(parts[-1])
    return key, name
