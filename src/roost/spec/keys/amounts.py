"""Sizes, durations and a task's resources, which may be written with a $name so that a var or a point chooses.

A unit is required: tools disagree on what a bare number means.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from roost.common.values import expand, names_used, python_of
from roost.spec.literals import shown
from roost.spec.shapes import Shape, text, whole
from roost.spec.source import KeyPath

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


def positive(amount: float) -> float:
    if amount <= 0:
        raise ValueError("this must be more than 0. Raise it, or leave the key out.")
    return amount


SIZE = text("a size", '"2GB"').then(parse_size)
DURATION = text("a duration", '"90s", "5m" or "1h30m"').then(parse_duration)
AMOUNTS = {
    "cpus": whole(1),
    "gpus": whole(0),
    "memory": SIZE.then(positive),
    "disk": SIZE.then(positive),
    "timeout": DURATION.then(positive),
}
# What stands for the step as a whole when its points choose. An amount that isn't 0 counts as stated.
LEAST = {"cpus": 1, "gpus": 0, "memory": 1 << 20, "disk": 1 << 20, "timeout": None}


class Chosen(NamedTuple):
    template: str


def choosable(key: str) -> Shape:
    fixed = AMOUNTS[key]

    def convert(value: Any, path: KeyPath) -> Any:
        return Chosen(value) if isinstance(value, str) and names_used(value) else fixed.read(value, path)

    schema = {"anyOf": [fixed.schema, {"type": "string", "pattern": r"\$"}]}
    return fixed._replace(types=(*fixed.types, str), schema=schema, convert=convert)


def amount(key: str, template: str, values: Mapping[str, str]) -> Any:
    """As a Step holds it. Raises Invalid, or KeyError for a name that has no value."""
    names = names_used(template)
    if template in (f"${names[0]}", f"${{{names[0]}}}"):
        return AMOUNTS[key].read(python_of(values[names[0]]), ())
    return AMOUNTS[key].read(expand(template, {name: values[name][1:] for name in names}), ())
